//! Reading sources: one controller for each rule and source cluster, on a task of its own.

mod confirm;
mod context;
mod controller;
mod earlier;
mod frozen;
mod handle;
mod inbox;
mod manifests;
mod placement;
mod requested;
mod revision;
mod skip;
#[cfg(test)]
mod tests;

pub use context::{RunContext, Target};
pub use handle::ControllerHandle;
pub use manifests::Manifests;
pub use revision::{RevisionHandle, is_in_place, registered_parts};
pub use skip::{Skip, skips};
