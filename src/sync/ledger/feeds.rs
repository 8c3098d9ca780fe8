//! How a ledger takes in what its feeds of copies show.

use std::sync::{Arc, Weak};

use super::{
    Ledger,
    book::{Book, Entry},
};
use crate::cluster::{Event, Resource};
use crate::object::{Kind, Object, Slot};
use crate::plan::observed::Observed;
use crate::sync::health::Health;
use crate::sync::queue::Lane;
use crate::sync::tally::{State, serial};

/// What one feed of copies shows.
pub struct Coverage {
    kind: Kind,
    namespace: Option<String>,
    pub resource: Option<Arc<Resource>>,
    pub health: Health,
    was_listed: bool,
    list_started_at: u64,
}

impl Coverage {
    pub fn covers(&self, slot: &Slot) -> bool {
        let in_namespace =
            |namespace: &String| slot.key.namespace.is_empty() || *namespace == *slot.key.namespace;
        self.kind.group_kind == slot.kind && self.namespace.as_ref().is_none_or(in_namespace)
    }
}

impl Ledger {
    pub fn open_feed(&self, kind: Kind, namespace: Option<String>) -> u64 {
        let (id, health) = (serial(), Health::Listing);
        let coverage = Coverage {
            kind,
            namespace,
            resource: None,
            health,
            was_listed: false,
            list_started_at: 0,
        };
        self.book.lock().feeds.insert(id, coverage);
        id
    }

    pub fn close_feed(&self, feed: u64) {
        let mut book = self.book.lock();
        let Some(closed) = book.feeds.remove(&feed) else { return };
        let unseen = |slot: &&Slot| {
            closed.covers(slot) && !book.feeds.values().any(|other| other.covers(slot))
        };
        for slot in book.entries.keys().filter(unseen).cloned().collect::<Vec<_>>() {
            book.record(&slot, None, None);
        }
        book.entries.shrink_to_fit();
    }

    pub fn health(&self, feed: u64) -> Health {
        self.book
            .lock()
            .feeds
            .get(&feed)
            .map(|coverage| coverage.health.clone())
            .unwrap_or_default()
    }

    /// The kind that a feed lists, once discovery has found it.
    pub fn resource(&self, feed: u64) -> Option<Arc<Resource>> {
        self.book.lock().feeds.get(&feed)?.resource.clone()
    }

    /// Whether some feed shows this kind at another version.
    pub fn sees_other_version(&self, kind: &Kind) -> bool {
        self.book
            .lock()
            .feeds
            .values()
            .any(|feed| feed.kind.group_kind == kind.group_kind && feed.kind != *kind)
    }

    /// Takes in an event of a feed of copies.
    pub fn observe(&self, feed: u64, event: Event<'_>) {
        match event {
            Event::Listed(object) | Event::Changed(object) | Event::Deleted(object) => {
                self.hear(feed, object, event)
            }
            _ => {
                self.book.lock().follow(feed, event);
                self.work.notify_one();
            }
        }
    }

    fn hear(&self, feed: u64, object: &Object, event: Event<'_>) {
        let slot = object.slot();
        let is_news = |book: &Book| {
            let Some(coverage) = book.feeds.get(&feed) else { return false };
            let Some((entry, revision)) = book.entries.get(&slot).zip(object.revision()) else {
                return true;
            };
            match event {
                // A list wins over all that was heard before it began: the server may have been restored.
                Event::Listed(_) => {
                    entry.heard_at <= coverage.list_started_at || revision > entry.revision
                }
                Event::Deleted(_) => {
                    revision > entry.revision || revision == entry.revision && !entry.hidden
                }
                _ => revision > entry.revision,
            }
        };
        // Most events echo our own writes, and are dropped before the body is parsed.
        if !is_news(&self.book.lock()) {
            return;
        }
        let observed = (!matches!(event, Event::Deleted(_))).then(|| Observed::of(object));
        let mut book = self.book.lock();
        if is_news(&book) && book.record(&slot, Some(object), observed) {
            let lane = if matches!(event, Event::Listed(_)) { Lane::Bulk } else { Lane::Live };
            self.push(&mut book, &slot, lane);
        }
    }
}

impl Book {
    fn follow(&mut self, feed: u64, event: Event<'_>) {
        let Some(mut coverage) = self.feeds.remove(&feed) else { return };
        if let Event::ListStarted(resource) = event {
            (coverage.resource, coverage.list_started_at) = (Some(resource.clone()), self.clock);
        }
        if coverage.health.follow(event, &mut coverage.was_listed) {
            if matches!(event, Event::ListDone) || coverage.health.lacks_kind() {
                self.forget_unlisted(&coverage);
            }
            if coverage.health.is_live() {
                self.resume(&coverage);
            }
            self.watchers.values().filter_map(Weak::upgrade).for_each(|wake| wake.notify_one());
        }
        self.feeds.insert(feed, coverage);
    }

    fn forget_unlisted(&mut self, coverage: &Coverage) {
        let is_stale = |entry: &Entry| entry.heard_at <= coverage.list_started_at && !entry.hidden;
        let gone = self.entries.iter().filter(|(slot, entry)| {
            // A cluster that lacks one version of a kind may well serve another.
            let is_gone = if coverage.health.lacks_kind() {
                self.resource(slot).is_none()
            } else {
                is_stale(entry)
            };
            coverage.covers(slot) && is_gone
        });
        for slot in gone.map(|(slot, _)| slot.clone()).collect::<Vec<_>>() {
            if self.record(&slot, None, None) {
                self.queue.push(&slot, Lane::Bulk);
            }
            // A restored server counts from a lower version.
            self.edit(&slot, |entry| entry.revision = 0);
        }
        self.owners.retain(|owner| Arc::strong_count(owner) > 1);
    }

    /// Queues what waited for a feed, and gives what failed another try.
    fn resume(&mut self, coverage: &Coverage) {
        for (slot, entry) in self.entries.iter_mut().filter(|(slot, _)| coverage.covers(slot)) {
            for line in &mut entry.lines {
                match line.ticket.state() {
                    State::InSync | State::Frozen => continue,
                    State::Parked => {
                        line.ticket.set(State::Queued, &line.claim.passage.to.name, slot)
                    }
                    _ => {}
                }
                self.queue.push(slot, Lane::Bulk);
            }
        }
    }
}
