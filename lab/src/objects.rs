//! The objects of one kind in one namespace.

use std::sync::mpsc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::client::{Client, Failure, must};
use crate::http::{block_on, escape, runtime};
use crate::wait::{eventually, patience};

const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";
const MERGE: &str = "application/merge-patch+json";

/// A ConfigMap whose one key is `value`.
pub fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
}

/// A Secret with one key.
pub fn secret(name: &str, key: &str, value: impl AsRef<[u8]>) -> Value {
    let data = json!({key: BASE64_STANDARD.encode(value)});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data})
}

/// The documents of a YAML or JSON text, less the empty ones.
#[track_caller]
pub fn documents(text: &str) -> Vec<Value> {
    let parsed: Result<Vec<Value>, _> =
        serde_yaml::Deserializer::from_str(text).map(Value::deserialize).collect();
    match parsed {
        Ok(documents) => documents.into_iter().filter(|document| !document.is_null()).collect(),
        Err(error) => panic!("{error} in:\n{text}"),
    }
}

/// A collection. Each method that panics on failure has a `try_` twin that does not.
#[derive(Clone)]
pub struct Objects {
    client: Client,
    kind: String,
    selector: String,
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

impl Objects {
    pub(crate) fn new(client: Client, kind: &str) -> Self {
        Self { client, kind: kind.into(), selector: String::new() }
    }

    /// Narrows lists and watches by a label selector.
    pub fn labelled(&self, selector: &str) -> Self {
        Self { selector: selector.into(), ..self.clone() }
    }

    /// The URL path of an object, or of the collection when the name is empty.
    pub fn path(&self, name: &str) -> Result<String, Failure> {
        let endpoint = self.client.endpoint(&self.kind)?;
        let mut segments = vec![endpoint.root];
        if endpoint.namespaced && !self.client.namespace.is_empty() {
            segments.extend(["namespaces".into(), escape(&self.client.namespace)]);
        }
        segments.push(endpoint.plural);
        segments.extend((!name.is_empty()).then(|| escape(name)));
        Ok(segments.join("/"))
    }

    /// The object, if it exists.
    #[track_caller]
    pub fn get(&self, name: &str) -> Option<Value> {
        must(self.try_get(name))
    }

    /// See [`Self::get`].
    pub fn try_get(&self, name: &str) -> Result<Option<Value>, Failure> {
        match self.client.get_json(&self.path(name)?) {
            Err(Failure { code: 404, .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Every object, sorted by namespace and name.
    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        must(self.try_list())
    }

    /// See [`Self::list`].
    pub fn try_list(&self) -> Result<Vec<Value>, Failure> {
        let mut list = self.client.get_json(&self.query()?)?;
        Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }

    /// The names of [`Self::list`].
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        self.list().iter().map(|object| name_of(object).to_owned()).collect()
    }

    /// How many objects there are, whatever their labels, without reading them.
    #[track_caller]
    pub fn count(&self) -> usize {
        let page =
            must(self.path("").and_then(|path| self.client.get_json(&format!("{path}?limit=1"))));
        let remaining = page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0);
        page["items"].as_array().map_or(0, Vec::len) + remaining as usize
    }

    /// A forced server-side apply.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        must(self.try_apply(object))
    }

    /// See [`Self::apply`]. The server reads the body as YAML, which alters a few control
    /// characters; [`Self::create`] and [`Self::patch`] are exact.
    pub fn try_apply(&self, object: &Value) -> Result<Value, Failure> {
        self.write("PATCH", name_of(object), "?force=true&", APPLY, object)
    }

    /// A POST.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        must(self.try_create(object))
    }

    /// See [`Self::create`].
    pub fn try_create(&self, object: &Value) -> Result<Value, Failure> {
        self.write("POST", "", "?", JSON, object)
    }

    /// A PUT.
    #[track_caller]
    pub fn replace(&self, object: &Value) -> Value {
        must(self.try_replace(object))
    }

    /// See [`Self::replace`].
    pub fn try_replace(&self, object: &Value) -> Result<Value, Failure> {
        self.write("PUT", name_of(object), "?", JSON, object)
    }

    /// A merge patch, in which `null` removes a key.
    #[track_caller]
    pub fn patch(&self, name: &str, patch: &Value) -> Value {
        must(self.try_patch(name, patch))
    }

    /// See [`Self::patch`].
    pub fn try_patch(&self, name: &str, patch: &Value) -> Result<Value, Failure> {
        self.write("PATCH", name, "?", MERGE, patch)
    }

    /// Merges `status` into the status subresource.
    #[track_caller]
    pub fn patch_status(&self, name: &str, status: &Value) -> Value {
        must(self.write("PATCH", name, "/status?", MERGE, &json!({"status": status})))
    }

    /// Deletes an object that exists, with Background propagation.
    #[track_caller]
    pub fn delete(&self, name: &str) {
        must(self.try_delete(name));
    }

    /// See [`Self::delete`].
    pub fn try_delete(&self, name: &str) -> Result<(), Failure> {
        self.client
            .raw("DELETE", &self.path(name)?, JSON, r#"{"propagationPolicy":"Background"}"#)
            .map(drop)
    }

    /// Waits until the object exists and is accepted, and returns it.
    #[track_caller]
    pub fn wait(&self, name: &str, accept: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} {name} is as expected", self.kind), || match self.try_get(name) {
            Ok(Some(object)) if accept(&object) => Ok(object),
            Ok(Some(mut object)) => {
                object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
                Err(object.to_string())
            }
            Ok(None) => Err("no such object".into()),
            Err(failure) => Err(failure.to_string()),
        })
    }

    /// Waits until the object exists, and returns it.
    #[track_caller]
    pub fn wait_present(&self, name: &str) -> Value {
        self.wait(name, |_| true)
    }

    /// Waits until a [`config_map`] holds this value, and returns it.
    #[track_caller]
    pub fn wait_value(&self, name: &str, value: &str) -> Value {
        self.wait(name, |object| object["data"]["value"] == value)
    }

    /// Waits until the object does not exist.
    #[track_caller]
    pub fn wait_gone(&self, name: &str) {
        eventually(&format!("{} {name} is gone", self.kind), || match self.try_get(name) {
            Ok(None) => Ok(()),
            Ok(Some(object)) => Err(object.to_string()),
            Err(failure) => Err(failure.to_string()),
        });
    }

    /// Follows the changes made from now on.
    #[track_caller]
    pub fn watch(&self) -> Watch {
        let query = must(self.query());
        let now = must(self.client.get_json(&format!("{query}&limit=1")));
        let version = now["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        let request = self.client.request(
            "GET",
            &format!("{query}&watch=true&resourceVersion={version}"),
            JSON,
            "",
        );
        let transport = self.client.transport.clone();
        let response =
            block_on(async move { transport.open(request).await }).expect("cannot open a watch");
        assert_eq!(response.status(), 200, "watching {}", self.kind);

        let (sender, events) = mpsc::channel();
        let reader = runtime().spawn(async move {
            let (mut body, mut unread) = (response.into_body(), Vec::new());
            while let Some(Ok(frame)) = body.frame().await {
                unread.extend_from_slice(&frame.into_data().unwrap_or_default());
                while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                    let line: Vec<u8> = unread.drain(..=end).collect();
                    sender.send(serde_json::from_slice(&line).unwrap_or_default()).ok();
                }
            }
        });
        Watch { events, reader }
    }

    fn query(&self) -> Result<String, Failure> {
        Ok(format!("{}?labelSelector={}", self.path("")?, escape(&self.selector)))
    }

    fn write(
        &self,
        method: &str,
        name: &str,
        suffix: &str,
        media: &str,
        body: &Value,
    ) -> Result<Value, Failure> {
        let path =
            format!("{}{suffix}fieldManager={}", self.path(name)?, escape(&self.client.manager));
        self.client.json(method, &path, media, body.to_string())
    }
}

/// A stream of events, each `{"type": "ADDED" | "MODIFIED" | "DELETED", "object": ...}`.
pub struct Watch {
    events: mpsc::Receiver<Value>,
    reader: JoinHandle<()>,
}

impl Watch {
    /// Waits for the next event.
    #[track_caller]
    pub fn next_event(&self) -> Value {
        self.events.recv_timeout(patience()).expect("no event came")
    }

    /// The events up to and including the first that is accepted.
    #[track_caller]
    pub fn until(&self, accept: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut seen = Vec::new();
        while !seen.last().is_some_and(&accept) {
            seen.push(self.next_event());
        }
        seen
    }

    /// The events that have arrived and were not read yet.
    pub fn drain(&self) -> Vec<Value> {
        self.events.try_iter().collect()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.reader.abort();
    }
}
