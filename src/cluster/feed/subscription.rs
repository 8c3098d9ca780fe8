//! Joining and leaving feeds, which start with their first subscriber and end with their last.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio_util::task::AbortOnDropHandle;

use super::follow;
use super::inbox::{Inbox, Subscriber};
use super::observer::Observer;
use super::query::Query;
use super::table::Feed;
use crate::cluster::Client;
use crate::metrics;

/// Ends when dropped, though an event that is already on its way may still arrive.
pub struct Subscription {
    client: Arc<Client>,
    subscriber: Arc<Subscriber>,
}

impl Client {
    /// The observer is never called from within this call.
    pub fn subscribe(self: &Arc<Self>, query: Query, observer: Arc<dyn Observer>) -> Subscription {
        self.mark_used();
        let subscriber = Subscriber::new(query, observer);
        self.add(&mut self.feeds.0.lock(), subscriber.clone());
        Subscription { client: self.clone(), subscriber }
    }

    /// Tells the feeds of an API group that one of its CRDs was just written.
    pub fn expect_kinds(&self, group: &str) {
        let feeds = self.feeds.0.lock();
        let of_group = feeds.iter().filter(|(query, _)| query.kind.group_kind.group() == group);
        of_group.for_each(|(_, feed)| feed.inbox.new_kind.raise());
    }

    fn add(self: &Arc<Self>, feeds: &mut HashMap<Query, Feed>, subscriber: Arc<Subscriber>) {
        let query = subscriber.query.lock().clone();
        let feed = feeds.entry(query).or_insert_with_key(|query| self.start_feed(query.clone()));
        feed.subscribers += 1;
        feed.inbox.arrivals.lock().push(subscriber);
        feed.inbox.changed.notify_one();
    }

    fn start_feed(self: &Arc<Self>, query: Query) -> Feed {
        let (client, inbox) = (self.clone(), Arc::new(Inbox::default()));
        let task = tokio::spawn({
            let inbox = inbox.clone();
            async move {
                let subscribers = follow::run(client.clone(), query.clone(), inbox.clone()).await;
                client.widen(&query, &inbox, subscribers);
            }
        });
        Feed { inbox, subscribers: 0, _task: AbortOnDropHandle::new(task) }
    }

    /// Moves everyone from a feed for one namespace to the cluster-wide one, and ends the former.
    fn widen(self: &Arc<Self>, query: &Query, inbox: &Inbox, mut all: Vec<Arc<Subscriber>>) {
        let mut feeds = self.feeds.0.lock();
        all.append(&mut inbox.arrivals.lock());
        // If all have left, this feed has ended already, and the query may name a newer one.
        for subscriber in all.iter().filter(|it| !it.has_left.load(Ordering::Relaxed)) {
            feeds.remove(query);
            subscriber.query.lock().namespace = None;
            self.add(&mut feeds, subscriber.clone());
        }
    }
}

impl Subscription {
    /// Asks for a new list, which starts after this call.
    pub fn relist(&self) {
        self.subscriber.wants_list.store(true, Ordering::Relaxed);
        if let Some(feed) = self.client.feeds.0.lock().get(&self.subscriber.query.lock()) {
            feed.inbox.changed.notify_one();
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut feeds = self.client.feeds.0.lock();
        self.subscriber.has_left.store(true, Ordering::Relaxed);
        let query = self.subscriber.query.lock().clone();
        let Some(feed) = feeds.get_mut(&query) else { return };
        feed.subscribers -= 1;
        if feed.subscribers > 0 {
            feed.inbox.changed.notify_one();
            return;
        }
        let ended = feeds.remove(&query);
        if feeds.is_empty() {
            metrics::watches_ended(&self.client.name());
        }
        // An observer that goes with the feed may itself own subscriptions.
        drop(feeds);
        drop(ended);
    }
}
