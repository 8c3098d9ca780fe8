//! Reaching clusters: their credentials, connections, lists and watches, and the registry that
//! keeps one [`Link`] for each `Cluster` object.
//!
//! ```text
//! registry -> supervisor (one a Cluster) -> credentials -> transport::Pool
//!                                                             | swapped inside
//! callers, feeds ---------------------------------------->  Link
//! ```

mod backoff;
mod credentials;
mod discovery;
mod error;
mod feed;
mod hub;
mod link;
mod registry;
mod requests;
mod transport;

pub use backoff::{Backoff, jitter};
pub use credentials::{CredentialSecret, parse_server};
pub use discovery::Resource;
pub use error::{ApiError, ErrorKind};
pub use feed::{Event, Mirror, MirrorState, Observer, Query, Subscription};
pub use hub::{ConnectError, Hub, UNREGISTERED_NAME, connect_hub, connect_stored};
pub use link::{Link, LinkOptions};
pub use registry::{Fleet, Member, Registry, RegistryOptions, cluster_kind, secret_kind};
pub use requests::WriteOptions;
pub use transport::holding;
