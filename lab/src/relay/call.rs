//! A request, in the words that Kubernetes uses for it.

use std::time::Instant;

use http::request::Parts;

/// A request that reached a relay. Fields that do not apply are empty, and none is percent-decoded.
#[derive(Debug, Clone)]
pub struct Call {
    /// `get`, `list`, `watch`, `create`, `update`, `patch` (an apply too) or `delete`.
    pub verb: &'static str,
    /// The plural, such as `configmaps`; empty for discovery and health checks.
    pub resource: String,
    /// The namespace in the path.
    pub namespace: String,
    /// The name in the path.
    pub name: String,
    /// Such as `status`.
    pub subresource: String,
    /// The whole path.
    pub path: String,
    /// The query, without `?`.
    pub query: String,
    /// It asks for objects' metadata alone.
    pub metadata_only: bool,
    /// The bearer token.
    pub token: String,
    /// When it arrived.
    pub at: Instant,
}

impl Call {
    pub(crate) fn parse(request: &Parts) -> Self {
        let (path, query) = (request.uri.path(), request.uri.query().unwrap_or_default());
        let segments: Vec<&str> = path.split('/').skip(1).collect();
        let scoped = match segments.as_slice() {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let (namespace, rest) = match scoped {
            ["namespaces", _, "status" | "finalize"] => ("", scoped),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", scoped),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default().to_owned();
        let verb = match request.method.as_str() {
            "POST" => "create",
            "PUT" => "update",
            "PATCH" => "patch",
            "DELETE" => "delete",
            _ if query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1")) => "watch",
            _ if rest.len() == 1 => "list",
            _ => "get",
        };
        let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
        let (accept, authorization) = (header("accept"), header("authorization"));
        Self {
            verb,
            resource: part(0),
            namespace: namespace.into(),
            name: part(1),
            subresource: part(2),
            path: path.into(),
            query: query.into(),
            metadata_only: accept.is_some_and(|it| it.contains("as=PartialObjectMetadata")),
            token: authorization.unwrap_or_default().trim_start_matches("Bearer ").into(),
            at: Instant::now(),
        }
    }

    /// Whether it is this verb on this resource.
    pub fn is(&self, verb: &str, resource: &str) -> bool {
        self.verb == verb && self.resource == resource
    }

    /// Whether it asks for a change. A dry run in the query does not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb, "get" | "list" | "watch") && !self.query.contains("dryRun=")
    }
}
