//! The chart, as Helm renders it.

use std::process::Command;

use kubeferry_lab::{command, documents, run, scratch_file, tool};
use serde_json::Value;

/// `helm VERB kubeferry CHART` in the daemon's default namespace, with these values in YAML.
pub fn helm(verb: &str, values: &str) -> Command {
    let mut helm = command(tool("helm").unwrap());
    helm.args([verb, "kubeferry", concat!(env!("CARGO_MANIFEST_DIR"), "/charts/kubeferry")]);
    helm.args(["--namespace", "cluster-registry", "--values"])
        .arg(scratch_file("values.yaml", values));
    helm
}

/// The objects of one kind that the chart renders with these values.
#[track_caller]
pub fn rendered(kind: &str, values: &str) -> Vec<Value> {
    let mut objects = documents(&run(&mut helm("template", values)).exits(0).stdout);
    objects.retain(|object| object["kind"] == kind);
    objects
}
