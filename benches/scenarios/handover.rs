//! How long syncing pauses when the leader is stopped or killed.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::Options;
use crate::report::Figure;
use crate::stage::{NAMESPACE, Pair, item_name, source};

const SET: &str = "handover";
/// The leader renews this often, and when it last did decides how soon its Lease lapses.
const RENEWAL: Duration = Duration::from_secs(2);

pub fn run(options: &Options) -> Result<Vec<Figure>> {
    let pair = Pair::start(options)?;
    let change = || pair.hub.client().apply(&source(&item_name(0), SET, ""));
    change();
    pair.push(NAMESPACE, SET);
    let replica = || {
        let daemon = pair.hub.spawn(&["--enable-leader-election"]);
        daemon.wait_ready();
        daemon
    };
    let mut leader = replica();
    let mut pause_after = |signal| {
        leader.wait_in_sync(1);
        let (standby, copies) = (replica(), pair.target().config_maps().watch());
        sleep(RENEWAL.mul_f64(fastrand::f64()));
        let start = Instant::now();
        leader.signal(signal);
        leader.wait();
        let changed = change();
        copies.until(|event| event["object"]["data"] == changed["data"]);
        leader = standby;
        start.elapsed().as_secs_f64()
    };
    let rounds: Vec<_> =
        (0..options.rounds).map(|_| ["TERM", "KILL"].map(&mut pause_after)).collect();
    Ok(vec![
        Figure::of("Handover after SIGTERM", "s", &rounds, |it| it[0]).at_most(3.0),
        Figure::of("Handover after kill -9", "s", &rounds, |it| it[1]).at_most(20.0),
    ])
}
