//! What a hub's account may do in a spoke: as asked for, as RBAC rules, and in words.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::cluster::Resource;

pub const READ: [&str; 3] = ["get", "list", "watch"];
const WRITE: [&str; 6] = ["get", "list", "watch", "create", "patch", "delete"];

/// What the user asked for.
pub struct Rights {
    pub read: Vec<Arc<Resource>>,
    pub write: Vec<Arc<Resource>>,
    /// Empty for all of them.
    pub namespaces: BTreeSet<String>,
}

impl Rights {
    /// The rules for the kinds that are narrowed to namespaces, or for the others.
    pub fn rules(&self, narrowed: bool) -> Vec<Value> {
        let read = self.read.iter().map(|resource| (resource, &READ[..]));
        let write = self.write.iter().map(|resource| (resource, &WRITE[..]));
        let mut rules = Vec::new();
        for (resource, verbs) in read.chain(write) {
            if narrowed == (resource.namespaced && !self.namespaces.is_empty()) {
                let group = resource.kind.group_kind.group();
                rules.push(rule(group, &resource.plural, verbs));
                if resource.has_status && verbs == WRITE {
                    rules.push(rule(group, &format!("{}/status", resource.plural), &["patch"]));
                }
            }
        }
        rules
    }
}

pub fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

/// What some roles let rules do: by namespace, empty for all, and resource, whether also to write.
pub struct Grants(BTreeMap<(String, String), bool>);

impl Grants {
    pub fn of(roles: &[Value]) -> Self {
        fn texts(list: &Value) -> impl Iterator<Item = &str> {
            list.as_array().into_iter().flatten().filter_map(Value::as_str)
        }
        let mut grants = BTreeMap::new();
        for role in roles {
            let namespace = role["metadata"]["namespace"].as_str().unwrap_or_default();
            for rule in role["rules"].as_array().into_iter().flatten() {
                let allows = |verb| texts(&rule["verbs"]).any(|it| it == verb || it == "*");
                for group in texts(&rule["apiGroups"]).filter(|_| READ.into_iter().all(allows)) {
                    for plural in texts(&rule["resources"]) {
                        let resource = format!("{plural}.{group}").trim_end_matches('.').to_owned();
                        *grants.entry((namespace.into(), resource)).or_default() |= allows("patch");
                    }
                }
            }
        }
        Self(grants)
    }

    /// Those that `other` does not cover.
    pub fn beyond(mut self, other: &Self) -> Self {
        self.0.retain(|(namespace, resource), writes| {
            let theirs = |namespace: &str| other.0.get(&(namespace.into(), resource.clone()));
            theirs("").max(theirs(namespace)) < Some(writes)
        });
        self
    }

    /// Such as `read and write configmaps, secrets in the namespace web`.
    pub fn in_words(&self) -> Vec<String> {
        let mut groups = BTreeMap::<_, Vec<&str>>::new();
        for ((namespace, resource), writes) in &self.0 {
            groups.entry((!writes, namespace)).or_default().push(resource);
        }
        let line = |((only_reads, namespace), resources): ((bool, &String), Vec<&str>)| {
            let verbs = if only_reads { "read" } else { "read and write" };
            match namespace.as_str() {
                "" => format!("{verbs} {} in the whole cluster", resources.join(", ")),
                _ => format!("{verbs} {} in the namespace {namespace}", resources.join(", ")),
            }
        };
        groups.into_iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_right_is_lost_when_it_is_narrowed_or_no_longer_writes() {
        let grants = |namespace: &str, verbs: &[&str]| {
            Grants::of(&[
                json!({"metadata": {"namespace": namespace}, "rules": [rule("apps", "deployments", verbs)]}),
            ])
        };
        let lost = |old: Grants, new| old.beyond(&new).in_words();
        assert!(lost(grants("web", &READ), grants("", &WRITE)).is_empty());
        assert!(lost(grants("web", &WRITE), grants("web", &WRITE)).is_empty());
        assert_eq!(
            lost(grants("", &READ), grants("web", &WRITE)),
            ["read deployments.apps in the whole cluster"]
        );
        assert_eq!(
            lost(grants("web", &WRITE), grants("", &READ)),
            ["read and write deployments.apps in the namespace web"]
        );
    }
}
