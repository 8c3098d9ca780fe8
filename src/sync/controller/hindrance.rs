//! Why a matched source claims no slot. The daemon has no need to know, so it is worked out on demand.

use std::sync::Arc;

use super::Controller;
use crate::object::{Key, Slot};
use crate::plan::rule::Route;
use crate::plan::source::Move;
use crate::sync::placement::{Placement, Reach};

/// Something other than the match that keeps a source from being copied.
pub struct Hindrance {
    /// The part of the rule that it is about.
    pub path: &'static str,
    /// None if it holds for every target.
    pub target: Option<Arc<str>>,
    pub detail: String,
}

impl Hindrance {
    pub fn everywhere(path: &'static str, detail: &str) -> Self {
        Self { path, target: None, detail: detail.into() }
    }
}

impl Controller {
    pub fn hindrances(&self, key: &Key) -> Vec<Hindrance> {
        let inner = self.inner.lock();
        let Some(source) = inner.held.get(key).and_then(|held| held.source.as_ref()) else {
            return Vec::new();
        };
        if inner.leaves_to_another(source) {
            let detail =
                "it is a copy from another of the rule's source clusters, and is left to that one";
            return vec![Hindrance::everywhere("spec.from", detail)];
        }
        let hub = &inner.surroundings.world.hub.identity;
        let mut hindrances = Vec::new();
        for Placement { target, passage, .. } in inner.placements.values() {
            let (from, to) = (&passage.from, &passage.to);
            let mut add = |path, detail| {
                hindrances.push(Hindrance { path, target: Some(to.name.clone()), detail });
            };
            let namespaces = target.reach.namespaces();
            if namespaces.is_empty() && matches!(target.reach, Reach::Namespaces { .. }) {
                add("spec.to.namespaceSelector", format!("it selects no namespace in {}", to.name));
            }
            let way = Move { rule: &self.rule.name, hub, from: &from.identity, to: &to.identity };
            for namespace in namespaces {
                let route = Route { origin: &from.view, target: &to.view, namespace };
                let place = self.rule.place(key, &source.json, &source.entries, &route);
                let slot = place.ok().map(|(kind, key)| Slot { kind: kind.group_kind, key });
                if let Some(bar) = slot.and_then(|slot| source.bar(&slot, way)) {
                    add("spec.to", format!("no copy goes to {}, because {bar}", to.name));
                }
            }
        }
        hindrances.sort_by(|a, b| a.target.cmp(&b.target));
        hindrances.dedup_by(|a, b| a.detail == b.detail);
        hindrances
    }
}
