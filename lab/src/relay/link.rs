//! A link with a delay and a bandwidth, which all of a relay's connections share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, split};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

/// What one connection sends before another has its turn.
const SEGMENT: usize = 16 << 10;

/// The way between a relay and its clients.
pub struct Link {
    delay: Duration,
    bits_per_second: f64,
    up: Direction,
    down: Direction,
}

#[derive(Default)]
struct Direction {
    busy_until: Mutex<Option<Instant>>,
    bytes: AtomicUsize,
}

impl Link {
    pub(super) fn new(round_trip: Duration, bits_per_second: f64) -> Arc<Self> {
        let (up, down) = Default::default();
        Arc::new(Self { delay: round_trip / 2, bits_per_second, up, down })
    }

    /// All that clients have sent over it, with the overhead of TLS and HTTP.
    pub fn bytes_up(&self) -> usize {
        self.up.bytes.load(Ordering::SeqCst)
    }

    /// The same, of what they have received.
    pub fn bytes_down(&self) -> usize {
        self.down.bytes.load(Ordering::SeqCst)
    }

    /// Carries bytes between a client and the relay's end of the link, until both have closed.
    pub(super) async fn carry(&self, client: TcpStream, relay: DuplexStream) {
        let ((from_client, to_client), (from_relay, to_relay)) = (split(client), split(relay));
        tokio::join!(
            self.pass(&self.up, from_client, to_relay),
            self.pass(&self.down, from_relay, to_client),
        );
    }

    async fn pass(
        &self,
        direction: &Direction,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) {
        let (sender, mut under_way) = mpsc::unbounded_channel();
        let send = async move {
            let mut buffer = vec![0; SEGMENT];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                direction.bytes.fetch_add(length, Ordering::SeqCst);
                let takes = Duration::from_secs_f64(length as f64 * 8.0 / self.bits_per_second);
                let sent = {
                    let mut busy_until = direction.busy_until.lock();
                    let begins = (*busy_until).max(Some(Instant::now()));
                    *busy_until.insert(begins.unwrap_or_else(Instant::now) + takes)
                };
                if sender.send((sent + self.delay, buffer[..length].to_vec())).is_err() {
                    break;
                }
                // The next is read a little early, so that the link does not idle between two.
                sleep_until(sent - Duration::from_millis(5)).await;
            }
        };
        let deliver = async move {
            while let Some((arrives, bytes)) = under_way.recv().await {
                sleep_until(arrives).await;
                if to.write_all(&bytes).await.is_err() {
                    break;
                }
            }
            _ = to.shutdown().await;
        };
        tokio::join!(send, deliver);
    }
}
