//! What subscribers hand to a feed's task.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::new_kinds::Expectation;
use super::observer::Observer;
use super::query::Query;

pub struct Subscriber {
    pub observer: Arc<dyn Observer>,
    /// Names its feed. It changes only under the lock of `Feeds`, as does `has_left`.
    pub query: Mutex<Query>,
    pub wants_list: AtomicBool,
    pub has_left: AtomicBool,
}

impl Subscriber {
    pub fn new(query: Query, observer: Arc<dyn Observer>) -> Arc<Self> {
        let (wants_list, has_left) = Default::default();
        Arc::new(Self { observer, query: Mutex::new(query), wants_list, has_left })
    }
}

#[derive(Default)]
pub struct Inbox {
    pub arrivals: Mutex<Vec<Arc<Subscriber>>>,
    /// A subscriber arrived, left or wants a list.
    pub changed: Notify,
    pub new_kind: Expectation,
}
