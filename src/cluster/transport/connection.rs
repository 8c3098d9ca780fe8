//! One HTTP connection, and the set of those that are free for a request.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;

use super::dial::Io;

/// What one unread response can make us hold.
const STREAM_WINDOW: u32 = 1 << 20;
/// More than all streams can fill together, so that an unread watch never stalls the others.
const CONNECTION_WINDOW: u32 = 1 << 30;
const MOST_STREAMS: usize = 500;
/// Longer than the default health interval, so that a healthy connection is never pinged.
const PING_INTERVAL: Duration = Duration::from_secs(20);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_IDLE_HTTP1: usize = 64;

pub type Outgoing = http::Request<Full<Bytes>>;
pub type Http2Driver = http2::Connection<TokioIo<Box<dyn Io>>, Full<Bytes>, TokioExecutor>;

/// The right to have one request under way.
pub enum Connection {
    /// One stream; the count of the `Arc` is how many are in use.
    Http2(Arc<http2::SendRequest<Full<Bytes>>>),
    Http1(http1::SendRequest<Full<Bytes>>),
    /// To a server that closes after every answer. The proof came just before, on its own connection.
    SingleUse(http1::SendRequest<Full<Bytes>>),
}

impl Connection {
    pub async fn http1(stream: Box<dyn Io>, is_single_use: bool) -> hyper::Result<Self> {
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(if is_single_use { Self::SingleUse(sender) } else { Self::Http1(sender) })
    }

    /// Whether the server hung up after its last answer.
    pub async fn has_closed(&mut self) -> bool {
        match self {
            Self::Http2(sender) => sender.is_closed(),
            Self::Http1(sender) | Self::SingleUse(sender) => sender.ready().await.is_err(),
        }
    }

    /// The caller runs the driver, which learns the server's stream limit with the first answer.
    pub async fn http2(stream: Box<dyn Io>) -> hyper::Result<(Self, Http2Driver)> {
        let (sender, driver) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .handshake(TokioIo::new(stream))
            .await?;
        Ok((Self::Http2(Arc::new(sender)), driver))
    }

    pub async fn send(
        &mut self,
        request: Outgoing,
    ) -> Result<http::Response<Incoming>, TrySendError<Outgoing>> {
        match self {
            Self::Http2(sender) => {
                http2::SendRequest::clone(sender).try_send_request(request).await
            }
            Self::Http1(sender) | Self::SingleUse(sender) => {
                // If it has closed, sending fails and says that the request never left.
                _ = sender.ready().await;
                sender.try_send_request(request).await
            }
        }
    }
}

/// Connections that have proved their cluster's identity.
#[derive(Default)]
pub struct Proven(Mutex<Sets>);

#[derive(Default)]
struct Sets {
    /// Each with its stream limit.
    http2: Vec<(Arc<http2::SendRequest<Full<Bytes>>>, usize)>,
    idle_http1: Vec<http1::SendRequest<Full<Bytes>>>,
}

impl Proven {
    pub fn take(&self) -> Option<Connection> {
        let mut sets = self.0.lock();
        sets.http2.retain(|(sender, _)| !sender.is_closed());
        sets.idle_http1.retain(|sender| !sender.is_closed());
        // Past the limit a request would wait for some watch to end.
        match sets.http2.iter().find(|(sender, limit)| Arc::strong_count(sender) <= *limit) {
            Some((sender, _)) => Some(Connection::Http2(sender.clone())),
            None => sets.idle_http1.pop().map(Connection::Http1),
        }
    }

    /// Lets others use the streams of a new HTTP/2 connection.
    pub fn share(&self, connection: &Connection, stream_limit: usize) {
        if let Connection::Http2(sender) = connection {
            self.0.lock().http2.push((sender.clone(), stream_limit.min(MOST_STREAMS)));
        }
    }

    /// Takes back a connection whose response was read to the end.
    pub fn give_back(&self, connection: Connection) {
        if let Connection::Http1(sender) = connection {
            let mut sets = self.0.lock();
            if sets.idle_http1.len() < MOST_IDLE_HTTP1 {
                sets.idle_http1.push(sender);
            }
        }
    }

    /// Later requests get new connections; those under way finish on theirs.
    pub fn retire_all(&self) {
        *self.0.lock() = Sets::default();
    }
}
