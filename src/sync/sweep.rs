//! Finds a run's copies that are no longer wanted, and deletes those that the guard lets through.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::deleter::Deleter;
use super::engine::Engine;
use super::judge::{Fate, Grounds, Judge, Release, Stray};
use super::ledger::{Case, Ledger};
use super::report::{Hold, MAX_PROBLEMS};
use super::world::{Party, World};
use crate::api::{Counts, Deletions, OnDelete, Problem};
use crate::object::Slot;
use crate::plan::guard::{Candidate, Guard, Review};
use crate::plan::observed::MarkedCopy;
use crate::plan::rule::Rule;

/// An inferred deletion waits at least this long, so that the guard sees its whole set.
const GATHER: Duration = Duration::from_millis(250);
/// How soon to look again while another rule may yet claim a copy.
const SETTLE: Duration = Duration::from_millis(100);
/// A rule that cannot settle, as when its status is refused, delays the others no longer than this.
const MAX_SETTLE: Duration = Duration::from_secs(30);

/// A copy that is no longer wanted.
pub struct Doomed {
    pub target: Arc<Party>,
    pub ledger: Arc<Ledger>,
    pub slot: Slot,
    pub uid: Arc<str>,
    pub copy: MarkedCopy,
    pub grounds: Grounds,
    pub released: Option<Release>,
    pub held: bool,
}

#[derive(Default)]
pub struct Sweep {
    pub doomed: Vec<Doomed>,
    /// Unwanted copies that `resource-sync-disabled` keeps.
    frozen: i64,
    /// Deletions that were refused.
    failed: i64,
    /// Some copy's fate will be known shortly.
    pub unsettled: bool,
    pub problems: Vec<Problem>,
    pub hold: Option<Hold>,
    /// The tokens of source clusters with copies that may yet be deleted.
    pub stray_sources: HashSet<Arc<str>>,
    /// The uids of strays whose source or target cannot be read just now.
    unknown: HashSet<Arc<str>>,
    /// The uids of unwanted strays that another source claims.
    offered: HashSet<Arc<str>>,
}

impl Sweep {
    pub fn count(&self, counts: &mut Counts) {
        let (held, going): (Vec<_>, Vec<_>) = self.doomed.iter().partition(|doomed| doomed.held);
        counts.held += held.len() as i64;
        counts.pending += going.len() as i64 - self.failed;
        counts.failed += self.failed;
        counts.frozen += self.frozen;
    }
}

pub struct Sweeper {
    pub guard: Guard,
    /// What status is known to hold. No inferred deletion starts before it is counted there.
    pub stored: Deletions,
    /// Since when each doomed copy has been unwanted, by uid.
    since: HashMap<Arc<str>, Instant>,
    /// Each claimant is told once that a stray is free; after that it polls.
    offered: HashSet<Arc<str>>,
    deleter: Arc<Deleter>,
}

impl Sweeper {
    pub fn new(
        engine: Arc<Engine>,
        name: Arc<str>,
        rule: Option<Arc<Rule>>,
        judge: Arc<Judge>,
        guard: Guard,
    ) -> Self {
        let deleter = Deleter {
            engine,
            name,
            rule,
            judge,
            running: Mutex::default(),
            setbacks: Mutex::default(),
        };
        Self {
            guard,
            stored: Deletions::default(),
            since: HashMap::new(),
            offered: HashSet::new(),
            deleter: Arc::new(deleter),
        }
    }

    /// Judges every stray, and lets the guard rule on those whose deletion is inferred.
    pub fn survey<'a>(
        &mut self,
        world: &World,
        targets: impl Iterator<Item = (&'a Arc<Party>, &'a Arc<Ledger>)>,
        complete: bool,
        approval: Option<&str>,
    ) -> Sweep {
        let mut sweep = Sweep::default();
        for (target, ledger) in targets {
            for (slot, case) in ledger.strays(&self.deleter.name) {
                self.judge(world, target, ledger, slot, &case, &mut sweep);
            }
        }
        sweep.doomed.sort_by(|a, b| (&a.target.name, &a.slot).cmp(&(&b.target.name, &b.slot)));
        let doomed_uids: HashSet<_> = sweep.doomed.iter().map(|doomed| &doomed.uid).collect();
        self.offered = std::mem::take(&mut sweep.offered);
        // A doomed copy that went out of sight keeps its place in a hold, and its time.
        self.since.retain(|uid, _| sweep.unknown.contains(uid) || doomed_uids.contains(uid));
        let in_limbo = self.since.keys().any(|uid| sweep.unknown.contains(uid));
        if let Some(rule) = &self.deleter.rule {
            let inferred = sweep.doomed.iter().filter(|doomed| !doomed.grounds.seen);
            let pending: Vec<_> = inferred
                .map(|d| Candidate { uid: d.uid.clone(), suspicion: d.grounds.suspicion })
                .collect();
            let (limit, complete) =
                (rule.policy.deletion_limit, complete && !sweep.unsettled && !in_limbo);
            self.guard.review(&Review {
                pending: &pending,
                complete,
                limit,
                approval: approval.filter(|_| !sweep.unsettled),
                now: Timestamp::now(),
            });
            let suspicion = pending.iter().filter_map(|candidate| candidate.suspicion).min();
            sweep.hold = self.guard.held_digest().map(|digest| Hold {
                digest: digest.into(),
                suspicion,
                limit,
            });
        }
        let mut setbacks = self.deleter.setbacks.lock();
        let (now, mut kept) = (Instant::now(), HashMap::new());
        for doomed in &mut sweep.doomed {
            doomed.held = !doomed.grounds.seen && self.guard.holds(&doomed.uid);
            let released =
                doomed.released.filter(|_| doomed.grounds.seen).map(|release| release.at);
            let since = self.since.entry(doomed.uid.clone()).or_insert(released.unwrap_or(now));
            *since = released.map_or(*since, |released| released.max(*since));
            if let Some(setback) = setbacks.remove(&doomed.uid).filter(|_| !doomed.held) {
                sweep.failed += i64::from(setback.problem.is_some());
                sweep.problems.extend(
                    setback.problem.clone().filter(|_| sweep.problems.len() < MAX_PROBLEMS),
                );
                kept.insert(doomed.uid.clone(), setback);
            }
        }
        *setbacks = kept;
        drop(setbacks);
        sweep
    }

    fn judge(
        &self,
        world: &World,
        target: &Arc<Party>,
        ledger: &Arc<Ledger>,
        slot: Slot,
        case: &Case,
        sweep: &mut Sweep,
    ) {
        let Some((observed, copy)) =
            case.observed.as_ref().and_then(|observed| Some((observed, observed.copy()?)))
        else {
            return;
        };
        if !world.hub.identity.owns(&copy.owner) {
            return;
        }
        let orphans =
            |rule: &Arc<Rule>| rule.policy.on_source_delete(&slot.kind) == OnDelete::Orphan;
        let spared =
            copy.adopted || observed.terminating || self.deleter.rule.as_ref().is_some_and(orphans);
        if spared && case.claims.is_empty() {
            return;
        }
        sweep
            .stray_sources
            .extend(world.find(&copy.owner.cluster).map(|source| source.token.clone()));
        let stray = Stray { ledger: ledger.id, slot: &slot, copy, released: case.released };
        match case.resource.as_ref().map_or(Fate::Unknown, |_| self.deleter.judge.fate(&stray)) {
            Fate::Keep | Fate::Unregistered => {}
            Fate::Unknown => drop(sweep.unknown.insert(observed.uid.clone())),
            Fate::Unconfirmed => {
                sweep.unknown.insert(observed.uid.clone());
                let controller = self.deleter.judge.controller(&copy.owner.cluster);
                sweep.unsettled |=
                    controller.is_some_and(|controller| controller.health().is_live());
            }
            // A slot that anyone claims is passed on, never deleted.
            Fate::Unwanted(_) if !case.claims.is_empty() => {
                if !self.offered.contains(&observed.uid) {
                    ledger.reconsider(&slot);
                }
                sweep.offered.insert(observed.uid.clone());
            }
            Fate::Unwanted(_) if observed.frozen => sweep.frozen += 1,
            Fate::Unwanted(grounds) => {
                let (target, ledger, uid, copy) =
                    (target.clone(), ledger.clone(), observed.uid.clone(), copy.clone());
                sweep.doomed.push(Doomed {
                    target,
                    ledger,
                    slot,
                    uid,
                    copy,
                    grounds,
                    released: case.released,
                    held: false,
                });
            }
        }
    }

    /// Starts the deletions that are due, and says when the next one is. While `listing`, more
    /// inferred ones may yet join the set.
    pub fn carry_out(&mut self, sweep: Sweep, listing: bool) -> Option<Instant> {
        let delay =
            self.deleter.rule.as_ref().map_or(Duration::ZERO, |rule| rule.policy.deletion_delay);
        let (now, mut next, mut batches) = (Instant::now(), None, HashMap::<_, Vec<Doomed>>::new());
        let mut settling = HashMap::new();
        let is_due =
            |doomed: &Doomed| !doomed.held && (doomed.grounds.seen || !listing && !sweep.unsettled);
        for doomed in sweep.doomed.into_iter().filter(is_due) {
            let delay = if doomed.grounds.seen { delay } else { delay.max(GATHER) };
            let Some(mut due) =
                self.since.get(&doomed.uid).and_then(|since| since.checked_add(delay))
            else {
                continue;
            };
            due = self
                .deleter
                .setbacks
                .lock()
                .get(&doomed.uid)
                .map_or(due, |setback| due.max(setback.until));
            let batch = (doomed.ledger.id, doomed.copy.owner.cluster.clone());
            let may_be_claimed = || {
                let readers = self.deleter.engine.controllers_of(&batch.1);
                readers.iter().any(|reader| reader.is_settling(batch.0, &doomed.slot.kind))
            };
            if due <= now
                && now - due < MAX_SETTLE
                && *settling
                    .entry((batch.clone(), doomed.slot.kind.clone()))
                    .or_insert_with(may_be_claimed)
            {
                due = now + SETTLE;
            }
            if due > now {
                next = Some(next.map_or(due, |next: Instant| next.min(due)));
            } else if !self.deleter.running.lock().contains(&batch) {
                if !doomed.grounds.seen {
                    self.guard.release(&doomed.uid, Timestamp::now());
                }
                batches.entry(batch).or_default().push(doomed);
            }
        }
        if !self.guard.is_counted_in(&self.stored) {
            batches.values_mut().for_each(|batch| batch.retain(|doomed| doomed.grounds.seen));
            batches.retain(|_, batch| !batch.is_empty());
        }
        for (batch, doomed) in batches {
            self.deleter.running.lock().insert(batch.clone());
            let stop = self.deleter.judge.signals.stop.clone();
            tokio::spawn(
                stop.run_until_cancelled_owned(self.deleter.clone().delete_all(batch, doomed)),
            );
        }
        next
    }
}
