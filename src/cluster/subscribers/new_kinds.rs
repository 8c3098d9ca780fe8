//! Spares a feed its long wait for a missing kind when we have just written that kind's CRD.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// A cluster with several API servers serves a new CRD's kind only after 5 s.
pub const NEW_KIND_PATIENCE: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_millis(200);

/// Whether one feed's kind is about to be served.
#[derive(Default)]
pub struct Expectation {
    since: Mutex<Option<Instant>>,
    raised: Notify,
}

impl Expectation {
    pub fn raise(&self) {
        *self.since.lock() = Some(Instant::now());
        self.raised.notify_one();
    }

    /// Returns when it is worth asking for the kind again, which may be never.
    pub async fn is_due(&self) {
        let since = *self.since.lock();
        match since.is_some_and(|since| since.elapsed() < NEW_KIND_PATIENCE) {
            true => tokio::time::sleep(INTERVAL).await,
            false => self.raised.notified().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_kind_is_asked_for_often_only_for_a_while_after_its_crd_was_written() {
        let expectation = Expectation::default();
        let is_soon_due = async || timeout(INTERVAL * 2, expectation.is_due()).await.is_ok();
        assert!(!is_soon_due().await);
        assert!(tokio::join!(is_soon_due(), async { expectation.raise() }).0);
        assert!(is_soon_due().await && is_soon_due().await);
        advance(NEW_KIND_PATIENCE).await;
        assert!(!is_soon_due().await);
    }
}
