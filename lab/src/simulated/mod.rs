//! A spoke light enough to run a thousand times on one machine, for benchmarks alone.
//!
//! It serves ConfigMaps to one field manager, in every namespace, and validates nothing. The
//! end-to-end tests put one set of cases to it and to a real server.

mod api;
mod store;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::client::Client;
use crate::http::{block_on, runtime};
use crate::pki::Authority;
use crate::user::kubeconfig;
use store::Store;

/// As kube-apiserver allows.
const STREAMS_PER_CONNECTION: u32 = 100;

/// HTTP/2 over TLS on a loopback port, with an authority, a token and a cluster ID of its own.
pub struct SimulatedSpoke {
    address: SocketAddr,
    authority_pem: String,
    shared: Arc<Shared>,
    listener: JoinHandle<()>,
}

struct Shared {
    id: String,
    token: String,
    delay: Duration,
    store: Mutex<Store>,
    hanging: watch::Sender<bool>,
    connections: Mutex<Vec<Instant>>,
}

impl SimulatedSpoke {
    /// Each request waits for `delay` before it has any effect. A new connection waits twice as
    /// long, for the round trips of TCP and TLS.
    pub fn start(delay: Duration) -> Self {
        let authority = Authority::generate();
        let shared = Arc::new(Shared {
            id: store::new_uid(),
            token: store::new_uid(),
            delay,
            store: Mutex::new(Store::new()),
            hanging: watch::Sender::new(false),
            connections: Mutex::default(),
        });
        let socket = block_on(TcpListener::bind("127.0.0.1:0")).expect("cannot listen on loopback");
        let address = socket.local_addr().expect("a listener has an address");
        let acceptor = authority.server_config(&["h2"]).into();
        let listener = runtime().spawn(accept(socket, acceptor, shared.clone()));
        Self { address, authority_pem: authority.pem(), shared, listener }
    }

    /// A kubeconfig that leads here.
    pub fn kubeconfig(&self) -> Value {
        kubeconfig(&self.url(), &self.authority_pem, &self.shared.token)
    }

    /// A client that may do anything.
    pub fn client(&self) -> Client {
        Client::new(&self.url(), &self.authority_pem, &self.shared.token)
    }

    /// While it hangs it accepts connections and keeps them open, but reads and writes nothing.
    pub fn set_hanging(&self, hanging: bool) {
        self.shared.hanging.send_replace(hanging);
    }

    /// When each connection so far was accepted.
    pub fn connections(&self) -> Vec<Instant> {
        self.shared.connections.lock().clone()
    }

    /// How many objects it holds.
    pub fn objects(&self) -> usize {
        self.shared.store.lock().len()
    }

    /// How many applies and deletions it was asked for, whatever came of them.
    pub fn writes(&self) -> usize {
        self.shared.store.lock().writes
    }

    /// When an object last changed, if its JSON now holds this text.
    pub fn holds_since(&self, namespace: &str, name: &str, text: &str) -> Option<Instant> {
        let object = self.shared.store.lock().get(&(namespace.into(), name.into()))?;
        object.item.contains(text).then_some(object.changed)
    }

    /// Forgets every object, and tells no watch.
    pub fn erase(&self) {
        *self.shared.store.lock() = Store::new();
    }

    fn url(&self) -> String {
        format!("https://{}", self.address)
    }
}

impl Drop for SimulatedSpoke {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn accept(listener: TcpListener, acceptor: TlsAcceptor, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = listener.accept().await.expect("cannot accept; raise `ulimit -n`");
        shared.connections.lock().push(Instant::now());
        while connections.try_join_next().is_some() {}
        connections.spawn(serve_unless_hanging(socket, acceptor.clone(), shared.clone()));
    }
}

async fn serve_unless_hanging(socket: TcpStream, acceptor: TlsAcceptor, shared: Arc<Shared>) {
    let mut hanging = shared.hanging.subscribe();
    let mut serving = std::pin::pin!(serve(socket, acceptor, shared));
    while hanging.wait_for(|hanging| !hanging).await.is_ok() {
        tokio::select! {
            biased;
            _ = hanging.changed() => {}
            _ = &mut serving => return,
        }
    }
}

async fn serve(
    socket: TcpStream,
    acceptor: TlsAcceptor,
    shared: Arc<Shared>,
) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    tokio::time::sleep(shared.delay * 2).await;
    let stream = TokioIo::new(acceptor.accept(socket).await?);
    let service = service_fn(move |request| api::answer(shared.clone(), request));
    let mut server = http2::Builder::new(TokioExecutor::new());
    Ok(server
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .serve_connection(stream, service)
        .await?)
}
