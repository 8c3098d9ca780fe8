//! One rule that pushes 100 objects to 1,000 simulated spokes, with the daemon's default flags.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use kubeferry_lab::{SimulatedSpoke, eventually};
use serde_json::json;

use crate::Options;
use crate::report::{Figure, median, percentile};
use crate::spokes::{Fleet, OBJECTS, SET, SPOKES};
use crate::stage::{NAMESPACE, Running, rule};

const HANGING: usize = SPOKES / 10;
/// With spokes hanging, the changes span the request timeout and the reconnections after it.
const CHANGES: usize = 5;
const BETWEEN_CHANGES: Duration = Duration::from_millis(1500);
/// By then the first watches have ended, and are reopened at their usual pace.
const BEFORE_REST: Duration = Duration::from_secs(25);
/// One health interval.
const REST_WINDOW: Duration = Duration::from_secs(15);
const RESYNC_INTERVAL: Duration = Duration::from_secs(600);
const OUTAGE: Duration = Duration::from_secs(10);

struct Round {
    sync_seconds: f64,
    connections: usize,
    connections_in_a_second: usize,
    /// The seconds until a change had reached all, then those that will not hang, then those again.
    to_all: f64,
    to_sound: f64,
    to_sound_beside_hanging: f64,
    status_bytes: usize,
    memory: f64,
}

fn start_afresh(fleet: &Fleet) -> Running {
    fleet.hub.delete_rules();
    fleet.spokes.iter().for_each(SimulatedSpoke::erase);
    fleet.hub.client().apply(&rule(SET, NAMESPACE, SET, &json!({})));
    fleet.hub.spawn(&[])
}

fn round(fleet: &Fleet) -> Round {
    let (start, daemon) = (Instant::now(), start_afresh(fleet));
    fleet.wait_filled(&daemon);
    let (sync_seconds, connections) =
        (start.elapsed().as_secs_f64(), fleet.connections_since(start));
    let within_a_second = |(index, first): (usize, &Instant)| {
        connections.partition_point(|it| *it < *first + Duration::from_secs(1)) - index
    };
    let status_bytes = || fleet.hub.rules().wait_present(SET)["status"].to_string().len();
    let changes = |spokes| -> Vec<Vec<f64>> {
        let change = |index| {
            sleep(BETWEEN_CHANGES);
            fleet.change(index, spokes)
        };
        (0..CHANGES).map(change).collect()
    };
    let last_of = |changes: &[Vec<f64>], count: usize| {
        median(&changes.iter().map(|times| percentile(&times[..count], 1.0)).collect::<Vec<_>>())
    };
    let (sound, hanging) = fleet.spokes.split_at(SPOKES - HANGING);
    let (usual, usual_status) = (changes(&fleet.spokes), status_bytes());
    hanging.iter().for_each(|spoke| spoke.set_hanging(true));
    let beside_hanging = changes(sound);
    fleet.hub.rules().wait(SET, |rule| rule["status"]["problems"][0].is_object());
    let round = Round {
        sync_seconds,
        connections: connections.len(),
        connections_in_a_second: connections
            .iter()
            .enumerate()
            .map(within_a_second)
            .max()
            .unwrap_or(0),
        to_all: last_of(&usual, SPOKES),
        to_sound: last_of(&usual, sound.len()),
        to_sound_beside_hanging: last_of(&beside_hanging, sound.len()),
        status_bytes: status_bytes().max(usual_status),
        memory: daemon.usage.peak_memory(),
    };
    drop(daemon);
    hanging.iter().for_each(|spoke| spoke.set_hanging(false));
    round
}

/// The share of a core in each window, with the resync's spread over its interval.
pub fn at_rest(fleet: &Fleet, daemon: &Running, windows: u8) -> Vec<f64> {
    let lists = || daemon.metric("kubeferry_requests_total", &[("verb", "list")]);
    let (lists_before, before) = (lists(), daemon.usage.cpu());
    fleet.hub.resync(SET);
    eventually("every spoke is listed again", || lists() >= lists_before + fleet.spokes.len());
    sleep(BEFORE_REST);
    let resync = (daemon.usage.cpu() - before) / RESYNC_INTERVAL.as_secs_f64();
    let window = |_| {
        let before = daemon.usage.cpu();
        sleep(REST_WINDOW);
        (daemon.usage.cpu() - before) / REST_WINDOW.as_secs_f64() + resync
    };
    (0..windows).map(window).collect()
}

/// Counts from killing the hub's API server until a change has reached every spoke again.
fn hub_outage(fleet: &Fleet, daemon: &Running) -> [Figure; 3] {
    let to_hub = || daemon.metric("kubeferry_requests_total", &[("cluster", "local")]);
    let (start, requests, writes) = (Instant::now(), to_hub(), fleet.writes());
    fleet.hub.server.stop();
    sleep(OUTAGE);
    fleet.hub.server.restart();
    fleet.change(0, &fleet.spokes);
    sleep(OUTAGE);
    let once = |name, count: usize| Figure::of(name, "", &[count], |count| *count as f64);
    [
        once("hub outage, new connections to spokes", fleet.connections_since(start).len())
            .at_most(0.0),
        once("hub outage, needless writes to copies", fleet.writes() - writes - SPOKES)
            .at_most(0.0),
        once("hub outage, requests to the hub", to_hub() - requests).at_most((SPOKES / 4) as f64),
    ]
}

pub fn run(options: &Options) -> Result<Vec<Figure>> {
    let fleet = Fleet::start(options)?;
    let rounds: Vec<_> = (0..options.rounds).map(|_| round(&fleet)).collect();
    let figure = |name, unit, read: fn(&Round) -> f64| Figure::of(name, unit, &rounds, read);
    let mut figures = vec![
        figure("start to 100,000 copies in 1,000 spokes", "s", |it| it.sync_seconds),
        figure("peak memory", "MB", |it| it.memory).at_most(300.0),
        figure("one change reaches all 1,000", "s", |it| it.to_all).at_most(2.0),
        figure("time to reach 900 while 100 hang, over the usual", "×", |it| {
            it.to_sound_beside_hanging / it.to_sound
        })
        .at_most(1.2),
        figure("the rule's status", "KiB", |it| it.status_bytes as f64 / 1024.0).at_most(64.0),
        figure("start-up, connections a spoke", "", |it| it.connections as f64 / SPOKES as f64)
            .at_most(1.0),
        figure("start-up, most new connections in a second", "", |it| {
            it.connections_in_a_second as f64
        })
        .at_most((SPOKES / 4) as f64),
    ];

    let daemon = fleet.hub.spawn(&[]);
    daemon.wait_in_sync(SPOKES * OBJECTS);
    let windows = at_rest(&fleet, &daemon, options.rounds);
    figures.push(Figure::of("CPU at rest", "cores", &windows, |it| *it).at_most(0.1));
    figures.extend(hub_outage(&fleet, &daemon));
    Ok(figures.into_iter().map(Figure::simulated).collect())
}
