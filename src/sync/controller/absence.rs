//! Whether a source is really gone. Deleting a CRD looks like deleting each of its objects, a
//! watch can be silent and a list can lie, so absence is checked before a copy pays for it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Controller, Feed, Held, Reading};
use crate::cluster::{ApiError, ErrorKind};
use crate::object::{GroupKind, Key, Slot};
use crate::plan::guard::Suspicion;
use crate::sync::judge::{Fate, Grounds, Stray};
use crate::sync::placement::Reach;

const DISCOVERY_RETRY: Duration = Duration::from_secs(3);
/// How long a target's worker may wait for a source cluster.
const WORKER_PATIENCE: Duration = Duration::from_secs(2);

/// Whether the source still has the kind. Only discovery, read after an absence, tells.
#[derive(Default)]
pub struct KindCheck {
    pub listed: Option<Instant>,
    /// When a read that found the kind whole began.
    confirmed: Option<Instant>,
    pub lost: Option<Instant>,
    running: bool,
    pub error: Option<ApiError>,
}

impl Controller {
    /// Whether this controller has yet to find out if it wants a copy of this kind and source in a
    /// target.
    pub fn is_settling(&self, ledger: u64, kind: &GroupKind, source: &Slot) -> bool {
        let inner = self.inner.lock();
        let Some(target) = inner.surroundings.targets.get(&ledger) else { return false };
        let may_bring_a_claim = |feed: &Feed| {
            let would_show_source =
                self.rule.kind.group_kind == source.kind && feed.covers(&source.key);
            feed.health.is_listing() || would_show_source && !feed.health.is_live()
        };
        self.rule.target_kinds().iter().any(|candidate| candidate.group_kind == *kind)
            && (target.reach == Reach::Settling
                || !inner.from.is_identified()
                || !target.party.is_identified()
                || inner.feeds.iter().any(may_bring_a_claim))
    }

    pub fn fate(self: &Arc<Self>, stray: &Stray<'_>) -> Fate {
        let inner = &mut *self.inner.lock();
        let key = &stray.copy.source.key;
        let is_listed =
            !inner.feeds.is_empty() && inner.feeds.iter().all(|feed| feed.health.is_live());
        let held = inner.held.get(key);
        let untouchable = |held: &Held| {
            held.source.as_ref().is_none_or(|s| s.frozen || inner.leaves_to_another(s))
        };
        if !is_listed || !inner.from.is_identified() {
            return Fate::Unknown;
        }
        if held.is_some_and(untouchable)
            || inner
                .placements
                .get(&stray.ledger)
                .is_some_and(|placement| placement.may_want(key, stray.slot))
        {
            return Fate::Keep;
        }
        let released = stray
            .released
            .filter(|release| release.controller == self.id)
            .map(|release| release.at);
        let same_kind = stray.copy.source.kind == self.rule.kind.group_kind;
        let source_absent =
            held.is_none() && same_kind && inner.feeds.iter().any(|feed| feed.covers(key));
        // Only a group with a dot in its name can be a CRD's.
        if self.rule.kind.group_kind.group().contains('.')
            && inner.kind.confirmed < inner.kind.listed.max(released)
        {
            if !std::mem::replace(&mut inner.kind.running, true) {
                tokio::spawn(
                    self.signals.stop.clone().run_until_cancelled_owned(self.clone().check_kind()),
                );
            }
            return Fate::Unconfirmed;
        }
        let seen = released > inner.kind.lost;
        let suspicion = (!seen && inner.kind.lost.is_some()).then_some(Suspicion::KindCameBack);
        Fate::Unwanted(Grounds { seen, suspicion, source_absent })
    }

    async fn check_kind(self: Arc<Self>) {
        loop {
            let began = Instant::now();
            let error = match self.link.resource_afresh(&self.rule.kind).await {
                Ok(resource) if resource.can_create => None,
                Ok(_) => Some(ApiError::new(
                    ErrorKind::KindMissing,
                    format!("the CRD of {} is being deleted", self.rule.kind),
                )),
                Err(error) => Some(error),
            };
            let is_over = {
                let inner = &mut *self.inner.lock();
                match &error {
                    None => inner.kind.confirmed = Some(began),
                    Some(error) if error.kind == ErrorKind::KindMissing => {
                        inner.kind.lost = Some(Instant::now())
                    }
                    Some(_) => {}
                }
                (inner.kind.running, inner.kind.error) = (error.is_some(), error);
                !inner.kind.running || inner.feeds.is_empty()
            };
            self.signals.wake.notify_one();
            if is_over {
                return;
            }
            tokio::time::sleep(DISCOVERY_RETRY).await;
        }
    }

    /// Whether the cluster lost the kind's CRD since [`Self::set_kind_lost`] last said no.
    pub fn kind_lost(&self) -> bool {
        self.inner.lock().kind.lost.is_some()
    }

    pub fn set_kind_lost(&self, lost: bool) {
        self.inner.lock().kind.lost = lost.then(Instant::now);
    }

    /// Reads a source that the feed shows as gone, since a watch can be silent and a list can lie.
    pub async fn confirm_absent(&self, key: &Key) -> Result<bool, ApiError> {
        let resource = self.inner.lock().resource.clone();
        let Some(resource) = resource else { return Ok(false) };
        let object = self.link.get(&resource, key).await?;
        let is_absent =
            object.is_none_or(|object| matches!(self.read(&object), Reading::Unmatched));
        if !is_absent {
            self.relist();
        }
        Ok(is_absent)
    }

    /// Whether an absent source has had its time to return, and has not.
    pub async fn is_gone_for_good(&self, stray: &Stray<'_>) -> bool {
        let read =
            tokio::time::timeout(WORKER_PATIENCE, self.confirm_absent(&stray.copy.source.key));
        stray.released.is_none_or(|release| release.at.elapsed() >= self.rule.policy.deletion_delay)
            && read.await == Ok(Ok(true))
    }
}
