//! The custom resources of the group `clusterregistry.k8s.cisco.com`.

mod condition;
mod rule_status;

pub use condition::Condition;
pub use rule_status::{Counts, Deletions, Phase, Place, Problem, ResourceSyncRuleStatus};

mod cluster;

pub use cluster::{
    ApiEndpoint, AuthInfo, Cluster, ClusterCondition, ClusterSpec, ClusterStatus, ComponentCheck,
    Locality, SecretRef,
};
