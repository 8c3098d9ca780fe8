//! Feeds: one list-and-watch for each query on a client, shared by all who subscribe to it.
//!
//! A feed holds no objects. A subscriber that comes later gets a list of its own, and then the
//! events of the shared watch that are newer than that list.

mod follow;
mod inbox;
mod lines;
mod list;
mod mirror;
mod new_kinds;
mod observer;
mod query;
mod readers;
mod recent;
mod splitter;
mod subscription;
mod table;
#[cfg(test)]
mod tests;
mod watch;

pub use mirror::Mirror;
pub use new_kinds::NEW_KIND_PATIENCE;
pub use observer::{Event, Observer};
pub use query::Query;
pub use subscription::Subscription;
pub(super) use table::Feeds;
