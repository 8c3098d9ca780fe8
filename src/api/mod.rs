//! The custom resources of the group `clusterregistry.k8s.cisco.com`.
