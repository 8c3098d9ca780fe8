//! One HTTP/2 connection.
//!
//! It is on h2 and not hyper, which sends a request's headers and its body in two writes from two
//! tasks. One write spares both sides a wake-up on every change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use h2::{Ping, PingPong, RecvStream};
use tokio::time::{sleep, timeout};

use super::connection::{Outgoing, SendError};
use super::dial::Io;

/// What one unread response can make us hold.
const STREAM_WINDOW: u32 = 1 << 20;
/// More than all streams can fill together, so that an unread watch never stalls the others.
const CONNECTION_WINDOW: u32 = 1 << 30;
const MOST_STREAMS: usize = 500;
const MOST_HEADER_BYTES: u32 = 64 << 10;
/// Longer than the default health interval, so that a healthy connection is never pinged.
const PING_INTERVAL: Duration = Duration::from_secs(20);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// The connection closes once this and every response from it are dropped.
pub struct Http2 {
    sender: SendRequest<Bytes>,
    has_answered: Arc<AtomicBool>,
}

impl Http2 {
    pub async fn start(stream: Box<dyn Io>) -> Result<Self, h2::Error> {
        let (sender, mut driver) = Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MOST_HEADER_BYTES)
            .enable_push(false)
            .handshake(stream)
            .await?;
        let has_answered = Arc::new(AtomicBool::new(false));
        let silence = falls_silent(driver.ping_pong(), has_answered.clone());
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = driver => {}
                () = silence => {}
            }
        });
        Ok(Self { sender, has_answered })
    }

    /// It is known once the first answer has come.
    pub fn stream_limit(&self) -> usize {
        self.sender.current_max_send_streams().min(MOST_STREAMS)
    }

    pub fn is_closed(&self) -> bool {
        let readiness = self.sender.clone().poll_ready(&mut Context::from_waker(Waker::noop()));
        matches!(readiness, Poll::Ready(Err(_)))
    }

    pub async fn send(&self, request: Outgoing) -> Result<http::Response<RecvStream>, SendError> {
        let (head, body) = request.into_parts();
        let head = http::Request::from_parts(head, ());
        let sent = self.sender.clone().send_request(head, body.is_empty());
        let (response, mut stream) = sent.map_err(|error| SendError::new(&error, false))?;
        if !body.is_empty() {
            // If this fails, the response says why.
            _ = stream.send_data(body, true);
        }
        let response = response.await.map_err(|error| SendError::new(&error, true))?;
        self.has_answered.store(true, Ordering::Relaxed);
        Ok(response)
    }
}

/// The next part of a body. Dropping the future loses nothing.
pub async fn chunk(body: &mut RecvStream) -> Result<Option<Bytes>, h2::Error> {
    let data = body.data().await.transpose()?;
    Ok(data.inspect(|data| _ = body.flow_control().release_capacity(data.len())))
}

async fn falls_silent(pings: Option<PingPong>, has_answered: Arc<AtomicBool>) {
    let Some(mut pings) = pings else { return std::future::pending().await };
    loop {
        sleep(PING_INTERVAL).await;
        if !has_answered.swap(false, Ordering::Relaxed)
            && timeout(PING_TIMEOUT, pings.ping(Ping::opaque())).await.is_err()
        {
            return;
        }
    }
}
