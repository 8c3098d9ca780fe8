//! Requests and watches without the daemon, prepared ahead so that only the server is timed.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use h2::client::SendRequest;
use http::Request;
use http::header::CONTENT_LENGTH;
use http_body_util::BodyExt;
use kubeferry_lab::{Client, runtime};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::stage::NAMESPACE;

const PATIENCE: Duration = Duration::from_secs(120);

fn path(client: &Client, name: &str) -> String {
    client.config_maps().path(name).expect("ConfigMaps are served")
}

/// One HTTP/2 connection that sends as the daemon does: headers and body in one write.
#[derive(Clone)]
pub struct Line {
    client: Client,
    sender: SendRequest<Bytes>,
}

impl Line {
    pub fn to(client: Client) -> Self {
        let url = client.request("GET", "/", "", "").uri().clone();
        let sender = runtime().block_on(async {
            let stream = client.transport().dial_http2(&url).await.expect("cannot connect");
            let mut builder = h2::client::Builder::new();
            let handshake = builder.initial_connection_window_size(1 << 30).handshake(stream);
            let (sender, driver) = handshake.await.expect("the server does not speak HTTP/2");
            tokio::spawn(driver);
            sender
        });
        Self { client, sender }
    }

    pub fn create(&self, object: &Value) -> Creation {
        self.prepare("POST", &path(&self.client, ""), "application/json", object.to_string())
    }

    fn prepare(&self, method: &str, path: &str, media_type: &str, body: String) -> Creation {
        let (mut head, body) = self.client.request(method, path, media_type, body).into_parts();
        head.headers.insert(CONTENT_LENGTH, body.len().into());
        Creation { sender: self.sender.clone(), head: Request::from_parts(head, ()), body }
    }
}

/// A request that makes an object.
pub struct Creation {
    sender: SendRequest<Bytes>,
    head: Request<()>,
    body: Bytes,
}

impl Creation {
    async fn send(mut self) {
        let (response, mut stream) =
            self.sender.send_request(self.head, false).expect("cannot send");
        stream.send_data(self.body, true).expect("cannot send");
        let mut response = response.await.expect("the server did not answer");
        let mut answer = Vec::new();
        while let Some(data) = response.body_mut().data().await {
            answer.extend_from_slice(&data.expect("the answer was cut short"));
        }
        assert_eq!(response.status(), 201, "{}", String::from_utf8_lossy(&answer));
    }
}

/// Sends the applies that the daemon would, with no source to read and no copy to watch.
pub struct BareWriter {
    line: Line,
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
        Self { line: Line::to(target), body: copy.to_string(), name: name.into() }
    }

    /// The same, writing to another namespace.
    pub fn within(self, namespace: &str) -> Self {
        let field = |namespace| format!(r#""namespace":"{namespace}""#);
        let body = self.body.replace(&field(NAMESPACE), &field(namespace));
        Self { line: Line::to(self.line.client.within(namespace)), body, ..self }
    }

    pub fn apply(&self, name: &str) -> Creation {
        let path = path(&self.line.client, name) + "?fieldManager=kubeferry&force=true";
        let body = self.body.replace(&self.name, name);
        self.line.prepare("PATCH", &path, "application/apply-patch+yaml", body)
    }

    /// Creates all, and gives the seconds that it took.
    pub fn write(&self, names: impl Iterator<Item = String>, at_once: usize) -> f64 {
        // The server closes a connection that has been idle for 90 s, as between two slow syncs.
        let (line, body, name) =
            (Line::to(self.line.client.clone()), self.body.clone(), self.name.clone());
        let writer = Self { line, body, name };
        let requests: Vec<_> = names.map(|name| writer.apply(&name)).collect();
        let start = Instant::now();
        let writing = stream::iter(requests).for_each_concurrent(at_once, Creation::send);
        runtime().block_on(runtime().spawn(writing)).expect("a write failed");
        start.elapsed().as_secs_f64()
    }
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
    pub fn time(&self, creation: Creation) -> f64 {
        assert!(self.arrivals.try_recv().is_err(), "an event came that nothing here caused");
        let sending = runtime().spawn(async move {
            let start = Instant::now();
            creation.send().await;
            start
        });
        let start = runtime().block_on(sending).expect("a write failed");
        (self.arrivals.recv_timeout(PATIENCE).expect("no event came") - start).as_secs_f64() * 1e3
    }
}
