//! Feeds: one watch on a client, shared by all who subscribe to its kind and namespace.
//!
//! A feed holds no objects. Each subscriber gets lists of what it selects, which run beside the watch.
//!
//! ```text
//! subscription -> table -> follow -+-> watcher -> watch -+-> readers -> reader -> observer
//!                                  +-> lister --> list --+
//! ```

mod follow;
mod inbox;
mod lines;
mod list;
mod lister;
mod mirror;
mod new_kinds;
mod observer;
mod parts;
mod query;
mod reader;
mod readers;
#[cfg(test)]
mod readers_tests;
mod recent;
mod recovery;
mod splitter;
mod subscription;
mod table;
#[cfg(test)]
mod tests;
mod watch;
mod watcher;

pub use mirror::Mirror;
pub use new_kinds::NEW_KIND_PATIENCE;
pub use observer::{Event, Observer};
pub use query::Query;
pub use subscription::Subscription;
pub(super) use table::Feeds;
