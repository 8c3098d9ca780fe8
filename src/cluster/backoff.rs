//! Waits that grow, with jitter so that clusters which failed together do not retry together.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);

/// Delays that double from 100 ms up to a limit.
pub struct Backoff {
    next: Duration,
    limit: Duration,
}

impl Backoff {
    pub fn up_to(limit: Duration) -> Self {
        Self { next: FIRST, limit }
    }

    pub fn delay(&mut self) -> Duration {
        let delay = self.next.min(self.limit);
        self.next = delay.saturating_mul(2);
        jitter(delay, 0.5)
    }

    pub fn reset(&mut self) {
        self.next = FIRST;
    }
}

/// The duration, less a random part of at most `share` of it.
pub fn jitter(duration: Duration, share: f64) -> Duration {
    duration.saturating_sub(duration.mul_f64(share * fastrand::f64()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_limit_and_differ() {
        let mut backoff = Backoff::up_to(Duration::from_millis(800));
        for most in [100, 200, 400, 800, 800].map(Duration::from_millis) {
            assert!((most / 2..=most).contains(&backoff.delay()));
        }
        assert_ne!([backoff.delay(), backoff.delay()], [backoff.delay(), backoff.delay()]);
        backoff.reset();
        assert!(backoff.delay() <= FIRST);
    }
}
