//! Where a rule may have copies. Status keeps it, so that copies are found after the rule is edited.

use std::collections::BTreeSet;

use super::digest::Digest;
use crate::api::Place;
use crate::object::Kind;

const HUB: &str = "@hub";
pub const EVERY_CLUSTER: &str = "*";
const MAX_PLAIN_NAME: usize = 16;
/// Keeps the stored form under 30 KiB. Past it a place is stored as being in every cluster, which
/// costs a list in each at the next start.
const MAX_STORED_CLUSTERS: usize = 1500;

/// How status names a cluster in little room.
pub fn token(name: &str, is_hub: bool) -> String {
    match name.len() {
        _ if is_hub => HUB.into(),
        ..=MAX_PLAIN_NAME => name.into(),
        _ => format!("#{}", Digest::of(&name).short()),
    }
}

/// A kind in some namespaces, or with none in all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Area {
    pub kind: Kind,
    pub namespaces: Vec<String>,
}

impl Area {
    /// The namespace of each feed that covers it.
    pub fn feeds(&self) -> impl Iterator<Item = Option<&str>> {
        self.namespaces
            .iter()
            .map(|namespace| Some(namespace.as_str()))
            .chain(self.namespaces.is_empty().then_some(None))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint(Vec<(Area, BTreeSet<String>)>);

impl Footprint {
    pub fn restore(places: &[Place]) -> Self {
        let restore = |place: &Place| {
            let kind = Kind::from_api_version(&place.api_version, &place.kind);
            (
                Area { kind, namespaces: place.namespaces.clone() },
                place.clusters.iter().cloned().collect(),
            )
        };
        Self(places.iter().map(restore).collect())
    }

    pub fn store(&self) -> Vec<Place> {
        let mut room = MAX_STORED_CLUSTERS;
        let store = |(area, clusters): &(Area, BTreeSet<String>)| Place {
            api_version: area.kind.api_version(),
            kind: area.kind.group_kind.name().into(),
            namespaces: area.namespaces.clone(),
            clusters: match room.checked_sub(clusters.len()) {
                Some(left) => {
                    room = left;
                    clusters.iter().cloned().collect()
                }
                None => vec![EVERY_CLUSTER.into()],
            },
        };
        self.0.iter().map(store).collect()
    }

    /// The areas in one cluster.
    pub fn areas<'a>(&'a self, cluster: &'a str) -> impl Iterator<Item = &'a Area> {
        let here = move |clusters: &BTreeSet<String>| {
            clusters.contains(cluster) || clusters.contains(EVERY_CLUSTER)
        };
        self.0.iter().filter(move |(_, clusters)| here(clusters)).map(|(area, _)| area)
    }

    pub fn add(&mut self, area: &Area, cluster: &str) {
        match self.0.iter_mut().find(|(known, _)| known == area) {
            Some((_, clusters)) if clusters.contains(cluster) => {}
            Some((_, clusters)) => drop(clusters.insert(cluster.into())),
            None => self.0.push((area.clone(), BTreeSet::from([cluster.into()]))),
        }
    }

    /// Keeps those of the registered clusters that `keep` accepts, each by its own name.
    pub fn retain<'a>(
        &mut self,
        registered: impl Iterator<Item = &'a str> + Clone,
        keep: impl Fn(&Area, &str) -> bool,
    ) {
        for (area, clusters) in &mut self.0 {
            if clusters.remove(EVERY_CLUSTER) {
                clusters.extend(registered.clone().map(str::to_owned));
            }
            clusters.retain(|cluster| keep(area, cluster));
        }
        self.0.retain(|(_, clusters)| !clusters.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn area() -> Area {
        Area { kind: Kind::new("apps", "v1", "Deployment"), namespaces: vec!["web".into()] }
    }

    #[test]
    fn the_stored_form_reads_back() {
        let mut footprint = Footprint::default();
        for cluster in [token("east", false), token("any", true), token(&"x".repeat(253), false)] {
            footprint.add(&area(), &cluster);
        }
        let stored = serde_json::json!([{
            "apiVersion": "apps/v1", "kind": "Deployment", "namespaces": ["web"], "clusters": ["#abe15a5b", "@hub", "east"],
        }]);
        assert_eq!(serde_json::to_value(footprint.store()).unwrap(), stored);
        assert_eq!(Footprint::restore(&footprint.store()), footprint);
    }

    #[test]
    fn a_huge_fleet_is_stored_as_every_cluster() {
        let mut footprint = Footprint::default();
        (0..10_000).for_each(|number| footprint.add(&area(), &format!("spoke-{number}")));
        assert_eq!(footprint.store()[0].clusters, ["*"]);
        assert_eq!(
            Footprint::restore(&footprint.store()).areas("spoke-7").collect::<Vec<_>>(),
            [&area()]
        );
    }
}
