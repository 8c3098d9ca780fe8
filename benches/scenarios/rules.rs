//! A first sync under 10 rules and under 100, all on one kind and namespace, with 20 objects each.

use anyhow::Result;

use crate::Options;
use crate::report::Figure;
use crate::stage::{ELSEWHERE, NAMESPACE, Pair, alternate, item_name, source};

const MANY: usize = 100;
const FEW: usize = MANY / 10;
const OBJECTS_EACH: usize = 20;

pub fn run(options: &Options) -> Result<Vec<Figure>> {
    let pair = Pair::start(options)?;
    let set = |index| format!("set-{index}");
    for (namespace, rules) in [(NAMESPACE, MANY), (ELSEWHERE, FEW)] {
        let object = |index| source(&item_name(index), &set(index % rules), "");
        pair.hub.client().within(namespace).apply_all((0..rules * OBJECTS_EACH).map(object));
    }
    let without_rules = pair.daemon().usage.memory();
    let sync = |namespace, rules| {
        pair.reset();
        (0..rules).for_each(|index| pair.push(namespace, &set(index)));
        let daemon = pair.daemon();
        daemon.wait_writes(rules * OBJECTS_EACH);
        (daemon.usage.cpu(), daemon.usage.peak_memory() - without_rules)
    };
    let round = |round| alternate(round, || sync(NAMESPACE, MANY), || sync(ELSEWHERE, FEW));
    let rounds: Vec<_> = (0..options.rounds).map(round).collect();
    Ok(vec![
        Figure::of("Ten times the rules: the daemon's CPU", "×", &rounds, |(many, few)| {
            many.0 / few.0
        })
        .at_most(11.0),
        Figure::of("Ten times the rules: memory above idle", "×", &rounds, |(many, few)| {
            many.1 / few.1
        })
        .at_most(10.0),
    ])
}
