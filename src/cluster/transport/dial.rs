//! Opens a byte stream to an API server: TCP, then a proxy's tunnel, then TLS.

use std::error::Error;
use std::future::ready;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use futures_util::future::{BoxFuture, FutureExt, TryFutureExt};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tower::{ServiceExt, service_fn};

use super::tls::{self, ClientIdentity};
use crate::cluster::credentials::{CredentialError, Credentials};

static ENVIRONMENT_PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub struct Dialed {
    pub stream: Box<dyn Io>,
    pub speaks_http2: bool,
}

pub struct Dialer {
    server: Uri,
    tls: Option<Tls>,
    proxy: Option<(Intercept, Option<Tls>)>,
}

struct Tls {
    connector: TlsConnector,
    name: ServerName<'static>,
}

impl Dialer {
    pub fn new(
        credentials: &Credentials,
        identity: Arc<ClientIdentity>,
    ) -> Result<Self, CredentialError> {
        let server = credentials.server.clone();
        let is_https = |uri: &Uri| uri.scheme_str() == Some("https");
        let mut dialer = Self { server, tls: None, proxy: None };
        if is_https(&dialer.server) {
            let name = credentials.tls_server_name.as_deref().unwrap_or(host(&dialer.server));
            dialer.tls = Some(Tls::new(tls::for_server(credentials, identity)?.into(), name)?);
        }
        if let Some(proxy) = choose_proxy(credentials)? {
            let tls = || Tls::new(tls::for_proxy(credentials)?.into(), host(proxy.uri()));
            let tls = is_https(proxy.uri()).then(tls).transpose()?;
            dialer.proxy = Some((proxy, tls));
        }
        Ok(dialer)
    }

    pub async fn dial(&self) -> Result<Dialed, String> {
        let stream = match &self.proxy {
            Some((proxy, tls)) => {
                let blame = |error| format!("through the proxy {}: {error}", proxy.uri());
                self.tunnel(proxy, tls.as_ref()).await.map_err(blame)?
            }
            None => connect(&self.server).await?,
        };
        match &self.tls {
            Some(tls) => tls.handshake(stream).await,
            None => Ok(Dialed { stream, speaks_http2: false }),
        }
    }

    async fn tunnel(&self, proxy: &Intercept, tls: Option<&Tls>) -> Result<Box<dyn Io>, String> {
        let mut stream = connect(proxy.uri()).await?;
        if let Some(tls) = tls {
            stream = tls.handshake(stream).await?.stream;
        }
        ask_for_tunnel(proxy, stream, self.server.clone()).await
    }
}

/// Not an `async fn`: the compiler cannot prove `Send` for one that holds these generic services.
fn ask_for_tunnel(
    proxy: &Intercept,
    stream: Box<dyn Io>,
    server: Uri,
) -> BoxFuture<'static, Result<Box<dyn Io>, String>> {
    let mut stream = Some(TokioIo::new(stream));
    let opened = service_fn(move |_: Uri| {
        ready(stream.take().ok_or_else(|| std::io::Error::other("the stream is taken")))
    });
    let address = proxy.uri().clone();
    if is_socks(&address) {
        let mut socks = SocksV5::new(address, opened);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        socks
            .oneshot(server)
            .map_ok_or_else(|error| Err(error.to_string()), |io| Ok(io.into_inner()))
            .boxed()
    } else {
        let mut tunnel = Tunnel::new(address, opened);
        if let Some(header) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(header.clone());
        }
        tunnel
            .oneshot(server)
            .map_ok_or_else(|error| Err(root_cause(&error)), |io| Ok(io.into_inner()))
            .boxed()
    }
}

impl Tls {
    fn new(connector: TlsConnector, name: &str) -> Result<Self, CredentialError> {
        let bad = |_| CredentialError("the server's name is not a DNS name or an address".into());
        Ok(Self { connector, name: name.to_owned().try_into().map_err(bad)? })
    }

    async fn handshake(&self, stream: Box<dyn Io>) -> Result<Dialed, String> {
        let connecting = self.connector.connect(self.name.clone(), stream);
        let stream = connecting.await.map_err(|error| tls::explain(&error))?;
        let speaks_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Dialed { stream: Box::new(stream), speaks_http2 })
    }
}

/// The kubeconfig's proxy, else the environment's, which as in kubectl is not used for loopback.
fn choose_proxy(credentials: &Credentials) -> Result<Option<Intercept>, CredentialError> {
    let server = &credentials.server;
    let is_loopback = host(server) == "localhost"
        || host(server).parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let proxy = match &credentials.proxy_url {
        Some(url) => Matcher::builder().all(url.clone()).build().intercept(server),
        None if is_loopback => return Ok(None),
        None => match ENVIRONMENT_PROXIES.intercept(server) {
            None => return Ok(None),
            proxy => proxy,
        },
    };
    let is_usable = |proxy: &Intercept| {
        // A second `@` would leave part of a password in the address, which errors show.
        !proxy.uri().to_string().contains('@')
            && matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h"))
    };
    let refusal = "the proxy's address is not an http://, https:// or socks5:// URL: correct it";
    proxy.filter(is_usable).map(Some).ok_or_else(|| CredentialError(refusal.into()))
}

fn is_socks(proxy: &Uri) -> bool {
    proxy.scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
}

/// The host, without the brackets of an IPv6 address.
fn host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

async fn connect(address: &Uri) -> Result<Box<dyn Io>, String> {
    let address = match address.host() {
        Some(host) if is_socks(address) && address.port().is_none() => {
            format!("socks5://{host}:1080").parse().map_err(|error| root_cause(&error))?
        }
        _ => address.clone(),
    };
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    let stream = connector.oneshot(address).await.map_err(|error| root_cause(&error))?;
    Ok(Box::new(stream.into_inner()))
}

/// The innermost error, which is the one that says what happened.
pub fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
