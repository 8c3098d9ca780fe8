//! One rule at work: its clusters, its deletions, and what it reports.

mod collector;
mod consents;
mod counts;
mod health_counts;
mod memory;
mod mirror;
mod report;
mod resync;
mod run;
mod sources;
mod targets;

pub use collector::Candidate;
pub use memory::Memory;
pub use report::{Hold, MAX_PROBLEMS, Report};
pub use run::Run;
