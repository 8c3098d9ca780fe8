//! Figures, their targets, and the files that hold them.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::chart;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// One quantity, with a sample from each round.
#[derive(Serialize)]
pub struct Figure {
    pub name: String,
    pub unit: &'static str,
    pub median: f64,
    pub target: Option<Target>,
    samples: Vec<f64>,
}

/// The sample that this share of all lie below; of two in the middle, the upper.
pub fn percentile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() as f64 * share) as usize).min(sorted.len() - 1)]
}

pub fn median(samples: &[f64]) -> f64 {
    percentile(samples, 0.5)
}

/// Three significant digits, or all of a whole number's.
pub fn rounded(value: f64) -> String {
    if value.fract() == 0.0 {
        return value.to_string();
    }
    let decimals = (2.0 - value.abs().log10().floor()).max(0.0) as usize;
    format!("{value:.decimals$}")
}

impl Figure {
    pub fn of<T>(name: &str, unit: &'static str, rounds: &[T], read: impl Fn(&T) -> f64) -> Self {
        let samples: Vec<f64> = rounds.iter().map(read).collect();
        Self { name: name.into(), unit, median: median(&samples), target: None, samples }
    }

    pub fn once(name: &str, unit: &'static str, value: f64) -> Self {
        Self::of(name, unit, &[value], |it| *it)
    }

    pub fn at_most(self, limit: f64) -> Self {
        Self { target: Some(Target::AtMost(limit)), ..self }
    }

    pub fn at_least(self, limit: f64) -> Self {
        Self { target: Some(Target::AtLeast(limit)), ..self }
    }

    /// Marks a figure that was measured with simulated spokes.
    pub fn simulated(self) -> Self {
        Self { name: format!("Simulated: {}", self.name), ..self }
    }

    pub fn is_missed(&self) -> bool {
        match self.target {
            // What must never happen may not happen in any round.
            Some(Target::AtMost(0.0)) => self.samples.iter().any(|sample| *sample > 0.0),
            Some(Target::AtMost(limit)) => self.median > limit,
            Some(Target::AtLeast(limit)) => self.median < limit,
            None => false,
        }
    }

    pub fn with_unit(&self, value: f64) -> String {
        format!("{} {}", rounded(value), self.unit).trim_end().into()
    }

    pub fn target_text(&self) -> String {
        match self.target {
            Some(Target::AtMost(limit)) => format!("≤ {}", self.with_unit(limit)),
            Some(Target::AtLeast(limit)) => format!("≥ {}", self.with_unit(limit)),
            None => String::new(),
        }
    }

    fn row(&self) -> String {
        let [least, most] = [0.0, 1.0].map(|share| rounded(percentile(&self.samples, share)));
        let range = if least == most { String::new() } else { format!("{least} to {most}") };
        let (name, median, target) = (&self.name, self.with_unit(self.median), self.target_text());
        let verdict = if self.is_missed() { " **missed**" } else { "" };
        format!("| {name} | {median} | {range} | {target}{verdict} |\n")
    }
}

#[derive(Serialize)]
pub struct Report {
    machine: String,
    rounds: u8,
    pub figures: Vec<Figure>,
}

impl Report {
    pub fn new(rounds: u8) -> Self {
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let machine = format!("{cores} cores of {}", model.map_or("an unknown CPU", |it| it.1));
        Self { machine, rounds, figures: Vec::new() }
    }

    pub fn meets_every_target(&self) -> bool {
        !self.figures.iter().any(Figure::is_missed)
    }

    pub fn table(&self) -> String {
        let rows: String = self.figures.iter().map(Figure::row).collect();
        let head = "| Figure | Median | Range | Target |\n|---|--:|--:|---|";
        format!("{} rounds on {}.\n\n{head}\n{rows}", self.rounds, self.machine)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("results.json"), serde_json::to_string_pretty(self)?)?;
        fs::write(folder.join("results.md"), self.table())?;
        Ok(fs::write(folder.join("chart.svg"), chart::draw(&self.figures))?)
    }
}
