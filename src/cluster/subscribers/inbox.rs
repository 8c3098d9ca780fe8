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
    pub query: Query,
    /// Its feed is the one for all namespaces. This changes only under the lock of `Feeds`, as does
    /// `has_left`.
    pub is_cluster_wide: AtomicBool,
    pub wants_list: AtomicBool,
    pub has_left: AtomicBool,
}

impl Subscriber {
    pub fn new(query: Query, observer: Arc<dyn Observer>) -> Arc<Self> {
        let (is_cluster_wide, wants_list, has_left) = Default::default();
        Arc::new(Self { observer, query, is_cluster_wide, wants_list, has_left })
    }
}

#[derive(Default)]
pub struct Inbox {
    pub arrivals: Mutex<Vec<Arc<Subscriber>>>,
    /// A subscriber arrived, left or wants a list.
    pub changed: Notify,
    pub new_kind: Expectation,
}

/// Whether the feeds of one family, which differ only in their namespace, have become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Each namespace has its own.
    Apart,
    /// There are many. New subscribers join the cluster-wide feed, and the rest once it has a watch.
    Trying,
    Together,
    /// The account may not list or watch the whole cluster.
    Refused,
}
