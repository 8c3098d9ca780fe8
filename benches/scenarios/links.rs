//! A spoke that is far away, one behind a narrow link, and one that limits the daemon's account.

use std::time::{Duration, Instant};

use anyhow::Result;
use kubeferry_lab::{Client, Relay, config_map, eventually};
use serde_json::{Value, json};

use crate::Options;
use crate::report::Figure;
use crate::stage::{NAMESPACE, Pair, Running, alternate, item_name, sized, source};
use crate::usage::Served;
use crate::wire::BareWriter;

const SET: &str = "bulk";
const COPIES: usize = 2000;
const ROUND_TRIP: Duration = Duration::from_millis(150);
/// The daemon's default for `--workers`.
const WORKERS: usize = 64;
const LARGE: (usize, usize) = (16, 750_000);
const BITS_PER_SECOND: f64 = 1e6;

fn add_sources(pair: &Pair) {
    pair.hub.client().apply_all((0..COPIES).map(|index| source(&item_name(index), SET, "")));
}

/// Has the daemon reach the spoke through a relay, and gives a client that does the same.
fn relayed(pair: &Pair) -> (Relay, Client) {
    let (relay, user) = (Relay::start(&pair.spoke), pair.spoke.user("daemon"));
    pair.reach_spoke_with(&relay.kubeconfig(&user));
    let client = relay.client(&user).within(NAMESPACE);
    (relay, client)
}

/// The copies a second of a first sync, during which `meanwhile` causes this many other writes.
fn sync<T>(
    pair: &Pair,
    flags: &[&str],
    others: usize,
    meanwhile: impl Fn(&Running) -> T,
) -> (f64, T) {
    let (daemon, start) = (pair.daemon_with(flags), Instant::now());
    pair.push(NAMESPACE, SET);
    let result = meanwhile(&daemon);
    daemon.wait_writes(COPIES + others);
    (COPIES as f64 / start.elapsed().as_secs_f64(), result)
}

/// Syncs once, to show the bare writer what to send.
fn bare_writer(pair: &Pair, target: Client, at_once: usize) -> impl Fn() -> f64 {
    sync(pair, &["--cluster-qps", "0"], 0, |_| ());
    let writer = BareWriter::like(target, &item_name(0));
    move || {
        pair.reset();
        COPIES as f64 / writer.write((0..COPIES).map(item_name), at_once)
    }
}

pub fn distant(options: &Options) -> Result<Vec<Figure>> {
    let pair = Pair::start(options)?;
    add_sources(&pair);
    let (relay, target) = relayed(&pair);
    relay.set_link(ROUND_TRIP, f64::INFINITY);
    let bare = bare_writer(&pair, target, WORKERS);
    let (late, blocked) = (item_name(COPIES), item_name(COPIES + 1));
    pair.hub.client().apply_all([source(&late, "late", ""), source(&blocked, "blocked", "ours")]);
    let copies = pair.target().config_maps();
    let timed = |wait: &dyn Fn()| {
        let start = Instant::now();
        wait();
        start.elapsed().as_secs_f64()
    };
    let with_daemon = || {
        pair.reset();
        copies.create(&config_map(&blocked, "in the way"));
        pair.push(NAMESPACE, "blocked");
        sync(&pair, &[], 2, |daemon| {
            daemon.wait_writes(COPIES / 10);
            let new_rule = timed(&|| {
                pair.push(NAMESPACE, "late");
                copies.wait_present(&late);
            });
            let freed = timed(&|| {
                copies.delete(&blocked);
                copies.wait_present(&blocked);
            });
            (new_rule, freed)
        })
    };
    let rounds: Vec<_> = (0..options.rounds).map(|it| alternate(it, with_daemon, &bare)).collect();
    Ok(vec![
        Figure::of("150 ms away: first sync", "/s", &rounds, |it| it.0.0).at_least(170.0),
        Figure::of("150 ms away: the bare writer, with no rate limit", "/s", &rounds, |it| it.1),
        Figure::of("150 ms away: a new rule's copy meanwhile", "s", &rounds, |it| it.0.1.0)
            .at_most(2.0),
        Figure::of("150 ms away: a freed name meanwhile", "s", &rounds, |it| it.0.1.1)
            .at_most(10.0),
    ])
}

/// Measured once, since the link alone takes minutes.
pub fn narrow(options: &Options) -> Result<Vec<Figure>> {
    let (pair, (count, size)) = (Pair::start(options)?, LARGE);
    pair.hub.client().apply_all((0..count).map(|index| sized(&item_name(index), SET, "", size)));
    let (relay, _) = relayed(&pair);
    let link = relay.set_link(Duration::from_millis(20), BITS_PER_SECOND);
    let (daemon, start) = (pair.daemon_with(&[]), Instant::now());
    pair.push(NAMESPACE, SET);
    daemon.wait_writes(count);
    let (wanted, seconds) = ((count * size) as f64, start.elapsed().as_secs_f64());
    Ok(vec![
        Figure::once("16 objects of 750 kB at 1 Mbit/s: all arrive in", "s", seconds),
        // The answer to each write has the object, and so has the watch.
        Figure::once(
            "The link alone, for their answers and events",
            "s",
            16.0 * wanted / BITS_PER_SECOND,
        ),
        Figure::once(
            "At 1 Mbit/s: bytes sent over their size",
            "×",
            link.bytes_up() as f64 / wanted,
        )
        .at_most(1.2),
    ])
}

/// A priority level that rejects what finds no seat. One share is three of the server's 600 seats.
fn three_seats(user: &str) -> [Value; 2] {
    let object = |kind, spec| {
        let api_version = "flowcontrol.apiserver.k8s.io/v1";
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "few"}, "spec": spec})
    };
    let limited = json!({
        "nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"},
    });
    let everything = json!({
        "verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true,
    });
    let subjects = json!([{"kind": "User", "user": {"name": user}}]);
    [
        object("PriorityLevelConfiguration", json!({"type": "Limited", "limited": limited})),
        object(
            "FlowSchema",
            json!({
                "matchingPrecedence": 2,
                "priorityLevelConfiguration": {"name": "few"},
                "rules": [{"subjects": subjects, "resourceRules": [everything]}],
            }),
        ),
    ]
}

pub fn limited(options: &Options) -> Result<Vec<Figure>> {
    let pair = Pair::start(options)?;
    add_sources(&pair);
    let user = pair.spoke.user("daemon");
    pair.reach_spoke_with(&user.kubeconfig());
    let bare = bare_writer(&pair, user.client().within(NAMESPACE), 1);
    pair.spoke.client().apply_all(three_seats(&user.name()));
    let seats = || {
        let served = Served::by(&pair.spoke);
        served.sum("apiserver_flowcontrol_current_limit_seats", &[("priority_level", "few")])
    };
    eventually("the level has three seats", || seats() == 3.0);
    let with_daemon = || {
        pair.reset();
        sync(&pair, &["--cluster-qps", "0"], 0, |_| ()).0
    };
    let rounds: Vec<_> = (0..options.rounds).map(|it| alternate(it, with_daemon, &bare)).collect();
    Ok(vec![
        Figure::of("Three seats: first sync", "/s", &rounds, |it| it.0),
        Figure::of("Three seats: one serial client", "/s", &rounds, |it| it.1),
        Figure::of("Three seats: rate over that client's", "×", &rounds, |it| it.0 / it.1)
            .at_least(0.5),
    ])
}
