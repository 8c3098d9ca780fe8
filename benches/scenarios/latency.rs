//! The time from writing a source to seeing its copy, beside the two writes made directly.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::Options;
use crate::report::{Figure, median, percentile};
use crate::stage::{ELSEWHERE, ITEM, NAMESPACE, Pair, alternate, source};
use crate::wire::{BareWriter, Line, Stopwatch};

/// The set of the sources that are timed.
pub const LIVE: &str = "live";
const SAMPLES: u8 = 200;
/// Lets the servers finish with one sample before the next.
const PAUSE: Duration = Duration::from_millis(10);

fn new_name() -> String {
    format!("{ITEM}{:016x}", fastrand::u64(..))
}

/// Creates a source, and gives the milliseconds until the spoke's watch showed its copy.
pub fn through_daemon(hub: &Line, copies: &Stopwatch) -> f64 {
    sleep(PAUSE);
    copies.time(hub.create(&source(&new_name(), LIVE, "")))
}

pub fn run(options: &Options) -> Result<Vec<Figure>> {
    let pair = Pair::start(options)?;
    let _daemon = pair.daemon();
    pair.push(NAMESPACE, LIVE);
    let model = new_name();
    pair.hub.client().apply(&source(&model, LIVE, ""));
    let (target, elsewhere) = (pair.target(), pair.hub.client().within(ELSEWHERE));
    target.config_maps().wait_present(&model);

    // The direct applies go where the daemon does not watch, or it would have work to do.
    let bare = BareWriter::like(target.clone(), &model).within(ELSEWHERE);
    let [copies, created, applied] =
        [&target, &elsewhere, &target.within(ELSEWHERE)].map(|client| Stopwatch::on(client, LIVE));
    let [hub, elsewhere] = [pair.hub.client(), elsewhere].map(Line::to);
    let directly = || {
        sleep(PAUSE);
        let name = new_name();
        let create = created.time(elsewhere.create(&source(&name, LIVE, "")));
        create + applied.time(bare.apply(&name))
    };
    pair.settle();
    let round = |_| -> (Vec<f64>, Vec<f64>) {
        (0..SAMPLES).map(|turn| alternate(turn, || through_daemon(&hub, &copies), directly)).unzip()
    };
    let rounds: Vec<_> = (0..options.rounds).map(round).collect();
    let p99 = |samples| percentile(samples, 0.99);
    let [ours, direct]: [Vec<f64>; 2] = [
        rounds.iter().flat_map(|round| round.0.clone()).collect(),
        rounds.iter().flat_map(|round| round.1.clone()).collect(),
    ];
    Ok(vec![
        Figure::of("Source write to copy visible, median", "ms", &rounds, |it| median(&it.0)),
        Figure::of("Direct create plus direct apply, median", "ms", &rounds, |it| median(&it.1)),
        Figure::of("Latency over the direct writes'", "×", &rounds, |it| {
            median(&it.0) / median(&it.1)
        })
        .at_most(1.05),
        Figure::of("Source write to copy visible, p99", "ms", &[p99(&ours)], |it| *it),
        Figure::of("Direct create plus direct apply, p99", "ms", &[p99(&direct)], |it| *it),
    ])
}
