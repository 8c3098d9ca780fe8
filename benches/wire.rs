//! Requests and watches without the daemon, prepared ahead so that only the server is timed.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Request;
use http_body_util::BodyExt;
use kubeferry_lab::{Client, runtime};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::stage::NAMESPACE;

/// The daemon's default for `--workers`.
const CONCURRENCY: usize = 8;
const PATIENCE: Duration = Duration::from_secs(120);

fn path(client: &Client, name: &str) -> String {
    client.config_maps().path(name).expect("ConfigMaps are served")
}

pub fn create(client: &Client, object: &Value) -> Request<Bytes> {
    client.request("POST", &path(client, ""), "application/json", object.to_string())
}

/// Sends the applies that the daemon would, with no source to read and no copy to watch.
pub struct BareWriter {
    target: Client,
    body: String,
    name: String,
}

impl BareWriter {
    /// Takes its labels, mark and data from a copy that the daemon made.
    pub fn like(target: Client, name: &str) -> Self {
        let mut copy = target.config_maps().wait_present(name);
        let made = &copy["metadata"];
        copy["metadata"] = json!({
            "name": name, "namespace": made["namespace"], "resourceVersion": "1",
            "labels": made["labels"], "annotations": made["annotations"],
        });
        Self { target, body: copy.to_string(), name: name.into() }
    }

    /// The same, writing to another namespace.
    pub fn within(self, namespace: &str) -> Self {
        let field = |namespace| format!(r#""namespace":"{namespace}""#);
        let body = self.body.replace(&field(NAMESPACE), &field(namespace));
        Self { target: self.target.within(namespace), body, ..self }
    }

    pub fn apply(&self, name: &str) -> Request<Bytes> {
        let path = path(&self.target, name) + "?fieldManager=kubeferry&force=true";
        let body = self.body.replace(&self.name, name);
        self.target.request("PATCH", &path, "application/apply-patch+yaml", body)
    }

    /// Creates all, and gives the seconds that it took.
    pub fn write(&self, names: impl Iterator<Item = String>) -> f64 {
        let requests: Vec<_> = names.map(|name| self.apply(&name)).collect();
        let (target, start) = (self.target.clone(), Instant::now());
        let writing = stream::iter(requests)
            .for_each_concurrent(CONCURRENCY, move |request| send(target.clone(), request));
        runtime().block_on(runtime().spawn(writing)).expect("a write failed");
        start.elapsed().as_secs_f64()
    }
}

async fn send(client: Client, request: Request<Bytes>) {
    let reply = client.transport().exchange(request).await.expect("the server did not answer");
    assert_eq!(reply.code, 201, "{}", reply.text);
}

/// A watch that tells when each of its events arrived.
pub struct Stopwatch {
    arrivals: mpsc::Receiver<Instant>,
    _reader: AbortOnDropHandle<()>,
}

impl Stopwatch {
    /// Watches, from now on, the ConfigMaps of the client's namespace in one set.
    pub fn on(client: &Client, set: &str) -> Self {
        let now = client.get_json(&(path(client, "") + "?limit=1")).expect("cannot list");
        let version = now["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        let query = format!("?watch=true&labelSelector=set%3D{set}&resourceVersion={version}");
        let request = client.request("GET", &(path(client, "") + &query), "application/json", "");
        let response = runtime().block_on(client.transport().open(request)).expect("cannot watch");
        let (sender, arrivals) = mpsc::channel();
        let reader = runtime().spawn(async move {
            let mut body = response.into_body();
            while let Some(Ok(frame)) = body.frame().await {
                let data = frame.into_data().unwrap_or_default();
                memchr::memchr_iter(b'\n', &data).for_each(|_| _ = sender.send(Instant::now()));
            }
        });
        Self { arrivals, _reader: AbortOnDropHandle::new(reader) }
    }

    /// The milliseconds from sending a request, to any server, until the next event here.
    pub fn time(&self, server: &Client, request: Request<Bytes>) -> f64 {
        assert!(self.arrivals.try_recv().is_err(), "an event came that nothing here caused");
        let server = server.clone();
        let sending = runtime().spawn(async move {
            let start = Instant::now();
            send(server, request).await;
            start
        });
        let start = runtime().block_on(sending).expect("a write failed");
        (self.arrivals.recv_timeout(PATIENCE).expect("no event came") - start).as_secs_f64() * 1e3
    }
}
