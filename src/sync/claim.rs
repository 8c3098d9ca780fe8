//! A claim: this source wants that slot.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::tally::Tally;
use super::world::Party;
use crate::object::{Key, Kind, Slot};
use crate::plan::desired::{Desired, Terms};
use crate::plan::ownership::Claimant;
use crate::plan::rule::{FieldError, Route, Rule};
use crate::plan::source::Source;

/// What every part of one run shares.
pub struct Signals {
    /// Once cancelled, no request of the run starts.
    pub stop: CancellationToken,
    /// Asks for the run's next step.
    pub wake: Arc<Notify>,
    pub tally: Arc<Tally>,
    /// The run has changed a copy.
    pub wrote: AtomicBool,
    /// A feature or a namespace came or went.
    pub reshaped: AtomicBool,
}

/// The way from one cluster to another under one rule.
pub struct Passage {
    /// Tells the claims of one controller from those of its successor.
    pub controller: u64,
    pub signals: Arc<Signals>,
    pub rule: Arc<Rule>,
    pub from: Arc<Party>,
    pub to: Arc<Party>,
    /// The rule makes one copy in each of several namespaces.
    pub fans_out: bool,
}

#[derive(Clone)]
pub struct Claim {
    pub passage: Arc<Passage>,
    pub source: Arc<Source>,
    /// The cluster that templates see as `.Cluster`.
    pub origin: Arc<Party>,
    pub kind: Kind,
    pub adopts: bool,
    /// When the daemon learned of this version of the source.
    pub since: Instant,
}

impl Claim {
    pub fn is_by(&self, controller: u64, source: &Key) -> bool {
        self.passage.controller == controller && self.source.slot.key == *source
    }

    /// Whether both lead to the same copy.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.passage, &other.passage)
            && Arc::ptr_eq(&self.source, &other.source)
            && Arc::ptr_eq(&self.origin, &other.origin)
            && self.adopts == other.adopts
    }

    /// The first claimant gets a free slot.
    pub fn rank(&self) -> (&str, &str, &Key) {
        (&self.passage.rule.name, &self.passage.from.name, &self.source.slot.key)
    }

    pub fn claimant(&self) -> Claimant<'_> {
        Claimant {
            rule: &self.passage.rule.name,
            cluster: &self.passage.from.identity,
            source: &self.source.slot.key,
            adopts: self.adopts,
            frozen: self.source.frozen,
        }
    }

    pub fn desired(
        &self,
        slot: &Slot,
        hub_id: &str,
        adopted: bool,
        status_apart: bool,
    ) -> Result<Desired, FieldError> {
        let Passage { rule, from, to, fans_out, .. } = &*self.passage;
        let cluster_scoped = slot.key.namespace.is_empty();
        let namespace = (*fans_out && !cluster_scoped).then_some(&*slot.key.namespace);
        let route = Route { origin: &self.origin.view, target: &to.view, namespace };
        let terms = Terms {
            hub_id,
            source_id: &from.identity.id,
            to_hub: to.member.is_hub,
            adopted,
            cluster_scoped,
            status_apart,
        };
        Desired::new(rule, &self.source, &route, terms)
    }
}
