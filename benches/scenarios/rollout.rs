//! The fleet's rule with four stages and no soak, beside the same rule without.

use std::time::Duration;

use anyhow::Result;
use kubeferry_lab::SimulatedSpoke;
use serde_json::{Value, json};

use crate::Options;
use crate::report::{Figure, median, percentile};
use crate::spokes::{Fleet, SET};
use crate::stage::{NAMESPACE, alternate, rule};

const GATHERING: Duration = Duration::from_secs(2);
const CHANGES: usize = 3;

struct Run {
    /// From a change until the last spoke has it.
    seconds: f64,
    memory: f64,
    status_bytes: usize,
}

fn measure(fleet: &Fleet, rollout: Option<Value>) -> Run {
    let mut rule = rule(SET, NAMESPACE, SET, &json!({}));
    if let Some(spec) = rule["spec"].as_object_mut() {
        let kind = spec.remove("groupVersionKind");
        spec.insert("kinds".into(), json!([kind]));
        spec.extend(rollout.map(|rollout| ("rollout".into(), rollout)));
    }
    fleet.hub.delete_rules();
    fleet.spokes.iter().for_each(SimulatedSpoke::erase);
    fleet.hub.client().apply(&rule);
    let daemon = fleet.hub.spawn(&[]);
    fleet.wait_filled(&daemon);
    let settled = || fleet.hub.rules().wait(SET, |rule| rule["status"]["reason"] == "Synced");
    let change = |index| {
        settled();
        percentile(&fleet.change(index, &fleet.spokes), 1.0)
    };
    let seconds = median(&Vec::from_iter((0..CHANGES).map(change)));
    let status_bytes = settled()["status"].to_string().len();
    Run { seconds, status_bytes, memory: daemon.usage.peak_memory() }
}

pub fn run(options: &Options) -> Result<Vec<Figure>> {
    let fleet = Fleet::start(options)?;
    let stage =
        |it| json!({"name": format!("q{it}"), "clusterSelector": {"matchLabels": {"quarter": it}}});
    let rollout = json!({"stages": (["0", "1", "2", "3"].map(stage))});
    let round = |round| {
        alternate(round, || measure(&fleet, Some(rollout.clone())), || measure(&fleet, None))
    };
    let rounds = Vec::from_iter((0..options.rounds).map(round));
    let figure = |name, unit, read: fn(&(Run, Run)) -> f64| Figure::of(name, unit, &rounds, read);
    let figures = [
        figure("four stages, one change reaches all 1,000, after the gathering", "s", |(it, _)| {
            it.seconds - GATHERING.as_secs_f64()
        })
        .at_most(5.0),
        figure("four stages, peak memory over that without", "×", |(it, plain)| {
            it.memory / plain.memory
        })
        .at_most(1.2),
        figure("four stages, the rule's status", "KiB", |(it, _)| it.status_bytes as f64 / 1024.0)
            .at_most(64.0),
    ];
    Ok(figures.into_iter().map(Figure::simulated).collect())
}
