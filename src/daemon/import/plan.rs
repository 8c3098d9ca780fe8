//! Decides which Clusters to write and delete. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::source::{Candidate, Findings};
use crate::api::ClusterSpec;
use crate::cluster::cluster_kind;
use crate::names;
use crate::object::{Key, Object, StringMap};

const LONGEST_NAME: usize = 253;

/// Labels that would give a Cluster a meaning here, or have a GitOps tool prune it.
const UNCOPIED_LABEL_PREFIXES: [&str; 7] = [
    "kubeferry.io/",
    "cluster-registry.k8s.cisco.com/",
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    "applyset.kubernetes.io/",
    "helm.toolkit.fluxcd.io/",
    "kustomize.toolkit.fluxcd.io/",
];

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub warnings: Vec<String>,
}

pub enum Step {
    Apply { key: Key, body: Value },
    Delete(Arc<Object>),
}

impl Step {
    pub fn key(&self) -> &Key {
        match self {
            Self::Apply { key, .. } => key,
            Self::Delete(cluster) => &cluster.key,
        }
    }
}

/// A Cluster that exists.
struct Stored<'a> {
    object: &'a Arc<Object>,
    secret: Option<Key>,
    /// The source that made it; none for one made by hand.
    source: Option<&'a str>,
    /// The labels that our last apply set, as opposed to those that others added.
    our_labels: BTreeSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    metadata: Metadata,
    spec: ClusterSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    managed_fields: Vec<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manager {
    manager: String,
    operation: String,
    fields_v1: Value,
}

impl<'a> Stored<'a> {
    fn read(object: &'a Arc<Object>) -> Self {
        let body: Body = serde_json::from_str(object.json()).unwrap_or_default();
        let reference = body.spec.auth_info.and_then(|info| info.secret_ref).unwrap_or_default();
        // A Cluster that someone made from a copy of ours has the annotation, but another name.
        let is_ours = !object.arrived_by_sync()
            && object
                .annotations
                .get(names::IMPORTED_AS)
                .is_some_and(|it| **it == *object.key.name);
        let managers = &body.metadata.managed_fields;
        let ours =
            managers.iter().find(|it| it.manager == names::MANAGER && it.operation == "Apply");
        let labels = ours.and_then(|ours| ours.fields_v1["f:metadata"]["f:labels"].as_object());
        let label_names =
            labels.into_iter().flatten().filter_map(|(name, _)| name.strip_prefix("f:"));
        Self {
            object,
            secret: reference
                .namespace
                .zip(reference.name)
                .map(|(space, name)| Key::new(&space, &name)),
            source: object.labels.get(names::IMPORTED).map(String::as_str).filter(|_| is_ours),
            our_labels: label_names.map(String::from).collect(),
        }
    }

    fn name(&self) -> &'a str {
        &self.object.key.name
    }

    fn has(&self, labels: &StringMap) -> bool {
        labels.iter().all(|(name, value)| self.object.labels.get(name) == Some(value))
            && self.our_labels.iter().all(|name| labels.contains_key(name))
    }
}

pub fn plan<'a>(findings: &[Findings], clusters: impl Iterator<Item = &'a Arc<Object>>) -> Plan {
    let stored: Vec<_> = clusters.map(Stored::read).collect();
    let mut plan = Plan::default();
    // A Secret that two sources find belongs to the first.
    let mut candidates = BTreeMap::new();
    for found in findings {
        plan.warnings.extend(found.warnings.iter().cloned());
        for candidate in found.candidates.iter().flatten() {
            candidates.entry(&candidate.secret).or_insert((found.source, candidate));
        }
    }
    let is_known =
        |source| findings.iter().any(|it| it.source == source && it.candidates.is_some());

    // The names that stay, each with whether it is an imported Cluster's.
    let mut taken = BTreeMap::new();
    let mut registered = BTreeSet::new();
    for cluster in &stored {
        let found = cluster.secret.as_ref().and_then(|secret| candidates.get(secret));
        let is_its_name =
            |(_, it): &&(_, &Candidate)| names_for(it).iter().any(|n| n == cluster.name());
        match (cluster.source, found.filter(is_its_name)) {
            (Some(source), None) if is_known(source) => {
                plan.steps.push(Step::Delete(cluster.object.clone()));
                continue;
            }
            (Some(_), Some((source, candidate))) => {
                let labels = labels_for(source, candidate);
                if !candidate.lacks_labels && !cluster.has(&labels) {
                    let version = &cluster.object.resource_version;
                    plan.steps.push(apply(cluster.name(), version, candidate, labels));
                }
            }
            _ => {}
        }
        taken.insert(cluster.name().to_owned(), cluster.source.is_some());
        registered.extend(&cluster.secret);
    }

    for (secret, (source, candidate)) in candidates {
        if registered.contains(secret) {
            continue;
        }
        let [plain, distinct] = names_for(candidate);
        // A hand-made Cluster of this name is most likely the same cluster; an imported one is not.
        let name = if taken.get(&plain) == Some(&true) { distinct } else { plain };
        if taken.contains_key(&name) {
            plan.warnings.push(format!(
                "the Secret {secret} is left out, because the Cluster {name} was not made by \
                 import: delete that Cluster, or point it at the Secret"
            ));
            continue;
        }
        // With this version an apply only creates.
        plan.steps.push(apply(&name, "1", candidate, labels_for(source, candidate)));
        taken.insert(name, true);
    }
    plan
}

fn apply(name: &str, version: &str, candidate: &Candidate, labels: StringMap) -> Step {
    let Key { namespace, name: secret } = &candidate.secret;
    let body = json!({
        "apiVersion": cluster_kind().api_version(),
        "kind": "Cluster",
        "metadata": {
            "name": name,
            "resourceVersion": version,
            "labels": labels,
            "annotations": {names::IMPORTED_AS: name},
        },
        "spec": {"authInfo": {"secretRef": {"namespace": namespace, "name": secret}}},
    });
    Step::Apply { key: Key::new("", name), body }
}

fn labels_for(source: &str, candidate: &Candidate) -> StringMap {
    let mut labels = candidate.labels.clone();
    labels.retain(|name, _| !UNCOPIED_LABEL_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
    labels.insert(names::IMPORTED.into(), source.into());
    labels
}

/// A candidate's name, and the one it gets if another Secret's Cluster has that.
fn names_for(candidate: &Candidate) -> [String; 2] {
    let name = &candidate.name;
    let plain = if legal(name) == *name && name.len() <= LONGEST_NAME {
        name.clone()
    } else {
        with_hash(name, name)
    };
    [plain, with_hash(name, &candidate.secret.to_string())]
}

/// The nearest DNS subdomain, of any length.
fn legal(name: &str) -> String {
    let label = |label: &str| {
        let dashed = label.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Some(dashed.trim_matches('-').to_owned()).filter(|label| !label.is_empty())
    };
    let labels: Vec<_> = name.split('.').filter_map(label).collect();
    if labels.is_empty() { "cluster".into() } else { labels.join(".") }
}

fn with_hash(name: &str, hashed: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, hashed.as_bytes());
    let hash: String = digest.as_ref().iter().take(4).map(|byte| format!("{byte:02x}")).collect();
    let mut name = legal(name);
    name.truncate(LONGEST_NAME - hash.len() - 1);
    format!("{}-{hash}", name.trim_end_matches(['-', '.']))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn candidate(namespace: &str, name: &str) -> Candidate {
        let secret = Key::new(namespace, "secret");
        Candidate { secret, name: name.into(), labels: StringMap::new(), lacks_labels: false }
    }

    fn steps(candidates: Option<&[Candidate]>, clusters: &[Arc<Object>]) -> Vec<Step> {
        let candidates = candidates.map(<[_]>::to_vec);
        plan(&[Findings { source: "argocd", candidates, warnings: vec![] }], clusters.iter()).steps
    }

    /// The Clusters that these steps make, each changed by `edit`.
    fn made(steps: Vec<Step>, edit: impl Fn(&mut Value)) -> Vec<Arc<Object>> {
        let store = |step| {
            let Step::Apply { mut body, .. } = step else { panic!("a deletion") };
            edit(&mut body);
            Arc::new(Object::from_value(&body).unwrap())
        };
        steps.into_iter().map(store).collect()
    }

    #[test]
    fn a_name_that_had_to_change_gets_a_hash_of_the_original() {
        let name = |name| names_for(&candidate("a", name))[0].clone();
        assert_eq!(name("east.example"), "east.example");
        assert_eq!(name("East"), "east-4e2cd851");
        assert_eq!(
            name("arn:aws:eks:eu-west-1:1:cluster/a"),
            "arn-aws-eks-eu-west-1-1-cluster-a-6ea4092f"
        );
    }

    proptest! {
        #[test]
        fn every_name_is_legal(name in r"[-.aZ0é/ ]{0,12}|[-.a]{240,300}") {
            let subdomain = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
            static LEGAL: std::sync::OnceLock<regex::Regex> = std::sync::OnceLock::new();
            let legal = LEGAL.get_or_init(|| regex::Regex::new(subdomain).unwrap());
            for name in names_for(&candidate("a", &name)) {
                prop_assert!(name.len() <= 253 && legal.is_match(&name), "{name}");
            }
        }
    }

    #[test]
    fn two_secrets_with_one_name_keep_their_clusters_whichever_comes_or_goes() {
        let (older, newer) = (candidate("z", "east"), candidate("a", "east"));
        let both = [newer.clone(), older.clone()];
        let mut clusters = made(steps(Some(&[older]), &[]), |_| {});
        clusters.extend(made(steps(Some(&both), &clusters), |_| {}));
        let names: Vec<_> = clusters.iter().map(|cluster| &*cluster.key.name).collect();
        assert_eq!(names, ["east", &names_for(&newer)[1]]);
        assert!(steps(Some(&both), &clusters).is_empty());
        let last = steps(Some(&[newer]), &clusters);
        assert!(matches!(&last[..], [Step::Delete(gone)] if &*gone.key.name == "east"));
    }

    #[test]
    fn only_our_own_cluster_is_deleted_and_only_when_its_secret_is_known_to_be_gone() {
        let cluster =
            |edit: fn(&mut Value)| made(steps(Some(&[candidate("a", "east")]), &[]), edit);
        assert_eq!(steps(Some(&[]), &cluster(|_| {})).len(), 1);
        assert!(steps(None, &cluster(|_| {})).is_empty());
        let edits: [fn(&mut Value); 3] = [
            |body| body["metadata"]["name"] = json!("cloned"),
            |body| body["metadata"]["annotations"][names::OWNER] = json!("a-peer"),
            |body| body["metadata"]["labels"][names::IMPORTED] = json!("cluster-api"),
        ];
        for edit in edits {
            assert!(steps(Some(&[]), &cluster(edit)).is_empty());
        }
    }
}
