//! Reading the status of rules and Clusters.

use serde_json::Value;

/// The condition of this type, or null.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

/// Whether a rule is Ready at its present generation.
pub fn is_ready(rule: &Value) -> bool {
    let ready = condition(rule, "Ready");
    ready["status"] == "True" && ready["observedGeneration"] == rule["metadata"]["generation"]
}

/// The problems that a rule's status lists.
pub fn problems(rule: &Value) -> &[Value] {
    rule["status"]["problems"].as_array().map_or(&[], Vec::as_slice)
}
