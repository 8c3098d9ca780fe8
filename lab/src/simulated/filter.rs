//! Which objects a list or a watch of a simulated spoke shows.

/// A namespace and a name, each empty for any, and requirements on labels.
pub struct Filter {
    namespace: String,
    name: String,
    labels: Vec<Requirement>,
}

struct Requirement {
    key: String,
    /// None allows any value.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Filter {
    /// It knows `metadata.name=NAME`, and `KEY`, `!KEY`, `KEY=VALUE`, `KEY in (..)` and `KEY notin (..)`.
    pub fn parse(namespace: &str, fields: &str, labels: &str) -> Option<Self> {
        let name = if fields.is_empty() { "" } else { fields.strip_prefix("metadata.name=")? };
        let mut in_set = false;
        let ends_requirement = |character| {
            in_set = character == '(' || in_set && character != ')';
            character == ',' && !in_set
        };
        let labels = labels.split_terminator(ends_requirement).map(Requirement::parse).collect();
        Some(Self { namespace: namespace.into(), name: name.into(), labels })
    }

    pub fn accepts(
        &self,
        (namespace, name): &(String, String),
        labels: &[(String, String)],
    ) -> bool {
        let is_met = |Requirement { key, values, negated }: &Requirement| {
            let allowed = |value| values.as_ref().is_none_or(|values| values.contains(value));
            labels.iter().any(|label| label.0 == *key && allowed(&label.1)) != *negated
        };
        (self.namespace.is_empty() || self.namespace == *namespace)
            && (self.name.is_empty() || self.name == *name)
            && self.labels.iter().all(is_met)
    }
}

impl Requirement {
    fn parse(text: &str) -> Self {
        let set = |operator| text.strip_suffix(')')?.split_once(operator);
        let (key, values) = match set(" in (").or(set(" notin (")).or(text.split_once('=')) {
            Some((key, values)) => (key, Some(values.split(',').map(String::from).collect())),
            None => (text.trim_start_matches('!'), None),
        };
        Self {
            key: key.into(),
            values,
            negated: text.starts_with('!') || set(" notin (").is_some(),
        }
    }
}
