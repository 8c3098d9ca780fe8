//! What the daemon moves, asks and holds, beside what its rules want. Each is measured once.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use kubeferry_lab::{Relay, SimulatedSpoke, config_map, eventually, secret};
use serde_json::{Value, json};

use crate::Options;
use crate::report::Figure;
use crate::spokes::{DELAY, Fleet};
use crate::stage::{ELSEWHERE, NAMESPACE, Pair, Running, item_name, rule, sized, source};

const SET: &str = "wanted";
/// Longer than a watch lasts, and four health intervals.
const REST: Duration = Duration::from_secs(60);

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// To all clusters together, but for `except`.
fn requests_at_rest(daemon: &Running, except: &str) -> f64 {
    let count = |labels| daemon.metric("kubeferry_requests_total", labels);
    let left_out = [("cluster", except)];
    // Until then, what began together is still in step, and what failed has its second try.
    sleep(REST);
    let before = count(&[]) - count(&left_out);
    sleep(REST);
    (count(&[]) - count(&left_out) - before) as f64 / REST.as_secs_f64()
}

/// Rules that read the spoke, through a relay that counts the bytes.
pub fn bytes(options: &Options) -> Result<Vec<Figure>> {
    let pair = Pair::start(options)?;
    let (relay, spoke) = (Relay::start(&pair.spoke), pair.target());
    pair.reach_spoke_with(&relay.kubeconfig(&pair.spoke.user("daemon")));
    let noise = || BASE64_STANDARD.encode(Vec::from_iter((0..56_000).map(|_| fastrand::u8(..))));
    spoke.apply_all((0..1000).map(|it| secret(&format!("release-{it}"), "release", noise())));
    let mut login = secret(SET, "password", "1");
    login["metadata"]["labels"] = json!({"set": SET});
    spoke.apply(&login);
    spoke.within(ELSEWHERE).apply_all((0..450).map(|it| sized(&item_name(it), SET, "", 4400)));

    let megabytes = |kind: &str, matches: Vec<Value>| {
        pair.hub.delete_rules();
        let link = relay.set_link(Duration::ZERO, f64::INFINITY);
        let daemon = pair.daemon();
        for (index, selects) in matches.iter().enumerate() {
            let mut pull = rule(&format!("pull-{index}"), "", "", &json!({}));
            let kinds = json!([{"version": "v1", "kind": kind}]);
            pull["spec"] = json!({"kinds": kinds, "rules": [{"match": [selects]}]});
            pair.hub.client().apply(&pull);
        }
        daemon.wait_in_sync(matches.len());
        daemon.usage.settle();
        link.bytes_down() as f64 / 1e6
    };
    let by_label = json!({"namespaces": [NAMESPACE], "labels": [{"matchLabels": {"set": SET}}]});
    let by_name = |it| json!({"objectKey": {"namespace": ELSEWHERE, "name": item_name(it)}});
    Ok(vec![
        Figure::once(
            "One Secret among 100 MB of Helm releases: received",
            "MB",
            megabytes("Secret", vec![by_label]),
        )
        .at_most(1.0),
        Figure::once(
            "450 rules, each naming one object of 2 MB in all: received",
            "MB",
            megabytes("ConfigMap", (0..450).map(by_name).collect()),
        )
        .at_most(20.0),
    ])
}

pub fn held(options: &Options) -> Result<Vec<Figure>> {
    let pair = Pair::start(options)?;
    pair.hub
        .client()
        .within(ELSEWHERE)
        .apply_all((0..500).map(|it| sized(&item_name(it), SET, "", 100_000)));
    let daemon = pair.daemon();
    let mut memory = Vec::new();
    for count in 1..=5 {
        let mut push = rule(&format!("push-{count}"), ELSEWHERE, SET, &json!({}));
        push["spec"]["to"]["namespaces"] = json!([format!("to-{count}")]);
        pair.target().ensure_namespace(&format!("to-{count}"));
        pair.hub.client().apply(&push);
        daemon.wait_in_sync(500 * count);
        pair.settle();
        memory.push(daemon.usage.memory());
    }
    pair.hub.delete_rules();
    sleep(REST);
    Ok(vec![
        Figure::once("50 MB of sources under one rule: memory", "MB", memory[0]),
        Figure::once("Under five rules: memory over that", "×", memory[4] / memory[0]).at_most(1.5),
        Figure::once("A minute after those rules went: memory", "MB", daemon.usage.memory())
            .at_most(50.0),
    ])
}

pub fn at_rest(options: &Options) -> Result<Vec<Figure>> {
    let pair = Pair::start(options)?;
    let names = Vec::from_iter((0..2000).map(|it| format!("team-{it}")));
    pair.target().apply_all(names.iter().map(|name| namespace(name)));
    pair.hub.client().apply(&source(SET, SET, ""));
    let mut everywhere = rule(SET, NAMESPACE, SET, &json!({}));
    everywhere["spec"]["to"]["namespaces"] = json!(names);
    pair.hub.client().apply(&everywhere);
    let daemon = pair.daemon();
    daemon.wait_in_sync(names.len());
    daemon.usage.settle();
    let memory = daemon.usage.peak_memory();
    drop(daemon);

    everywhere["spec"]["to"]["namespaces"] = (0..1000).map(|it| format!("absent-{it}")).collect();
    everywhere["metadata"]["name"] = json!("absent");
    pair.hub.delete_rules();
    pair.hub.client().apply(&everywhere);
    pair.hub.client().apply_all((0..500).map(|it| source(&item_name(it), "blocked", "")));
    pair.target().apply_all((0..500).map(|it| config_map(&item_name(it), "in the way")));
    pair.push(NAMESPACE, "blocked");
    let daemon = pair.daemon();
    eventually("every conflict is found", || {
        daemon.metric("kubeferry_copies", &[("state", "conflicting")]) == 500
    });
    Ok(vec![
        Figure::once("2,000 names in to.namespaces: peak memory", "MB", memory).at_most(50.0),
        Figure::once(
            "500 conflicts and 1,000 missing namespaces: requests",
            "/s",
            requests_at_rest(&daemon, "local"),
        )
        .at_most(2.0),
    ])
}

pub fn many_rules(options: &Options) -> Result<Vec<Figure>> {
    const RULES: usize = 50;
    const SPOKES: usize = 200;
    let spokes = (0..SPOKES).map(|_| SimulatedSpoke::start(DELAY)).collect();
    let fleet = Fleet::register(options, spokes, 0)?;
    for name in (0..RULES).map(|it| format!("team-{it}")) {
        fleet.hub.client().ensure_namespace(&name).apply(&source(SET, SET, ""));
        fleet.hub.client().apply(&rule(&name, &name, SET, &json!({})));
    }
    let daemon = fleet.hub.spawn(&[]);
    daemon.wait_in_sync(RULES * SPOKES);
    let name = "50 rules in 50 namespaces of 200 spokes: requests at rest";
    Ok(vec![Figure::once(name, "/s", requests_at_rest(&daemon, "")).at_most(40.0).simulated()])
}
