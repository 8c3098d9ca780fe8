//! A simulated spoke's Namespaces. They can only be added, so each one's position is its version.

use futures_util::{Stream, stream};
use serde_json::Value;
use tokio::sync::watch;

#[derive(Default)]
pub struct Namespaces(watch::Sender<Vec<String>>);

impl Namespaces {
    pub fn add(&self, mut namespace: Value) {
        self.0.send_modify(|all| {
            namespace["metadata"]["resourceVersion"] = (all.len() + 2).to_string().into();
            all.push(namespace.to_string());
        });
    }

    /// All in one page, whatever the limit.
    pub fn list(&self) -> String {
        let all = self.0.borrow();
        let (version, items) = (all.len() + 1, all.join(","));
        format!(
            r#"{{"kind":"NamespaceList","apiVersion":"v1","metadata":{{"resourceVersion":"{version}"}},"items":[{items}]}}"#
        )
    }

    /// A line for each one after this version.
    pub fn watch(&self, version: u64) -> impl Stream<Item = String> + use<> {
        let start = (self.0.subscribe(), (version as usize).saturating_sub(1));
        stream::unfold(start, |(mut all, next)| async move {
            let added = all.wait_for(|all| all.len() > next).await.ok()?[next].clone();
            Some((format!("{{\"type\":\"ADDED\",\"object\":{added}}}\n"), (all, next + 1)))
        })
    }

    pub fn open_watches(&self) -> usize {
        self.0.receiver_count()
    }
}
