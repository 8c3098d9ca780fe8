//! The benchmark: `make bench`, or `make bench ARGS="latency fleet"`. See docs/performance.md.

mod chart;
mod report;
mod scenarios;
mod spokes;
mod stage;
mod usage;
mod wire;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use report::Report;

/// Measures kubeferry against its targets, and exits with 1 if one is missed.
#[derive(Parser)]
struct Options {
    /// The scenarios to run; all if none is named
    #[arg(value_parser = PossibleValuesParser::new(scenarios::ALL.iter().map(|(name, _)| name)))]
    scenarios: Vec<String>,
    /// How many times each figure is measured
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// The program to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_kubeferry"))]
    binary: PathBuf,
    /// Where results.json, results.md and chart.svg go
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
    /// Cargo passes this under `cargo bench`, and not under `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if !options.bench {
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, so it needs Linux");
    // Each simulated spoke takes a listener and a connection.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let is_chosen = |name| options.scenarios.is_empty() || options.scenarios.contains(&name);
    let mut report = Report::new(options.rounds);
    for (name, run) in scenarios::ALL.iter().filter(|(name, _)| is_chosen(name.to_string())) {
        eprintln!("{name} ...");
        let start = Instant::now();
        report.figures.extend(run(&options)?);
        report.save(&options.out)?;
        eprintln!("{name} took {:.0?}", start.elapsed());
    }
    println!("{}\nThe samples and the chart are in {}.", report.table(), options.out.display());
    Ok(if report.meets_every_target() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
