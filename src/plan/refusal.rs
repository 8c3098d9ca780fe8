//! What an API server's refusal of a write says about the object.

use serde_json::{Value, json};

use super::fields::{self, Path};
use super::rule::Policy;
use crate::object::GroupKind;

/// The phrases that can only mean that a field cannot change. Validation has many more, and a CRD
/// may have any: those are known by the same object being valid as a new one.
const IMMUTABLE: [&str; 9] = [
    "is immutable",
    "are immutable",
    "immutable field",
    "may not change once set",
    "cannot change roleref",
    "updates to statefulset spec for fields other than",
    "pod updates may not change fields other than",
    "may not be changed in an update",
    "updates to parameters are forbidden",
];

/// The phrases by which server-side apply fails on an object that other writes can store.
const BEYOND_APPLY: [&str; 7] = [
    "failed to create typed",
    "failed to create manager for existing fields",
    "failed to convert new object",
    "failed to convert live object",
    "failed to prune fields",
    UNDECLARED,
    "the body of the request was in an unknown format",
];
const UNDECLARED: &str = "field not declared in schema";

/// A message in lower case, less the names and values that it quotes, which must not pass for the
/// server's own words.
fn own_words(message: &str) -> String {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_own = |letter: &char| {
        is_quoted ^= *letter == '"' && !is_escaped;
        is_escaped = is_quoted && *letter == '\\' && !is_escaped;
        !is_quoted
    };
    message.chars().filter(is_own).collect::<String>().to_lowercase()
}

fn says(message: &str, phrases: &[&str]) -> bool {
    let words = own_words(message);
    phrases.iter().any(|phrase| words.contains(phrase))
}

/// Whether a refusal, or one of its causes, names an immutable field. A wrong uid reads the same,
/// but means that the object is another one.
pub fn is_immutable(field: &str, message: &str) -> bool {
    field != "metadata.uid" && says(message, &IMMUTABLE)
}

/// Whether a message may say that a field cannot change, though it could also forbid all changes.
pub fn forbids_a_change(message: &str) -> bool {
    let words = own_words(message).replace(" be ", " ").replace(" to ", " ");
    let verbs = ["chang", "modif", "updat", "alter"];
    let forbids = |verb| {
        ["cannot", "can not", "can't", "may not", "must not", "not allowed", "forbidden"]
            .iter()
            .any(|denial| words.contains(&format!("{denial} {verb}")))
    };
    verbs.iter().any(forbids)
}

/// Whether a webhook or an admission policy refused the request.
pub fn is_denial(message: &str) -> bool {
    says(message, &["denied the request", "denied request"])
}

pub fn is_past_quota(message: &str) -> bool {
    says(message, &["exceeded quota"])
}

/// Whether we sent a field that the target does not know. Any write but an apply would drop it.
pub fn has_unknown_field(message: &str) -> bool {
    message.starts_with("failed to create typed patch object") && says(message, &[UNDECLARED])
}

pub fn is_beyond_apply(message: &str) -> bool {
    says(message, &BEYOND_APPLY) && !has_unknown_field(message)
}

/// Whether an apply failed because the object does not fit the schema of the version at which some
/// manager last wrote it.
pub fn is_from_another_version(message: &str) -> bool {
    says(message, &[UNDECLARED]) && !has_unknown_field(message)
}

/// Whether a server takes no resourceVersion on an object that is to be made.
pub fn refuses_a_version(message: &str) -> bool {
    says(message, &["resourceversion", "resource version"])
}

/// Whether a quota refused a new object only for its number, and has room once one such object
/// goes. Quotas are checked last, so all else has accepted it.
pub fn lacks_room_for_one(message: &str) -> bool {
    let amounts = || {
        let (_, rest) = message.split_once("is forbidden: exceeded quota: ")?;
        let (requested, rest) = rest.split_once(", requested: ")?.1.split_once(", used: ")?;
        Some((requested, rest.split_once(", limited: ")?))
    };
    let counts_one = |amount: &str| {
        let counted = ["configmaps", "secrets", "services", "pods", "replicationcontrollers"];
        let name = amount.strip_suffix("=1");
        name.is_some_and(|name| name.starts_with("count/") || counted.contains(&name))
    };
    amounts().is_some_and(|(requested, (used, limit))| {
        used == limit && requested.split(',').all(counts_one)
    })
}

/// Takes out of a new object what only one object can have, and `old` will give up when it goes.
pub fn remove_what_is_held(new: &mut Value, old: &Value, kind: &GroupKind) {
    if kind.is("scheduling.k8s.io", "PriorityClass") && old["globalDefault"] == true {
        fields::remove(new, &["globalDefault"]);
    }
    if !kind.is("", "Service") {
        return;
    }
    let addresses = |service: &Value| service["spec"].get("clusterIPs").cloned();
    if has_cluster_ip(old)
        && new["spec"]["clusterIP"] == old["spec"]["clusterIP"]
        && addresses(new).is_none_or(|wanted| Some(wanted) == addresses(old))
    {
        fields::remove(new, &["spec", "clusterIP"]);
        fields::remove(new, &["spec", "clusterIPs"]);
    }
    let ports = old["spec"]["ports"].as_array().into_iter().flatten().map(|port| &port["nodePort"]);
    let held: Vec<&Value> = ports.chain([&old["spec"]["healthCheckNodePort"]]).collect();
    let release = |holder: &mut Value, field: &str| {
        if held.contains(&&holder[field]) {
            fields::remove(holder, &[field]);
        }
    };
    if let Some(spec) = new.get_mut("spec") {
        release(spec, "healthCheckNodePort");
        let ports = spec.get_mut("ports").and_then(Value::as_array_mut);
        ports.into_iter().flatten().for_each(|port| release(port, "nodePort"));
    }
}

/// Whether a headless Service would need a cluster IP to become this one. The server does not
/// refuse that update, but keeps `None` in silence.
pub fn needs_cluster_ip(wanted: &Value, policy: &Policy) -> bool {
    let mut headless = json!({"spec": {"clusterIP": "None"}});
    policy.remove_ignored(&mut headless);
    let spec = &wanted["spec"];
    headless["spec"]["clusterIP"] == "None"
        && spec["type"] != "ExternalName"
        && spec["clusterIP"].as_str().is_none_or(str::is_empty)
}

/// The server does not refuse to turn a Service with an address into such a one, but breaks off
/// the request.
pub fn is_headless_without_selector(service: &Value) -> bool {
    let spec = &service["spec"];
    spec["clusterIP"] == "None" && spec["selector"].as_object().is_none_or(|pairs| pairs.is_empty())
}

pub fn has_cluster_ip(service: &Value) -> bool {
    service["spec"]["clusterIP"].as_str().is_some_and(|address| !matches!(address, "" | "None"))
}

/// The field of a cause, without its indexes: `spec.ports.name` for `spec.ports[1].name`.
pub fn field_path(field: &str) -> Path {
    let parts = field.split('[').map(|part| part.rsplit_once(']').map_or(part, |(_, rest)| rest));
    parts.collect::<String>().split('.').map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_own_words_make_a_field_immutable() {
        for (field, message, expected) in [
            ("data", "Forbidden: field is immutable when `immutable` is set", true),
            ("type", r#"Invalid value: "Opaque": field is immutable"#, true),
            ("spec", r#"Invalid value: {"a":"\\"}: Size is immutable"#, true),
            (
                "",
                r#"admission webhook "a" denied the request: class is immutable: got "b": no"#,
                true,
            ),
            ("metadata.uid", r#"Invalid value: "1": field is immutable"#, false),
            ("metadata.labels", r#"Invalid value: "it is immutable": a valid label must"#, false),
            ("spec", r#"Invalid value: {"a":"\" is immutable"}: too long"#, false),
        ] {
            assert_eq!(is_immutable(field, message), expected, "{message}");
        }
    }

    #[test]
    fn a_denial_may_forbid_a_change_in_many_words() {
        for message in ["size cannot be changed", "Can't modify x", "not allowed to update x"] {
            assert!(forbids_a_change(message), "{message}");
        }
        for message in ["only admins change this", r#"bad value "cannot be changed""#] {
            assert!(!forbids_a_change(message), "{message}");
        }
    }

    #[test]
    fn a_field_that_the_target_lacks_is_never_sent_another_way() {
        let typed = "failed to create typed patch object (a/b; apps/v1, Kind=Deployment): ";
        let repeated = r#".env: duplicate entries for key [name="A"]"#;
        let unknown = ".spec.later: field not declared in schema";
        assert!(is_beyond_apply(&format!("{typed}{repeated}")));
        assert!(!is_beyond_apply(&format!("{typed}errors:\n  {repeated}\n  {unknown}")));
        assert!(!is_from_another_version(&format!("{typed}{unknown}")));
        assert!(is_from_another_version(unknown) && is_beyond_apply(unknown));
    }

    #[test]
    fn a_quota_has_room_only_if_the_old_object_frees_enough() {
        let has_room = |name: &str, used: u8| {
            lacks_room_for_one(&format!(
                r#"pods "a" is forbidden: exceeded quota: q, requested: {name}=1, used: {name}={used}, limited: {name}=3"#
            ))
        };
        assert!(has_room("pods", 3) && has_room("count/jobs.batch", 3));
        assert!(!has_room("pods", 4) && !has_room("requests.cpu", 3));
    }

    #[test]
    fn a_field_loses_its_indexes_and_keys() {
        assert_eq!(field_path("spec.ports[1].name"), ["spec", "ports", "name"]);
        assert_eq!(field_path("metadata.labels[a.b/c]"), ["metadata", "labels"]);
    }
}
