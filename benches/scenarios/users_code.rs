//! What a pattern costs, and what one rule's slow template costs another rule.

use std::time::Instant;

use anyhow::Result;
use kubeferry_lab::eventually;
use serde_json::json;

use super::latency::{LIVE, through_daemon};
use crate::Options;
use crate::report::{Figure, percentile};
use crate::stage::{ELSEWHERE, NAMESPACE, Pair, alternate, item_name, rule, source};
use crate::wire::{Line, Stopwatch};

const OBJECTS: usize = 2000;
const PATTERN: &str = r"object.metadata.name.matches('^[\\w.-]{1,63}-tls$')";
/// Near the limit on steps, for each of the namespaces.
const SLOW_NAME: &str = "{{ range until 200 }}{{ range until 1000 }}{{ end }}{{ end }}slow";
const NAMESPACES: usize = 100;
const SAMPLES: usize = 21;

/// The daemon's CPU seconds for a rule that puts this expression to every object.
fn matching(pair: &Pair, expression: &str) -> f64 {
    pair.reset();
    let daemon = pair.daemon();
    let mut rule = rule("matching", ELSEWHERE, "many", &json!({}));
    rule["spec"]["rules"][0]["match"][0]["expression"] = expression.into();
    let before = daemon.usage.cpu();
    pair.hub.client().apply(&rule);
    daemon.wait_in_sync(1);
    daemon.usage.settle();
    daemon.usage.cpu() - before
}

/// The slowest of one rule's changes in milliseconds, and the seconds that another rule on the
/// same feed spent meanwhile.
fn beside_a_slow_template(pair: &Pair) -> (f64, f64) {
    pair.reset();
    let (daemon, hub) = (pair.daemon(), Line::to(pair.hub.client()));
    let mut slow = rule("slow", NAMESPACE, "slow", &json!({}));
    slow["spec"]["to"]["namespaces"] = (0..NAMESPACES).map(|it| format!("absent-{it}")).collect();
    let rename = json!({"type": "replace", "path": "/metadata/name", "value": SLOW_NAME});
    slow["spec"]["rules"][0]["mutations"] = json!({"overrides": [rename]});
    let sources = pair.hub.client().config_maps();
    sources.names().iter().for_each(|name| sources.delete(name));
    pair.hub.client().apply(&slow);
    pair.push(NAMESPACE, LIVE);
    let copies = Stopwatch::on(&pair.target(), LIVE);
    through_daemon(&hub, &copies);

    let start = Instant::now();
    pair.hub.client().apply(&source("slow", "slow", ""));
    let samples: Vec<_> = (0..SAMPLES).map(|_| through_daemon(&hub, &copies)).collect();
    let is_placed = || daemon.metric("kubeferry_copies", &[("rule", "slow")]) == NAMESPACES;
    eventually("the slow rule has named its copies", is_placed);
    (percentile(&samples, 1.0), start.elapsed().as_secs_f64())
}

pub fn run(options: &Options) -> Result<Vec<Figure>> {
    let pair = Pair::start(options)?;
    let names = (1..OBJECTS).map(item_name).chain([item_name(0) + "-tls"]);
    pair.hub.client().within(ELSEWHERE).apply_all(names.map(|name| source(&name, "many", "")));
    let plain = || matching(&pair, "object.metadata.name.endsWith('-tls')");
    let round =
        |it| (alternate(it, || matching(&pair, PATTERN), plain), beside_a_slow_template(&pair));
    let rounds: Vec<_> = (0..options.rounds).map(round).collect();
    let each = |seconds: f64| seconds * 1e3 / OBJECTS as f64;
    Ok(vec![
        Figure::of("A match by pattern: CPU an object", "ms", &rounds, |it| each(it.0.0))
            .at_most(0.1),
        Figure::of("A match by endsWith: CPU an object", "ms", &rounds, |it| each(it.0.1)),
        Figure::of("A slow name template in 100 namespaces takes", "s", &rounds, |it| it.1.1),
        Figure::of("Another rule's slowest change meanwhile", "ms", &rounds, |it| it.1.0)
            .at_most(250.0),
    ])
}
