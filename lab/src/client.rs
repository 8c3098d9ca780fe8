//! A small Kubernetes client over JSON values.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::http::{Reply, Transport};
use crate::objects::Objects;
use crate::wait::eventually;

/// A request that failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    /// The status code, or 0 when there was no answer.
    pub code: u16,
    /// The request, and what the server or the transport said.
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for Failure {}

#[track_caller]
pub(crate) fn must<T>(result: Result<T, Failure>) -> T {
    match result {
        Ok(value) => value,
        Err(failure) => panic!("{failure:.3000}"),
    }
}

/// Where a kind is served.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) root: String,
    pub(crate) plural: String,
    pub(crate) namespaced: bool,
}

/// One user's connection to one server. Like kubectl, it has a current namespace.
#[derive(Clone)]
pub struct Client {
    pub(crate) transport: Transport,
    pub(crate) url: String,
    pub(crate) authority_pem: String,
    pub(crate) token: String,
    pub(crate) namespace: String,
    pub(crate) manager: String,
    endpoints: Arc<Mutex<HashMap<String, Endpoint>>>,
}

impl Client {
    /// A client in the namespace `default`, writing as the field manager `lab`.
    pub fn new(url: &str, authority_pem: &str, token: &str) -> Self {
        Self {
            transport: Transport::new(authority_pem),
            url: url.into(),
            authority_pem: authority_pem.into(),
            token: token.into(),
            namespace: "default".into(),
            manager: "lab".into(),
            endpoints: Arc::default(),
        }
    }

    /// The same in another namespace; an empty one lists and watches them all.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// The same as another field manager.
    pub fn managed_by(&self, manager: &str) -> Self {
        Self { manager: manager.into(), ..self.clone() }
    }

    /// The same with other credentials, over connections of its own: a server that answers 401 closes
    /// the connection, under whatever else is on it.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), transport: Transport::new(&self.authority_pem), ..self.clone() }
    }

    /// The objects of a kind, written as `v1/Service` or `apps/v1/Deployment`.
    pub fn objects(&self, kind: &str) -> Objects {
        Objects::new(self.clone(), kind)
    }

    /// The ConfigMaps of the current namespace.
    pub fn config_maps(&self) -> Objects {
        self.objects("v1/ConfigMap")
    }

    /// The Secrets of the current namespace.
    pub fn secrets(&self) -> Objects {
        self.objects("v1/Secret")
    }

    /// The Namespaces.
    pub fn namespaces(&self) -> Objects {
        self.objects("v1/Namespace")
    }

    /// The CustomResourceDefinitions.
    pub fn crds(&self) -> Objects {
        self.objects("apiextensions.k8s.io/v1/CustomResourceDefinition")
    }

    /// The collection that this object belongs in, by its own kind and namespace.
    pub fn objects_like(&self, object: &Value) -> Objects {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
        self.within(namespace).objects(&format!(
            "{}/{}",
            text(&object["apiVersion"]),
            text(&object["kind"])
        ))
    }

    /// A forced server-side apply of any object.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.objects_like(object).apply(object)
    }

    /// Creates any object.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.objects_like(object).create(object)
    }

    /// Applies many objects, several at a time.
    pub fn apply_all(&self, objects: impl IntoIterator<Item = Value>) {
        let objects: Vec<Value> = objects.into_iter().collect();
        std::thread::scope(|scope| {
            for share in objects.chunks(objects.len().div_ceil(8).max(1)) {
                scope.spawn(move || share.iter().for_each(|object| drop(self.apply(object))));
            }
        });
    }

    /// Makes sure that a namespace exists, and returns a client in it.
    #[track_caller]
    pub fn ensure_namespace(&self, name: &str) -> Self {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        self.within(name)
    }

    /// Applies a CRD and waits until its first version is served.
    #[track_caller]
    pub fn install_crd(&self, crd: &Value) {
        let spec = &self.apply(crd)["spec"];
        let parts = [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["kind"]];
        let kind = parts.map(|part| part.as_str().unwrap_or_default()).join("/");
        eventually(&format!("{kind} is served"), || self.objects(&kind).try_list());
    }

    /// The cluster's ID: the UID of `kube-system`.
    #[track_caller]
    pub fn cluster_id(&self) -> String {
        let namespace = self.namespaces().wait_present("kube-system");
        namespace["metadata"]["uid"].as_str().unwrap_or_default().to_owned()
    }

    /// The connections, for callers that send [`Self::request`]s without blocking.
    pub fn transport(&self) -> &Transport {
        &self.transport
    }

    /// Builds an authenticated request for a path with its query.
    pub fn request(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: impl Into<Bytes>,
    ) -> Request<Bytes> {
        Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("authorization", format!("Bearer {}", self.token))
            .header("user-agent", "lab")
            .header("content-type", content_type)
            .body(body.into())
            .unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    /// Sends any request. An answer other than 2xx is a failure.
    pub fn raw(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: impl Into<Bytes>,
    ) -> Result<Reply, Failure> {
        let failure =
            |code, cause: &str| Failure { code, message: format!("{method} {path}: {cause}") };
        match self.transport.send(self.request(method, path, content_type, body)) {
            Ok(reply) if (200..300).contains(&reply.code) => Ok(reply),
            Ok(Reply { code, text }) => {
                let status: Value = serde_json::from_str(&text).unwrap_or_default();
                Err(failure(code, status["message"].as_str().unwrap_or(&text)))
            }
            Err(error) => Err(failure(0, &format!("{error:#}"))),
        }
    }

    /// A GET that answers with JSON.
    pub fn get_json(&self, path: &str) -> Result<Value, Failure> {
        self.json("GET", path, "application/json", String::new())
    }

    pub(crate) fn json(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: String,
    ) -> Result<Value, Failure> {
        let Reply { code, text } = self.raw(method, path, content_type, body)?;
        serde_json::from_str(&text)
            .map_err(|error| Failure { code, message: format!("{method} {path}: {error}") })
    }

    pub(crate) fn endpoint(&self, kind: &str) -> Result<Endpoint, Failure> {
        if let Some(known) = self.endpoints.lock().get(kind) {
            return Ok(known.clone());
        }
        let (api_version, name) =
            kind.rsplit_once('/').expect("a kind is written as v1/Pod or apps/v1/Deployment");
        let root =
            format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let discovery = self.get_json(&root)?;
        let of_kind = discovery["resources"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|entry| entry["kind"] == name);
        let (plural, namespaced) = of_kind
            .filter_map(|entry| Some((entry["name"].as_str()?, entry["namespaced"] == true)))
            .find(|(plural, _)| !plural.contains('/'))
            .ok_or_else(|| Failure { code: 404, message: format!("{kind} is not served") })?;
        let endpoint = Endpoint { root, plural: plural.into(), namespaced };
        self.endpoints.lock().insert(kind.into(), endpoint.clone());
        Ok(endpoint)
    }
}
