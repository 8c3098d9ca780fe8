//! Bounds the writes in flight to all targets together, since each holds its object several times
//! over and more of them than the CPU can serve only wait.
//!
//! Each target has one place of its own, so none ever waits for another. Its further writes, up to
//! `--workers`, take places that all targets share.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::cluster::holding;

const SHARED_PLACES: usize = 512;
/// A write that takes longer goes on without its shared place, so hanging targets cannot keep them.
const PATIENCE: Duration = Duration::from_secs(1);

/// The places that all targets share.
pub struct SharedPlaces(Arc<Semaphore>);

impl SharedPlaces {
    /// There are always enough for one target to use all its workers.
    pub fn new(workers: usize) -> Self {
        Self(Arc::new(Semaphore::new(workers.clamp(SHARED_PLACES, Semaphore::MAX_PERMITS))))
    }

    pub fn room_for_a_target(&self) -> Room {
        Room { own: Arc::new(Semaphore::new(1)), shared: self.0.clone() }
    }
}

/// The places open to one target.
pub struct Room {
    own: Arc<Semaphore>,
    shared: Arc<Semaphore>,
}

pub struct Place {
    _permit: Option<OwnedSemaphorePermit>,
    is_shared: bool,
}

impl Room {
    pub async fn place(&self) -> Place {
        let (permit, is_shared) = tokio::select! {
            biased;
            own = self.own.clone().acquire_owned() => (own, false),
            shared = self.shared.clone().acquire_owned() => (shared, true),
        };
        Place { _permit: permit.ok(), is_shared }
    }
}

impl Place {
    pub async fn hold_for<T>(self, work: Pin<&mut impl Future<Output = T>>) -> T {
        if self.is_shared { holding(self, PATIENCE, work).await } else { work.await }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::pin::pin;

    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_target_that_hangs_holds_up_no_first_write_and_others_only_briefly() {
        let (shared, start) = (SharedPlaces::new(8), Instant::now());
        let [hanging, sound] = [(); 2].map(|()| shared.room_for_a_target());
        for _ in 0..=SHARED_PLACES {
            let place = hanging.place().await;
            tokio::spawn(async { place.hold_for(pin!(pending::<()>())).await });
        }
        let _first = sound.place().await;
        assert_eq!(start.elapsed(), Duration::ZERO);
        let _second = sound.place().await;
        assert_eq!(start.elapsed(), PATIENCE);
    }
}
