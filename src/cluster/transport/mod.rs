//! Connections to one API server under one set of credentials.
//!
//! The pool is our own because every new connection must prove which cluster it leads to before
//! anything else is sent over it: an address can come to lead elsewhere at any time.

mod authenticator;
mod connection;
mod dial;
mod http2;
mod pool;
mod response;
mod tls;

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use tokio::sync::Semaphore;

pub use pool::Pool;
pub use response::Response;

/// A request, less everything that the credentials add.
pub struct Request {
    pub method: Method,
    /// Already encoded, with its query.
    pub path: String,
    /// The media type and the content.
    pub body: Option<(&'static str, Bytes)>,
}

impl Request {
    pub fn get(path: impl Into<String>) -> Self {
        Self { method: Method::GET, path: path.into(), body: None }
    }
}

/// Runs `work` once a permit is free. Work that outlasts `patience` goes on without its permit,
/// so that what hangs cannot keep the rest waiting.
pub async fn in_turn<T>(
    permits: &Semaphore,
    patience: Duration,
    work: impl Future<Output = T>,
) -> T {
    let permit = permits.acquire().await;
    holding(permit, patience, Box::pin(work)).await
}

/// Runs `work` to its end, and keeps the permit for `patience` at most.
pub async fn holding<T>(
    permit: impl Sized,
    patience: Duration,
    mut work: impl Future<Output = T> + Unpin,
) -> T {
    if let Ok(done) = tokio::time::timeout(patience, &mut work).await {
        return done;
    }
    drop(permit);
    work.await
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_hangs_gives_up_its_turn() {
        let (permits, patience, start) =
            (Semaphore::new(1), Duration::from_secs(1), Instant::now());
        let waited = tokio::select! {
            biased;
            never = in_turn(&permits, patience, std::future::pending()) => never,
            waited = in_turn(&permits, patience, async { start.elapsed() }) => waited,
        };
        assert_eq!(waited, patience);
    }
}
