//! What the predecessor leaves in a cluster.

use kubeferry_lab::{Client, documents};
use serde_json::json;

const SPECS: &str = "
kind: Cluster
spec:
  clusterID: {type: string}
  authInfo: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
kind: ClusterFeature
spec:
  featureName: {type: string}
---
kind: ResourceSyncRule
spec:
  groupVersionKind: {type: object, x-kubernetes-preserve-unknown-fields: true}
  rules: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

/// Applies CRDs that, like the predecessor's, know none of our fields.
pub fn install_predecessors_crds(client: &Client) {
    for kind in documents(SPECS) {
        let mut crd = super::open_crd(
            "clusterregistry.k8s.cisco.com",
            kind["kind"].as_str().unwrap(),
            "Cluster",
        );
        let version = &mut crd["spec"]["versions"][0];
        version["name"] = json!("v1alpha1");
        version["schema"]["openAPIV3Schema"] = json!({
            "type": "object",
            "properties": {"spec": {"type": "object", "properties": kind["spec"]}, "status": {"type": "object"}},
        });
        client.managed_by("predecessor").install_crd(&crd);
    }
}
