//! Each scenario starts its own servers, measures in rounds, and gives its figures.

mod first_sync;
mod fleet;
mod handover;
mod idle;
mod latency;
mod rules;
mod shards;
mod unmatched;

use crate::Options;
use crate::report::Figure;

type Scenario = fn(&Options) -> anyhow::Result<Vec<Figure>>;

pub const ALL: [(&str, Scenario); 8] = [
    ("first-sync", first_sync::run),
    ("latency", latency::run),
    ("idle", idle::run),
    ("unmatched", unmatched::run),
    ("rules", rules::run),
    ("handover", handover::run),
    ("fleet", fleet::run),
    ("shards", shards::run),
];
