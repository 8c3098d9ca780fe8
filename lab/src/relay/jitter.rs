//! Random delays that bring out what a test assumes about the order of events.

use std::sync::LazyLock;
use std::time::Duration;

/// The longest delay that relays add to requests, answers and watch events: `LAB_JITTER`, in
/// milliseconds. Without it they add none.
pub fn jitter() -> Option<Duration> {
    static LONGEST: LazyLock<Option<Duration>> = LazyLock::new(|| {
        let text = std::env::var("LAB_JITTER").ok()?;
        let millis = text.parse().expect("LAB_JITTER is a number of milliseconds, such as 500");
        Some(Duration::from_millis(millis))
    });
    *LONGEST
}

/// Most messages pass at once, so that they overtake the few that do not.
pub(super) async fn dawdle() {
    if let Some(longest) = jitter().filter(|_| fastrand::u8(..4) == 0) {
        tokio::time::sleep(longest.mul_f64(fastrand::f64())).await;
    }
}
