//! The memory of a shard that runs the rules for all, half or a quarter of the simulated fleet.

use anyhow::Result;
use serde_json::json;

use crate::Options;
use crate::report::Figure;
use crate::spokes::{Fleet, OBJECTS, SET, SPOKES};
use crate::stage::{NAMESPACE, Running, rule};

/// Starts a shard with the rules of this many quarters. The others belong to one that is not run.
fn start_shard(fleet: &Fleet, quarters: usize) -> Running {
    for quarter in 0..4 {
        let clusters = json!({"quarter": quarter.to_string()});
        let mut rule = rule(&format!("quarter-{quarter}"), NAMESPACE, SET, &clusters);
        let shard = if quarter < quarters { "measured" } else { "other" };
        rule["metadata"]["labels"] = json!({"kubeferry.io/shard": shard});
        fleet.hub.client().apply(&rule);
    }
    // More at once than by default, or the scenario would mostly wait for handshakes.
    fleet.hub.spawn(&["--shard", "measured", "--cluster-workers", "64"])
}

pub fn run(options: &Options) -> Result<Vec<Figure>> {
    let fleet = Fleet::start(options)?;
    fleet.wait_filled(&start_shard(&fleet, 4));
    let memory = |quarters| {
        let shard = start_shard(&fleet, quarters);
        shard.wait_in_sync(SPOKES * OBJECTS * quarters / 4);
        shard.usage.peak_memory()
    };
    let rounds: Vec<_> = (0..options.rounds).map(|_| [4, 2, 1].map(memory)).collect();
    let figure = |(index, spokes): (usize, &str)| {
        let name = format!("peak memory of a restarted shard with {spokes} of the spokes");
        Figure::of(&name, "MB", &rounds, |round| round[index]).simulated()
    };
    Ok(["all 1,000", "500", "250"].into_iter().enumerate().map(figure).collect())
}
