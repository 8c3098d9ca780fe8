//! A ledger's entries, and the index of its strays.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use tokio::sync::Notify;

use super::{Case, Notes, feeds::Coverage};
use crate::cluster::Resource;
use crate::names;
use crate::object::{Object, Slot};
use crate::plan::observed::{Observed, Occupant, Owner};
use crate::sync::claim::Claim;
use crate::sync::judge::Release;
use crate::sync::queue::Queue;
use crate::sync::tally::Ticket;

#[derive(Default)]
pub struct Book {
    pub entries: HashMap<Slot, Box<Entry>>,
    /// By the rule that their mark names: copies that the source they name does not claim.
    pub strays: HashMap<Arc<str>, HashSet<Slot>>,
    pub owners: HashSet<Arc<Owner>>,
    pub feeds: HashMap<u64, Coverage>,
    /// By rule.
    pub watchers: HashMap<Arc<str>, Weak<Notify>>,
    pub queue: Queue<Slot>,
    /// Counts observations, to order them against lists and requests.
    pub clock: u64,
}

#[derive(Default)]
pub struct Entry {
    /// In order of rank.
    pub lines: Vec<Line>,
    pub observed: Option<Observed>,
    /// The object lacks the owner label, so no feed tells of it.
    pub hidden: bool,
    /// The newest resourceVersion heard of, a deletion's included.
    pub revision: u64,
    pub heard_at: u64,
    /// When a watch showed that the source no longer wants the copy.
    pub released: Option<Release>,
    pub notes: Notes,
}

pub struct Line {
    pub claim: Claim,
    pub ticket: Ticket,
    /// The copy has been right for this claim, so a further write is a repair.
    pub was_in_sync: bool,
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
    pub fn edit<T>(&mut self, slot: &Slot, change: impl FnOnce(&mut Entry) -> T) -> T {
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
    pub fn record(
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

    pub fn resource(&self, slot: &Slot) -> Option<&Arc<Resource>> {
        self.feeds
            .values()
            .find(|feed| feed.health.is_live() && feed.covers(slot))?
            .resource
            .as_ref()
    }

    pub fn case(&self, slot: &Slot) -> Option<Case> {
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
}
