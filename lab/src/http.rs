//! HTTP for blocking callers, on a runtime of the lab's own.

use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::pki;

const DEADLINE: Duration = Duration::from_secs(70);
/// An API server closes a connection after 90 idle seconds, and a request could cross that.
const LONGEST_IDLE: Duration = Duration::from_secs(45);

/// The runtime on which the lab's clients and relays run.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Runtime::new().expect("cannot start a runtime"));
    &RUNTIME
}

/// Unlike `Runtime::block_on`, this may be called from within another runtime.
pub(crate) fn block_on<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    runtime().spawn(async move { sender.send(future.await).ok() });
    receiver.recv().expect("a lab task panicked")
}

/// A whole response.
#[derive(Debug, Clone)]
pub struct Reply {
    /// The status code.
    pub code: u16,
    /// The body.
    pub text: String,
}

/// A pool of connections; clones share it.
#[derive(Clone)]
pub struct Transport {
    pool: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    tls: Arc<ClientConfig>,
}

impl Transport {
    /// For plain HTTP, and for HTTPS servers that this authority signed.
    pub fn new(authority_pem: &str) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = pki::client_config(authority_pem);
        let builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone());
        let connector = builder.https_or_http().enable_all_versions().wrap_connector(tcp);
        Self {
            pool: legacy::Client::builder(TokioExecutor::new())
                .pool_idle_timeout(LONGEST_IDLE)
                .build(connector),
            tls: Arc::new(tls),
        }
    }

    /// Opens a connection outside the pool, for a caller that speaks HTTP/2 by itself.
    pub async fn dial_http2(&self, url: &Uri) -> Result<TlsStream<TcpStream>> {
        let address = url.authority().context("the URL has no host")?;
        let tcp = TcpStream::connect(address.as_str()).await?;
        tcp.set_nodelay(true)?;
        let mut tls = ClientConfig::clone(&self.tls);
        tls.alpn_protocols = vec![b"h2".into()];
        let name = address.host().to_owned().try_into()?;
        Ok(TlsConnector::from(Arc::new(tls)).connect(name, tcp).await?)
    }

    /// Sends a request and returns once the response begins.
    pub async fn open(&self, request: Request<Bytes>) -> Result<Response<Incoming>> {
        Ok(self.pool.request(request.map(Full::new)).await?)
    }

    /// Sends a request and reads the whole response.
    pub async fn exchange(&self, request: Request<Bytes>) -> Result<Reply> {
        let whole = async {
            let response = self.open(request).await?;
            let code = response.status().as_u16();
            let body = response.into_body().collect().await?.to_bytes();
            Ok(Reply { code, text: String::from_utf8_lossy(&body).into_owned() })
        };
        tokio::time::timeout(DEADLINE, whole).await.context("no answer")?
    }

    /// [`Self::exchange`], blocking.
    pub fn send(&self, request: Request<Bytes>) -> Result<Reply> {
        let transport = self.clone();
        block_on(async move { transport.exchange(request).await })
    }

    /// A blocking GET.
    pub fn get(&self, url: &str) -> Result<Reply> {
        self.send(Request::get(url).body(Bytes::new())?)
    }
}

/// Percent-encodes a path segment or a query value.
pub(crate) fn escape(text: &str) -> String {
    let encode = |byte: u8| match byte {
        b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}
