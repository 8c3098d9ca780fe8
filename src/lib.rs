//! kubeferry keeps Kubernetes objects of any kind in step across clusters.
//!
//! The library offers the custom resource types in [`api`] and the program's entry point.
//! `docs/architecture.md` describes the rest.
//!
//! Imports point one way: `cli`, `daemon`, `sync`, then `cluster` and `plan`, then `api` and the
//! small shared modules.

pub mod api;

mod cli;
mod cluster;
mod daemon;
#[cfg(test)]
mod fuzz;
mod groups;
mod label_selector;
mod lazy_json;
mod metrics;
mod names;
mod object;
mod panics;
mod plan;
mod selection;
mod sync;
mod text;
mod yaml;

pub use cli::main;
mod spelling;
