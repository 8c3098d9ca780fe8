//! Writes that may yet give a rule a copy which no feed has shown.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A request that was cancelled or got no answer can still be carried out.
const AFTERMATH: Duration = Duration::from_secs(1);

/// By rule: how many are in flight to one target, and when the last one ended.
#[derive(Default)]
pub struct Underway(Mutex<HashMap<Arc<str>, (usize, Instant)>>);

/// One such write, until it is dropped.
pub struct Flight<'a>(&'a Underway, &'a str);

impl Underway {
    pub fn begin<'a>(&'a self, rule: &'a Arc<str>) -> Flight<'a> {
        self.0.lock().entry(rule.clone()).or_insert_with(|| (0, Instant::now())).0 += 1;
        Flight(self, rule)
    }

    /// Whether an empty list is no proof yet that the rule has no copy here.
    pub fn includes(&self, rule: &str) -> bool {
        let mut by_rule = self.0.lock();
        by_rule.retain(|_, (flying, ended)| *flying > 0 || ended.elapsed() < AFTERMATH);
        by_rule.contains_key(rule)
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        if let Some((flying, ended)) = self.0.0.lock().get_mut(self.1) {
            (*flying, *ended) = (*flying - 1, Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_write_counts_while_it_flies_and_a_little_longer() {
        let (underway, rule) = (Underway::default(), Arc::from("a"));
        let flight = underway.begin(&rule);
        tokio::time::advance(AFTERMATH * 10).await;
        assert!(underway.includes("a") && !underway.includes("b"));
        drop(flight);
        assert!(underway.includes("a"));
        tokio::time::advance(AFTERMATH).await;
        assert!(!underway.includes("a"));
    }
}
