//! Peak memory with and without 50 MB that the rule does not match, in its namespace on each side.

use anyhow::Result;
use kubeferry_lab::eventually;

use crate::Options;
use crate::report::Figure;
use crate::stage::{ELSEWHERE, NAMESPACE, Pair, alternate, item_name, sized, source};

const SET: &str = "matched";
const OBJECTS: usize = 500;
const BYTES_EACH: usize = 100_000;

pub fn run(options: &Options) -> Result<Vec<Figure>> {
    let pair = Pair::start(options)?;
    for namespace in [NAMESPACE, ELSEWHERE] {
        pair.hub.client().within(namespace).apply(&source(&item_name(0), SET, ""));
    }
    for side in [pair.hub.client(), pair.target()] {
        let ballast = |index| sized(&format!("ballast-{index}"), "unmatched", "", BYTES_EACH);
        side.apply_all((0..OBJECTS).map(ballast));
    }
    let peak = |namespace| {
        pair.reset();
        let daemon = pair.daemon();
        pair.push(namespace, SET);
        daemon.wait_in_sync(1);
        eventually("both sides are listed", || daemon.metric("kubeferry_rule_ready", &[]) == 1);
        daemon.usage.peak_memory()
    };
    let round = |round| alternate(round, || peak(NAMESPACE), || peak(ELSEWHERE));
    let rounds: Vec<_> = (0..options.rounds).map(round).collect();
    let name = "50 MB unmatched on each side: more peak memory";
    Ok(vec![Figure::of(name, "MB", &rounds, |(with, without)| with - without).at_most(15.0)])
}
