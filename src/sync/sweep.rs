//! Finds a run's copies that are no longer wanted, and deletes those that the guard lets through.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::engine::Engine;
use super::health::trouble_of;
use super::judge::{Fate, Grounds, Judge, Stray};
use super::ledger::{Case, Ledger, Outcome};
use super::pacing::backoff;
use super::report::{Hold, MAX_PROBLEMS};
use super::world::{Party, World};
use super::writer;
use crate::api::{Counts, Deletions, OnDelete, Problem};
use crate::cluster::ErrorKind;
use crate::metrics;
use crate::object::Slot;
use crate::plan::guard::{Candidate, Guard, Review};
use crate::plan::observed::MarkedCopy;
use crate::plan::rule::Rule;
use crate::plan::trouble::Trouble;

/// An inferred deletion waits at least this long, so that the guard sees its whole set.
const GATHER: Duration = Duration::from_millis(250);
/// How soon to look again while another rule may yet claim a copy.
const SETTLE: Duration = Duration::from_millis(100);

/// A copy that is no longer wanted.
pub struct Doomed {
    pub target: Arc<Party>,
    pub ledger: Arc<Ledger>,
    pub slot: Slot,
    pub uid: Arc<str>,
    pub copy: MarkedCopy,
    grounds: Grounds,
    released: Option<Instant>,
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
    crew: Arc<Crew>,
}

/// What the tasks that delete share with the sweeper.
struct Crew {
    engine: Arc<Engine>,
    name: Arc<str>,
    /// None when the rule is being deleted with its copies.
    rule: Option<Arc<Rule>>,
    judge: Arc<Judge>,
    /// One task runs for each target and source cluster, so that a slow one delays no other.
    running: Mutex<HashSet<(u64, Box<str>)>>,
    /// By uid.
    setbacks: Mutex<HashMap<Arc<str>, Setback>>,
}

struct Setback {
    failures: u32,
    until: Instant,
    problem: Option<Problem>,
}

impl Sweeper {
    pub fn new(
        engine: Arc<Engine>,
        name: Arc<str>,
        rule: Option<Arc<Rule>>,
        judge: Arc<Judge>,
        guard: Guard,
    ) -> Self {
        let crew = Crew {
            engine,
            name,
            rule,
            judge,
            running: Mutex::default(),
            setbacks: Mutex::default(),
        };
        Self { guard, stored: Deletions::default(), since: HashMap::new(), crew: Arc::new(crew) }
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
            for (slot, case) in ledger.strays(&self.crew.name) {
                self.judge(world, target, ledger, slot, &case, &mut sweep);
            }
        }
        sweep.doomed.sort_by(|a, b| (&a.target.name, &a.slot).cmp(&(&b.target.name, &b.slot)));
        if let Some(rule) = &self.crew.rule {
            let inferred = sweep.doomed.iter().filter(|doomed| !doomed.grounds.seen);
            let pending: Vec<_> = inferred
                .map(|d| Candidate { uid: d.uid.clone(), suspicion: d.grounds.suspicion })
                .collect();
            let (limit, complete) = (rule.policy.deletion_limit, complete && !sweep.unsettled);
            self.guard.review(&Review {
                pending: &pending,
                complete,
                limit,
                approval,
                now: Timestamp::now(),
            });
            let suspicion = pending.iter().filter_map(|candidate| candidate.suspicion).min();
            sweep.hold = self.guard.held_digest().map(|digest| Hold {
                digest: digest.into(),
                suspicion,
                limit,
            });
        }
        let mut setbacks = self.crew.setbacks.lock();
        let (now, mut since, mut kept) = (Instant::now(), HashMap::new(), HashMap::new());
        for doomed in &mut sweep.doomed {
            doomed.held = !doomed.grounds.seen && self.guard.holds(&doomed.uid);
            let first_seen =
                self.since.get(&doomed.uid).copied().or(doomed.released).unwrap_or(now);
            since.insert(
                doomed.uid.clone(),
                doomed.released.map_or(first_seen, |released| released.max(first_seen)),
            );
            if let Some(setback) = setbacks.remove(&doomed.uid).filter(|_| !doomed.held) {
                sweep.failed += i64::from(setback.problem.is_some());
                sweep.problems.extend(
                    setback.problem.clone().filter(|_| sweep.problems.len() < MAX_PROBLEMS),
                );
                kept.insert(doomed.uid.clone(), setback);
            }
        }
        (self.since, *setbacks) = (since, kept);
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
        if !world.hub.identity.owns(&copy.owner) || case.resource.is_none() {
            return;
        }
        let orphans =
            |rule: &Arc<Rule>| rule.policy.on_source_delete(&slot.kind) == OnDelete::Orphan;
        let spared =
            copy.adopted || observed.terminating || self.crew.rule.as_ref().is_some_and(orphans);
        if spared && case.claims.is_empty() {
            return;
        }
        sweep
            .stray_sources
            .extend(world.find(&copy.owner.cluster).map(|source| source.token.clone()));
        match self.crew.judge.fate(&Stray {
            ledger: ledger.id,
            slot: &slot,
            copy,
            released: case.released,
        }) {
            Fate::Keep | Fate::Unregistered => {}
            Fate::Unconfirmed => {
                let controller = self.crew.judge.controller(&copy.owner.cluster);
                sweep.unsettled |=
                    controller.is_some_and(|controller| controller.health().is_live());
            }
            // A slot that anyone claims is passed on, never deleted.
            Fate::Unwanted(_) if !case.claims.is_empty() => ledger.reconsider(&slot),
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
            self.crew.rule.as_ref().map_or(Duration::ZERO, |rule| rule.policy.deletion_delay);
        let (now, mut next, mut batches) = (Instant::now(), None, HashMap::<_, Vec<Doomed>>::new());
        let judges = if sweep.doomed.is_empty() { Vec::new() } else { self.crew.engine.judges() };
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
                .crew
                .setbacks
                .lock()
                .get(&doomed.uid)
                .map_or(due, |setback| due.max(setback.until));
            let batch = (doomed.ledger.id, doomed.copy.owner.cluster.clone());
            let may_be_claimed = || {
                let mut others = judges.iter().filter_map(|judge| judge.controller(&batch.1));
                others.any(|controller| controller.is_settling(batch.0, &doomed.slot.kind))
            };
            if due <= now
                && *settling
                    .entry((batch.clone(), doomed.slot.kind.clone()))
                    .or_insert_with(may_be_claimed)
            {
                due = now + SETTLE;
            }
            if due > now {
                next = Some(next.map_or(due, |next: Instant| next.min(due)));
            } else if !self.crew.running.lock().contains(&batch) {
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
            self.crew.running.lock().insert(batch.clone());
            let stop = self.crew.judge.signals.stop.clone();
            tokio::spawn(
                stop.run_until_cancelled_owned(self.crew.clone().delete_all(batch, doomed)),
            );
        }
        next
    }
}

impl Crew {
    async fn delete_all(self: Arc<Self>, batch: (u64, Box<str>), doomed: Vec<Doomed>) {
        let crew = &*self;
        let delete = |doomed: Doomed| async move {
            if let Err(problem) = crew.delete(&doomed).await {
                let mut setbacks = crew.setbacks.lock();
                let failures = setbacks
                    .get(&doomed.uid)
                    .map_or(0, |setback| setback.failures.saturating_add(1));
                setbacks.insert(
                    doomed.uid,
                    Setback { failures, until: Instant::now() + backoff(failures), problem },
                );
            }
        };
        stream::iter(doomed).for_each_concurrent(self.engine.options.workers, delete).await;
        self.running.lock().remove(&batch);
        self.judge.signals.wake.notify_one();
    }

    /// Fails without a problem when things changed and the next sweep must judge again.
    async fn delete(&self, doomed: &Doomed) -> Result<(), Option<Problem>> {
        let Doomed { ledger, slot, copy, .. } = doomed;
        let problem = |cluster: &str, error| {
            let Trouble { reason, cause, remedy } = trouble_of(&error);
            Some(
                Trouble::new(reason, format!("cannot delete the copy: {cause}"), remedy)
                    .at(cluster, &slot.to_string()),
            )
        };
        self.still_doomed(doomed).ok_or(None)?;
        if doomed.grounds.source_absent {
            let controller = self.judge.controller(&copy.owner.cluster).ok_or(None)?;
            let source = self
                .engine
                .world()
                .find(&copy.owner.cluster)
                .map(|party| party.name.clone())
                .ok_or(None)?;
            if !controller
                .confirm_absent(&copy.source.key)
                .await
                .map_err(|error| problem(&source, error))?
            {
                controller.relist();
                return Err(None);
            }
        }
        let _permit = ledger.permits.acquire().await.map_err(|_| None)?;
        let _turn = Turn::take(ledger, slot).ok_or(None)?;
        let case = self.still_doomed(doomed).ok_or(None)?;
        match writer::delete(ledger, slot, &case).await {
            Ok(()) => {
                tracing::info!(rule = &*self.name, cluster = &*doomed.target.name, object = %slot, "deleted a copy");
                metrics::write(&self.name, "delete");
                self.judge.signals.wrote.store(true, Ordering::Relaxed);
                Ok(())
            }
            Err(error) if error.kind == ErrorKind::Conflict => Err(None),
            Err(error) => Err(problem(&doomed.target.name, error)),
        }
    }

    /// The slot as it is now, if it holds the same copy and that is unwanted on the same grounds.
    fn still_doomed(&self, doomed: &Doomed) -> Option<Case> {
        let case = doomed.ledger.case(&doomed.slot)?;
        let (observed, copy) =
            case.observed.as_ref().and_then(|observed| Some((observed, observed.copy()?)))?;
        let stray =
            Stray { ledger: doomed.ledger.id, slot: &doomed.slot, copy, released: case.released };
        let unchanged =
            (&observed.uid, copy, case.released) == (&doomed.uid, &doomed.copy, doomed.released);
        let unwanted =
            case.claims.is_empty() && self.judge.fate(&stray) == Fate::Unwanted(doomed.grounds);
        (unchanged && unwanted && !observed.frozen).then_some(case)
    }
}

/// Keeps workers off a slot, also when the deletion is cancelled halfway.
struct Turn<'a>(&'a Ledger, &'a Slot);

impl<'a> Turn<'a> {
    fn take(ledger: &'a Ledger, slot: &'a Slot) -> Option<Self> {
        ledger.seize(slot).then(|| Self(ledger, slot))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.finish(self.1, Outcome::default());
    }
}
