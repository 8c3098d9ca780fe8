//! End-to-end tests: the real binary on real API servers. [`support`] tells how to write one.
//!
//! They form one program, so that they can share servers.

pub mod support;

mod allocated;
mod chart;
mod cluster_health;
mod copies;
mod credentials;
mod economy;
mod import;
mod kinds;
mod lab;
mod language;
mod leader;
mod monitoring;
mod namespaces;
mod offline;
mod peers;
mod policies;
mod recipes;
mod registry;
mod samples;
mod simulated;
mod startup;
mod takeover;
mod validate_agrees;
mod watches;
