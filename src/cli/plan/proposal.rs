//! Rules in files, as the hub would hold them once they were applied.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use crate::cli::check::check;
use crate::cli::input::{Input, check_stdin_is_read_once};
use crate::cli::output;
use crate::cli::problem::refuse_any;
use crate::cli::session;
use crate::object::Object;

/// The manifests of the rules, by name.
pub type Proposal = BTreeMap<String, Value>;

pub fn read(paths: &[PathBuf], recursive: bool) -> Result<Proposal> {
    check_stdin_is_read_once(paths)?;
    let Input { manifests, mut problems, .. } = Input::read(paths, recursive);
    let checked = check(&manifests);
    problems.extend(checked.problems);
    let mut rules = Proposal::new();
    for manifest in checked.rules.iter().map(|checked| checked.manifest) {
        if rules.insert(manifest.name().into(), manifest.value.clone()).is_some() {
            problems.push(manifest.fault("metadata.name", "two rules have it", "keep one of them"));
        }
    }
    refuse_any(problems)?;
    ensure!(
        paths.is_empty() || !rules.is_empty(),
        "the input holds no ResourceSyncRule; give -f the file of a rule"
    );
    if manifests.len() > rules.len() {
        output::note(
            "only rules are taken from the files; Clusters and sources count as they are stored now",
        );
    }
    Ok(rules)
}

pub fn find_stored<'a>(name: &str, rules: &'a [Arc<Object>]) -> Result<&'a Arc<Object>> {
    session::find("rule", name, rules).map_err(|error| match Path::new(name).exists() {
        true => anyhow!("the hub has no rule named {name:?}; to plan that file, pass -f {name}"),
        false => error,
    })
}

/// Puts the proposed rules among the stored ones, and gives their names. A stored rule keeps its
/// status, which knows where its copies are, and its annotations, which may approve deletions.
pub fn lay_over(rules: &mut Vec<Arc<Object>>, proposal: Proposal) -> Result<Vec<Arc<str>>> {
    let mut names = Vec::new();
    for (name, mut manifest) in proposal {
        let position = rules.iter().position(|rule| *rule.key.name == name);
        let mut rule = match position.map(|position| rules.swap_remove(position)) {
            Some(stored) => stored.body().clone(),
            None => serde_json::json!({"metadata": {"name": name}}),
        };
        for field in ["apiVersion", "kind", "spec"] {
            rule[field] = manifest[field].take();
        }
        for field in ["labels", "annotations"] {
            if manifest["metadata"][field].is_object() {
                json_patch::merge(&mut rule["metadata"][field], &manifest["metadata"][field]);
            }
        }
        rules.push(Arc::new(Object::from_value(&rule)?));
        names.push(name.into());
    }
    Ok(names)
}
