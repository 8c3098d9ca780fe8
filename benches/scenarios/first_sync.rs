//! A first sync of 10,000 ConfigMaps beside a bare writer, then a restart and a resync.

use std::time::Instant;

use anyhow::Result;
use kubeferry_lab::eventually;

use super::latency::{LIVE, through_daemon};
use crate::Options;
use crate::report::{Figure, median};
use crate::stage::{ELSEWHERE, NAMESPACE, Pair, alternate, item_name, source};
use crate::usage::{Served, Usage};
use crate::wire::{BareWriter, Line, Stopwatch};

const MANY: usize = 10_000;
const FEW: usize = MANY / 10;
/// Both the daemon and the bare writer send this many writes at once.
const WORKERS: usize = 8;
const SET: &str = "bulk";
const IDLE_SAMPLES: usize = 31;
const LIVE_SAMPLES: usize = 5;

/// What writing all copies took.
struct Cost {
    seconds: f64,
    server_cpu: f64,
}

struct Sync {
    cost: Cost,
    requests: f64,
    cpu: f64,
    memory: f64,
    /// The peak, less what the daemon took before it had a rule.
    growth: f64,
    idle_latency: f64,
    live_latency: f64,
}

struct Round {
    many: Sync,
    bare: Cost,
    few: Sync,
    restart_writes: f64,
    resync_writes: f64,
}

/// The clock runs from making the rule to the answer to the last write.
fn sync(pair: &Pair, namespace: &str, copies: usize) -> Sync {
    let daemon = pair.daemon_with(&["--cluster-qps", "0", "--workers", &WORKERS.to_string()]);
    let (without_rules, hub) = (daemon.usage.memory(), Line::to(pair.hub.client()));
    pair.push(NAMESPACE, LIVE);
    let live_copies = Stopwatch::on(&pair.target(), LIVE);
    let idle: Vec<_> = (0..IDLE_SAMPLES).map(|_| through_daemon(&hub, &live_copies)).collect();
    let (served, server) = (Served::by(&pair.spoke), Usage::of_server(&pair.spoke));
    pair.settle();

    let (server_cpu, cpu, start) = (server.cpu(), daemon.usage.cpu(), Instant::now());
    pair.push(namespace, SET);
    let live_change = |index| {
        daemon.wait_writes(IDLE_SAMPLES + copies * index / (LIVE_SAMPLES + 1));
        through_daemon(&hub, &live_copies)
    };
    let live: Vec<_> = (1..=LIVE_SAMPLES).map(live_change).collect();
    let all = IDLE_SAMPLES + copies + LIVE_SAMPLES;
    daemon.wait_writes(all);
    let cost =
        Cost { seconds: start.elapsed().as_secs_f64(), server_cpu: server.cpu() - server_cpu };

    daemon.wait_in_sync(all);
    daemon.usage.settle();
    let sync = Sync {
        cost,
        requests: Served::by(&pair.spoke).requests(&[]) - served.requests(&[]),
        cpu: daemon.usage.cpu() - cpu,
        memory: daemon.usage.peak_memory(),
        growth: daemon.usage.peak_memory() - without_rules,
        idle_latency: median(&idle),
        live_latency: median(&live),
    };
    // Counts are stored every few seconds, and a restart would rightly correct stale ones.
    for (rule, count) in [(SET, copies), (LIVE, all - copies)] {
        pair.hub.rules().wait(rule, |rule| rule["status"]["counts"]["inSync"] == count);
    }
    sync
}

/// The writes of a restart, to copies or status, and those of a resync, to copies.
fn rewrites(pair: &Pair) -> (f64, f64) {
    let count = || (Served::by(&pair.hub.server), Served::by(&pair.spoke));
    let status_writes = |hub: &Served| hub.writes("resourcesyncrules") + hub.writes("clusters");
    let copies = pair.target().config_maps().count();
    assert_eq!(copies, IDLE_SAMPLES + MANY + LIVE_SAMPLES);
    let (hub_before, before) = count();
    let daemon = pair.daemon();
    daemon.wait_in_sync(copies);
    daemon.usage.settle();
    let (hub_restarted, restarted) = count();

    pair.hub.resync(SET);
    eventually("both sides are listed again", || {
        let (hub, spoke) = count();
        let pages = (MANY / 500) as f64;
        hub.config_map_lists() >= hub_restarted.config_map_lists() + pages
            && spoke.config_map_lists() >= restarted.config_map_lists() + pages
    });
    daemon.usage.settle();
    let [before, restarted, resynced] =
        [before, restarted, count().1].map(|it| it.writes("configmaps"));
    let to_status = status_writes(&hub_restarted) - status_writes(&hub_before);
    (restarted - before + to_status, resynced - restarted)
}

fn reset(pair: &Pair) {
    let live = pair.hub.client().config_maps().labelled(&format!("set={LIVE}"));
    live.names().iter().for_each(|name| live.delete(name));
    pair.reset();
}

pub fn run(options: &Options) -> Result<Vec<Figure>> {
    let pair = Pair::start(options)?;
    for (namespace, count) in [(NAMESPACE, MANY), (ELSEWHERE, FEW)] {
        let sources = (0..count).map(|index| source(&item_name(index), SET, ""));
        pair.hub.client().within(namespace).apply_all(sources);
    }
    // This shows the bare writer what to send, and takes the spoke's first fill, which is faster
    // than any later one.
    let daemon = pair.daemon();
    pair.push(NAMESPACE, SET);
    daemon.wait_writes(MANY);
    drop(daemon);
    let model = pair.target().config_maps().names().remove(0);
    let writer = BareWriter::like(pair.target(), &model);

    let with_daemon = || {
        reset(&pair);
        (sync(&pair, NAMESPACE, MANY), rewrites(&pair))
    };
    let without = || {
        reset(&pair);
        // The watch that times live changes costs the server something, so both sides have it.
        let _live_copies = Stopwatch::on(&pair.target(), LIVE);
        let server = Usage::of_server(&pair.spoke);
        let before = server.cpu();
        Cost {
            seconds: writer.write((0..MANY).map(item_name), WORKERS),
            server_cpu: server.cpu() - before,
        }
    };
    let round = |round| {
        let ((many, (restart_writes, resync_writes)), bare) =
            alternate(round, with_daemon, without);
        reset(&pair);
        let few = sync(&pair, ELSEWHERE, FEW);
        Round { many, bare, few, restart_writes, resync_writes }
    };
    Ok(figures(&(0..options.rounds).map(round).collect::<Vec<_>>()))
}

fn figures(rounds: &[Round]) -> Vec<Figure> {
    const COPIES: f64 = MANY as f64;
    let figure = |name, unit, read: fn(&Round) -> f64| Figure::of(name, unit, rounds, read);
    vec![
        figure("First sync of 10,000 copies", "/s", |it| COPIES / it.many.cost.seconds),
        figure("The bare writer", "/s", |it| COPIES / it.bare.seconds),
        figure("First sync: rate over the bare writer's", "×", |it| {
            it.bare.seconds / it.many.cost.seconds
        })
        .at_least(0.95),
        figure("First sync: requests a copy", "", |it| it.many.requests / COPIES).at_most(1.05),
        figure("First sync: the daemon's CPU a copy", "ms", |it| it.many.cpu * 1e3 / COPIES),
        figure("First sync: the target's CPU a copy", "ms", |it| {
            it.many.cost.server_cpu * 1e3 / COPIES
        }),
        figure("The bare writer: the target's CPU a copy", "ms", |it| {
            it.bare.server_cpu * 1e3 / COPIES
        }),
        figure("First sync: CPU over the target's", "×", |it| {
            it.many.cpu / it.many.cost.server_cpu
        })
        .at_most(1.0 / 6.0),
        figure("First sync: peak memory", "MB", |it| it.many.memory).at_most(50.0),
        figure("First sync: a live change over the idle latency", "×", |it| {
            it.many.live_latency / it.many.idle_latency
        })
        .at_most(10.0),
        figure("Restart with 10,000 copies: writes", "", |it| it.restart_writes).at_most(0.0),
        figure("Resync of 10,000 copies: writes", "", |it| it.resync_writes).at_most(0.0),
        figure("Ten times the objects: the daemon's CPU", "×", |it| it.many.cpu / it.few.cpu)
            .at_most(11.0),
        figure("Ten times the objects: memory above idle", "×", |it| {
            it.many.growth / it.few.growth
        })
        .at_most(10.0),
    ]
}
