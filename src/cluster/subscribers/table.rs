//! The running feeds of one client, and which of them serves a subscriber.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::inbox::{Inbox, Sharing, Subscriber};
use super::query::Query;

/// Each watch costs requests at rest, and one for the whole cluster brings changes that nobody wants.
const MOST_WATCHES: usize = 16;

/// By [`Query::family`].
#[derive(Default)]
pub struct Feeds(pub Mutex<HashMap<Query, Family>>);

/// The feeds that differ only in their namespace.
pub struct Family {
    sharing: watch::Sender<Sharing>,
    by_namespace: HashMap<Option<String>, Feed>,
}

/// It ends when its last subscriber leaves.
pub struct Feed {
    inbox: Arc<Inbox>,
    subscribers: usize,
    _task: AbortOnDropHandle<()>,
}

impl Default for Family {
    fn default() -> Self {
        Self { sharing: watch::Sender::new(Sharing::Apart), by_namespace: HashMap::new() }
    }
}

/// The namespace of a subscriber's present feed.
pub fn home(subscriber: &Subscriber) -> Option<String> {
    subscriber
        .query
        .namespace
        .clone()
        .filter(|_| !subscriber.is_cluster_wide.load(Ordering::Relaxed))
}

impl Family {
    /// `start` starts the task of the feed for a namespace.
    pub fn add(
        &mut self,
        subscriber: Arc<Subscriber>,
        start: impl FnOnce(Option<String>, Arc<Inbox>, watch::Sender<Sharing>) -> AbortOnDropHandle<()>,
    ) {
        let is_one_too_many = self.by_namespace.len() >= MOST_WATCHES
            && !self.by_namespace.contains_key(&subscriber.query.namespace);
        self.sharing.send_if_modified(|sharing| {
            if *sharing == Sharing::Apart && is_one_too_many {
                *sharing = Sharing::Trying;
            }
            // No feed waits for this.
            false
        });
        let shares = matches!(*self.sharing.borrow(), Sharing::Trying | Sharing::Together);
        subscriber.is_cluster_wide.store(shares, Ordering::Relaxed);
        let feed = self.by_namespace.entry(home(&subscriber)).or_insert_with_key(|namespace| {
            let inbox = Arc::new(Inbox::default());
            let task = start(namespace.clone(), inbox.clone(), self.sharing.clone());
            Feed { inbox, subscribers: 0, _task: task }
        });
        feed.subscribers += 1;
        feed.inbox.arrivals.lock().push(subscriber);
        feed.inbox.changed.notify_one();
    }

    /// Counts one subscriber of a feed less, and gives the feed if that was its last.
    pub fn leave(&mut self, namespace: &Option<String>) -> Option<Feed> {
        let feed = self.by_namespace.get_mut(namespace)?;
        feed.subscribers -= 1;
        feed.inbox.changed.notify_one();
        if feed.subscribers == 0 { self.by_namespace.remove(namespace) } else { None }
    }

    pub fn wake(&self, namespace: &Option<String>) {
        self.by_namespace.get(namespace).into_iter().for_each(|it| it.inbox.changed.notify_one());
    }

    pub fn expect_kind(&self) {
        self.by_namespace.values().for_each(|feed| feed.inbox.new_kind.raise());
    }

    pub fn is_empty(&self) -> bool {
        self.by_namespace.is_empty()
    }
}
