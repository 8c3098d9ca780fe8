//! The fate of a copy that its source does not claim. Not knowing never deletes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::time::Instant;

use super::claim::Signals;
use super::controller::Controller;
use super::world::World;
use crate::object::Slot;
use crate::plan::guard::Suspicion;
use crate::plan::observed::MarkedCopy;

/// A copy of this hub's that the source which it names does not claim.
pub struct Stray<'a> {
    pub ledger: u64,
    pub slot: &'a Slot,
    pub copy: &'a MarkedCopy,
    pub released: Option<Release>,
}

/// A source's watch showed that it no longer wants a copy. That is evidence only under the spec of
/// the controller that saw it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Release {
    pub controller: u64,
    pub at: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is wanted, or must be left as it is.
    Keep,
    /// Its source cluster is not being read.
    Unknown,
    /// No Cluster has the ID of its source cluster.
    Unregistered,
    /// It looks unwanted, but the source may have lost the kind's CRD. That is being checked.
    Unconfirmed,
    Unwanted(Grounds),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grounds {
    /// A watch showed it, or the rule was deleted. Otherwise it is inferred, and the guard decides.
    pub seen: bool,
    pub suspicion: Option<Suspicion>,
    /// The source is gone or stopped matching, which a read can check.
    pub source_absent: bool,
}

/// One run's knowledge of its sources, open to workers and to other runs.
pub struct Judge {
    pub signals: Arc<Signals>,
    /// The rule is being deleted, and its copies with it.
    ending: bool,
    bench: RwLock<Option<Bench>>,
}

pub struct Bench {
    pub world: Arc<World>,
    /// By token, every cluster that the rule may read from. One that lacks a feature has no
    /// controller; one that is missing here is withdrawn.
    pub sources: HashMap<Arc<str>, Option<Arc<Controller>>>,
}

impl Judge {
    pub fn new(signals: Arc<Signals>, ending: bool) -> Self {
        Self { signals, ending, bench: RwLock::default() }
    }

    pub fn seat(&self, bench: Option<Bench>) {
        *self.bench.write() = bench;
    }

    /// The controller that reads the cluster with this ID.
    pub fn controller(&self, id: &str) -> Option<Arc<Controller>> {
        let bench = self.bench.read();
        let Bench { world, sources } = bench.as_ref()?;
        sources.get(&world.find(id)?.token)?.clone()
    }

    /// The same by token, which this run knows before it has learnt the ID.
    pub fn controller_at(&self, token: &str) -> Option<Arc<Controller>> {
        self.bench.read().as_ref()?.sources.get(token)?.clone()
    }

    pub fn fate(&self, stray: &Stray<'_>) -> Fate {
        if self.signals.stop.is_cancelled() {
            return Fate::Unknown;
        }
        if self.ending {
            return Fate::Unwanted(Grounds { seen: true, ..Grounds::default() });
        }
        let bench = self.bench.read();
        let Some(Bench { world, sources }) = &*bench else { return Fate::Unknown };
        let owner = &stray.copy.owner;
        let Some(source) = world.find(&owner.cluster) else { return Fate::Unregistered };
        let mut fate = match sources.get(&source.token) {
            Some(Some(controller)) => controller.fate(stray),
            Some(None) => Fate::Unknown,
            None => Fate::Unwanted(Grounds::default()),
        };
        let under_former_id =
            source.identity.id != *owner.cluster || world.hub.identity.id != *owner.hub;
        if let Fate::Unwanted(grounds) = &mut fate
            && under_former_id
            && !grounds.seen
        {
            grounds.suspicion = Some(Suspicion::FormerId);
        }
        fate
    }
}
