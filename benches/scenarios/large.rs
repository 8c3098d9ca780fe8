//! Large objects: one that changes in 1,000 simulated spokes, and a plan for 500.

use anyhow::Result;
use serde_json::json;

use crate::Options;
use crate::report::Figure;
use crate::spokes::{Fleet, SPOKES};
use crate::stage::{NAMESPACE, Pair, item_name, rule, sized};
use crate::usage::Usage;

const SET: &str = "large";
const PLANNED: (usize, usize) = (500, 500_000);

/// Measured once for each size, since the spokes keep every version.
pub fn to_a_fleet(options: &Options) -> Result<Vec<Figure>> {
    let fleet = Fleet::start(options)?;
    fleet.hub.client().apply(&rule(SET, NAMESPACE, SET, &json!({})));
    let figure = |kilobytes: usize| {
        fleet.spokes.iter().for_each(|spoke| spoke.erase());
        fleet.hub.client().apply(&sized(SET, SET, "", 1));
        let daemon = fleet.hub.spawn(&[]);
        daemon.wait_in_sync(SPOKES);
        fleet.hub.client().apply(&sized(SET, SET, "", kilobytes * 1000));
        daemon.wait_writes(2 * SPOKES);
        daemon.usage.settle();
        let name = format!("one change of {kilobytes} kB to 1,000 spokes, peak memory");
        Figure::of(&name, "MB", &[daemon.usage.peak_memory()], |it| *it).at_most(256.0).simulated()
    };
    Ok([220, 900].map(figure).into())
}

/// Measured once.
pub fn plan(options: &Options) -> Result<Vec<Figure>> {
    let (pair, (count, size)) = (Pair::start(options)?, PLANNED);
    pair.hub.client().apply_all((0..count).map(|index| sized(&item_name(index), SET, "", size)));
    let daemon = pair.daemon();
    pair.push(NAMESPACE, SET);
    daemon.wait_writes(count);
    let of_daemon = daemon.usage.peak_memory();
    drop(daemon);

    let mut labelling = rule(SET, NAMESPACE, SET, &json!({}));
    labelling["spec"]["rules"][0]["mutations"] = json!({"labels": {"add": {"planned": "yes"}}});
    pair.hub.client().apply(&labelling);
    let plan = pair.hub.command(&["plan"]);
    let of_plan = Usage(plan.id()).peak_memory_at_exit();
    assert!(plan.wait().exits(1).stdout.contains(&format!("{count} to update")));
    Ok(vec![
        Figure::once("500 objects of 500 kB: the daemon's peak memory", "MB", of_daemon),
        Figure::once("A plan for them: peak memory over the daemon's", "×", of_plan / of_daemon)
            .at_most(1.2),
    ])
}
