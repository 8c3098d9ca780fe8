//! One target's claims and observed copies. Whatever is written there is decided from this.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

use super::claim::Claim;
use super::engine::Options;
use super::health::Health;
use super::pacing::{Fight, Throttle};
use super::queue::{Lane, Queue};
use super::tally::{State, Ticket, serial};
use crate::cluster::{Event, Link, Resource};
use crate::object::{Key, Kind, Object, Slot};
use crate::plan::observed::{Accepted, Observed, Occupant, Owner};
use crate::plan::trouble::Trouble;
use crate::{metrics, names};

pub struct Ledger {
    pub id: u64,
    pub link: Arc<Link>,
    /// One for each write in flight.
    pub permits: Arc<Semaphore>,
    pub throttle: Throttle,
    /// Namespaces that lately refused a copy, so that one probe serves all that wait for them.
    pub absent_namespaces: Mutex<HashMap<Arc<str>, (Instant, Arc<Trouble>)>>,
    /// There may be work in the queue.
    pub work: Notify,
    name: Arc<str>,
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    entries: HashMap<Slot, Box<Entry>>,
    /// By the rule that their mark names: copies that the source they name does not claim.
    strays: HashMap<Arc<str>, HashSet<Slot>>,
    owners: HashSet<Arc<Owner>>,
    feeds: HashMap<u64, Coverage>,
    /// By rule.
    watchers: HashMap<Arc<str>, Weak<Notify>>,
    queue: Queue<Slot>,
    /// Counts observations, to order them against lists and requests.
    clock: u64,
}

#[derive(Default)]
struct Entry {
    /// In order of rank.
    lines: Vec<Line>,
    observed: Option<Observed>,
    /// The object lacks the owner label, so no feed tells of it.
    hidden: bool,
    /// The newest resourceVersion heard of, a deletion's included.
    revision: u64,
    heard_at: u64,
    /// When a watch showed that the source no longer wants the copy.
    released: Option<Instant>,
    notes: Notes,
}

struct Line {
    claim: Claim,
    ticket: Ticket,
    /// The copy has been right for this claim, so a further write is a repair.
    was_in_sync: bool,
}

/// What one turn of a worker leaves for the next.
#[derive(Clone, Default)]
pub struct Notes {
    pub accepted: Accepted,
    /// The controller for whose claim the copy was last right.
    pub author: Option<u64>,
    pub failures: u32,
    pub fight: Option<Box<Fight>>,
}

/// What one feed of copies shows.
struct Coverage {
    kind: Kind,
    namespace: Option<String>,
    resource: Option<Arc<Resource>>,
    health: Health,
    was_listed: bool,
    list_started_at: u64,
}

impl Coverage {
    fn covers(&self, slot: &Slot) -> bool {
        let in_namespace =
            |namespace: &String| slot.key.namespace.is_empty() || *namespace == *slot.key.namespace;
        self.kind.group_kind == slot.kind && self.namespace.as_ref().is_none_or(in_namespace)
    }
}

/// All that is known of one slot.
pub struct Case {
    /// In order of rank, each with whether its copy has been in sync.
    pub claims: Vec<(Claim, bool)>,
    pub observed: Option<Observed>,
    pub hidden: bool,
    pub released: Option<Instant>,
    pub notes: Notes,
    /// The kind, if a live feed covers the slot. Without one nothing is known.
    pub resource: Option<Arc<Resource>>,
    /// Hand this back with what a request then finds.
    pub asked_at: u64,
}

/// What a turn came to.
#[derive(Default)]
pub struct Outcome {
    pub states: Vec<(Claim, State)>,
    pub notes: Option<Notes>,
    pub again: Option<(Instant, Lane)>,
}

impl Ledger {
    pub fn new(name: Arc<str>, link: Arc<Link>, options: &Options) -> Self {
        Self {
            id: serial(),
            link,
            permits: Arc::new(Semaphore::new(options.workers.clamp(1, Semaphore::MAX_PERMITS))),
            throttle: Throttle::new(options.object_rate, options.object_burst),
            absent_namespaces: Mutex::default(),
            work: Notify::new(),
            name,
            book: Mutex::default(),
        }
    }

    /// Wakes a run when a feed's health or its rule's strays change.
    pub fn watch(&self, rule: &Arc<str>, wake: &Arc<Notify>) {
        let mut book = self.book.lock();
        book.watchers.retain(|_, watcher| watcher.strong_count() > 0);
        book.watchers.insert(rule.clone(), Arc::downgrade(wake));
    }

    pub fn claim(&self, slot: &Slot, claim: Claim, lane: Lane) {
        let mut book = self.book.lock();
        let changed = book.edit(slot, |entry| {
            let (controller, source) = (claim.passage.controller, &claim.source.slot.key);
            match entry.lines.iter_mut().find(|line| line.claim.is_by(controller, source)) {
                Some(line) if line.claim.is_same(&claim) => return false,
                Some(line) => {
                    // A problem stands until the worker knows better, so that status does not flicker.
                    if line.ticket.state().trouble().is_none() {
                        line.ticket.set(State::Queued, &claim.passage.to.name, slot);
                    }
                    (line.claim, line.was_in_sync) = (claim, false);
                }
                None => {
                    let ticket = Ticket::new(
                        &claim.passage.signals.tally,
                        State::Queued,
                        &claim.passage.to.name,
                        slot,
                    );
                    let index =
                        entry.lines.partition_point(|line| line.claim.rank() <= claim.rank());
                    entry.lines.reserve_exact(1);
                    entry.lines.insert(index, Line { claim, ticket, was_in_sync: false });
                }
            }
            true
        });
        if changed {
            self.push(&mut book, slot, lane);
        }
    }

    /// `seen` says that the source's watch showed the reason.
    pub fn withdraw(&self, slot: &Slot, controller: u64, source: &Key, seen: bool) {
        let mut book = self.book.lock();
        let others_want_it = book.edit(slot, |entry| {
            if let Some(index) =
                entry.lines.iter().position(|line| line.claim.is_by(controller, source))
            {
                let claim = entry.lines.remove(index).claim;
                if entry
                    .observed
                    .as_ref()
                    .and_then(Observed::copy)
                    .is_none_or(|copy| claim.claimant().made(copy))
                {
                    entry.released = seen.then(Instant::now);
                }
            }
            !entry.lines.is_empty()
        });
        if others_want_it {
            self.push(&mut book, slot, Lane::Live);
        }
    }

    /// Tells the claims that a stray was in the way of that it is now theirs to take.
    pub fn reconsider(&self, slot: &Slot) {
        let mut book = self.book.lock();
        let is_blocked = |line: &Line| matches!(line.ticket.state(), State::Conflicting(_));
        if book.entries.get(slot).is_some_and(|entry| entry.lines.iter().all(is_blocked)) {
            self.push(&mut book, slot, Lane::Bulk);
        }
    }

    fn push(&self, book: &mut Book, slot: &Slot, lane: Lane) {
        book.queue.push(slot, lane);
        self.work.notify_one();
    }

    /// The next slot to work on, or else when to ask again.
    pub fn next(&self) -> Result<Slot, Option<Instant>> {
        let mut book = self.book.lock();
        let slot = book.queue.pop(Instant::now());
        metrics::queue_depth(&self.name, book.queue.depth());
        slot.ok_or(book.queue.next_timer())
    }

    /// Takes a slot out of turn, unless a worker has it.
    pub fn seize(&self, slot: &Slot) -> bool {
        self.book.lock().queue.seize(slot)
    }

    pub fn case(&self, slot: &Slot) -> Option<Case> {
        self.book.lock().case(slot)
    }

    /// Ends the turn that [`Self::next`] or [`Self::seize`] began.
    pub fn finish(&self, slot: &Slot, outcome: Outcome) {
        let mut book = self.book.lock();
        book.queue.finish(slot);
        let is_live = book.resource(slot).is_some();
        let mut came_alive = false;
        book.edit(slot, |entry| {
            for (claim, state) in outcome.states {
                came_alive |= is_live && state == State::Parked;
                let line = entry.lines.iter_mut().find(|line| line.claim.is_same(&claim));
                if let Some(line) = line.filter(|_| !came_alive) {
                    line.was_in_sync |= state == State::InSync;
                    if let Some(trouble) = state.trouble().filter(|_| state != *line.ticket.state()) {
                        let (rule, cluster) = (&*claim.passage.rule.name, &*claim.passage.to.name);
                        tracing::debug!(rule, cluster, object = %slot, cause = trouble.cause, "copy is not in sync");
                    }
                    line.ticket.set(state, &claim.passage.to.name, slot);
                }
            }
            if let Some(notes) = outcome.notes {
                entry.notes = notes;
            }
        });
        if came_alive {
            book.queue.push(slot, Lane::Bulk);
        } else if let Some((when, lane)) = outcome.again {
            book.queue.push_at(slot, when, lane);
        }
        self.work.notify_one();
    }

    /// Takes in a server's answer about a slot, unless a feed has told of something newer.
    pub fn learn(&self, slot: &Slot, object: Option<&Object>, asked_at: u64) -> Option<Observed> {
        let known = self.book.lock().entries.get(slot).and_then(|entry| entry.observed.clone());
        let is_known = |known: &Observed| {
            object.is_some_and(|object| *known.resource_version == object.resource_version)
        };
        let observed = known.filter(is_known).or_else(|| object.map(Observed::of));
        let mut book = self.book.lock();
        let newer_than = |entry: &Entry| {
            object.is_some_and(|new| new.revision().is_none_or(|new| new > entry.revision))
        };
        if book
            .entries
            .get(slot)
            .is_none_or(|entry| entry.heard_at <= asked_at || newer_than(entry))
        {
            book.record(slot, object, observed.clone());
        }
        observed
    }

    /// This rule's copies that the source they name does not claim.
    pub fn strays(&self, rule: &str) -> Vec<(Slot, Case)> {
        let book = self.book.lock();
        let slots = book.strays.get(rule).into_iter().flatten();
        slots.filter_map(|slot| Some((slot.clone(), book.case(slot)?))).collect()
    }

    /// Whether a feed shows a stray of this rule that `counts` accepts.
    pub fn has_stray(&self, rule: &str, feed: u64, counts: impl Fn(&Owner) -> bool) -> bool {
        let book = self.book.lock();
        let shown =
            |slot: &&Slot| book.feeds.get(&feed).is_some_and(|coverage| coverage.covers(slot));
        let copy = |slot| book.entries.get(slot)?.observed.as_ref()?.copy();
        book.strays
            .get(rule)
            .into_iter()
            .flatten()
            .filter(shown)
            .filter_map(copy)
            .any(|copy| counts(&copy.owner))
    }

    /// The slots that a rule claims, where `only` accepts the slot and the source.
    pub fn claimed_by(&self, rule: &str, only: impl Fn(&Slot, &Slot) -> bool) -> Vec<Slot> {
        let book = self.book.lock();
        let fits = |slot, claim: &Claim| {
            *claim.passage.rule.name == *rule && only(slot, &claim.source.slot)
        };
        book.entries
            .iter()
            .filter(|(slot, entry)| entry.lines.iter().any(|line| fits(slot, &line.claim)))
            .map(|(slot, _)| slot.clone())
            .collect()
    }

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

    /// Takes in an event of a feed of copies.
    pub fn observe(&self, feed: u64, event: Event<'_>) {
        match event {
            Event::Listed(object) | Event::Changed(object) | Event::Deleted(object) => {
                self.hear(feed, object, event)
            }
            _ => self.book.lock().follow(feed, event),
        }
        self.work.notify_one();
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
            book.queue.push(
                &slot,
                if matches!(event, Event::Listed(_)) { Lane::Bulk } else { Lane::Live },
            );
        }
    }
}

impl Entry {
    fn stray_of(&self) -> Option<Arc<str>> {
        let copy = self.observed.as_ref()?.copy()?;
        (!self.is_claimed_by_owner()).then(|| copy.owner.rule.clone())
    }

    fn is_claimed_by_owner(&self) -> bool {
        let copy = self.observed.as_ref().and_then(Observed::copy);
        copy.is_some_and(|copy| self.lines.iter().any(|line| line.claim.claimant().made(copy)))
    }
}

impl Book {
    /// The one way to change an entry: it keeps the index of strays right, and drops what is idle.
    fn edit<T>(&mut self, slot: &Slot, change: impl FnOnce(&mut Entry) -> T) -> T {
        let entry = self.entries.entry(slot.clone()).or_default();
        let before = entry.stray_of();
        let result = change(entry);
        let after = entry.stray_of();
        if entry.is_claimed_by_owner() {
            entry.released = None;
        }
        if entry.lines.is_empty() && after.is_none() && !self.queue.is_active(slot) {
            self.entries.remove(slot);
        }
        if let Some(rule) = before.as_ref().filter(|_| before != after)
            && self.strays.get_mut(rule).is_some_and(|slots| slots.remove(slot) && slots.is_empty())
        {
            self.strays.remove(rule);
        }
        if let Some(rule) = after.as_ref().filter(|_| before != after) {
            self.strays.entry(rule.clone()).or_default().insert(slot.clone());
        }
        let concerned =
            before.iter().chain(&after).filter_map(|rule| self.watchers.get(rule)?.upgrade());
        concerned.for_each(|wake| wake.notify_one());
        result
    }

    /// Stores an observation, and says whether claims on the slot need another look.
    fn record(
        &mut self,
        slot: &Slot,
        object: Option<&Object>,
        mut observed: Option<Observed>,
    ) -> bool {
        if let Some(Observed { occupant: Occupant::Copy(copy), .. }) = &mut observed {
            match self.owners.get(&copy.owner) {
                Some(shared) => copy.owner = shared.clone(),
                None => drop(self.owners.insert(copy.owner.clone())),
            }
            if copy.source == *slot {
                copy.source =
                    self.entries.get_key_value(slot).map_or(slot, |(shared, _)| shared).clone();
            }
        }
        self.clock += 1;
        let now = self.clock;
        self.edit(slot, |entry| {
            let same_plan = match (&entry.observed, &observed) {
                (Some(old), Some(new)) => {
                    if old.copy().map(|copy| &copy.owner.rule)
                        != new.copy().map(|copy| &copy.owner.rule)
                    {
                        entry.released = None;
                    }
                    old.plans_like(new)
                }
                (old, new) => old.is_none() && new.is_none(),
            };
            entry.hidden = observed.is_some()
                && object.is_some_and(|object| !object.labels.contains_key(names::OWNER));
            entry.revision = object.and_then(Object::revision).unwrap_or(entry.revision);
            (entry.observed, entry.heard_at) = (observed, now);
            !same_plan && !entry.lines.is_empty()
        })
    }

    fn resource(&self, slot: &Slot) -> Option<&Arc<Resource>> {
        self.feeds
            .values()
            .find(|feed| feed.health.is_live() && feed.covers(slot))?
            .resource
            .as_ref()
    }

    fn case(&self, slot: &Slot) -> Option<Case> {
        let entry = self.entries.get(slot)?;
        Some(Case {
            claims: entry.lines.iter().map(|line| (line.claim.clone(), line.was_in_sync)).collect(),
            observed: entry.observed.clone(),
            hidden: entry.hidden,
            released: entry.released,
            notes: entry.notes.clone(),
            resource: self.resource(slot).cloned(),
            asked_at: self.clock,
        })
    }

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
            coverage.covers(slot) && (is_stale(entry) || coverage.health.lacks_kind())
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
