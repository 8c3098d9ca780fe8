//! The steps that roll an application out. The lab plays the kubelet, so no image is pulled.

use anyhow::{Result, ensure};
use kubeferry_lab::{Kubelet, deployment};
use serde_json::{Value, json};

use crate::fleet::{Cluster, Fleet, show_sample};

pub fn ship(fleet: &Fleet) -> Result<()> {
    publish(fleet, "shop:1.0", 600);
    fleet.hub.admin.apply(&show_sample("staged-application.yaml")?);
    for spoke in ["east", "west"] {
        fleet.kubeferry(&format!("join {spoke} --spoke-context {spoke} --for-rules --add"), 0)?;
    }
    follow(fleet, "Synced");
    fleet.kubeferry("rollout status shop --watch", 0)?;
    check_images(fleet, "shop:1.0", "shop:1.0")?;
    ensure!(image_in(&fleet.hub).is_none(), "the application runs on the hub");
    Ok(())
}

pub fn break_image(fleet: &Fleet) -> Result<()> {
    publish(fleet, "shop:broken", 2);
    follow(fleet, "Halted");
    fleet.kubeferry("rollout status shop --watch", 1)?;
    check_images(fleet, "shop:broken", "shop:1.0")
}

pub fn mend_image(fleet: &Fleet) -> Result<()> {
    publish(fleet, "shop:1.1", 600);
    follow(fleet, "Synced");
    fleet.kubeferry("rollout status shop --watch", 0)?;
    check_images(fleet, "shop:1.1", "shop:1.1")
}

fn publish(fleet: &Fleet, image: &str, deadline_seconds: u32) {
    println!("   The hub's ConfigMap now holds a Namespace, and a Deployment of {image}.");
    let mut web = deployment("web", image);
    web["metadata"]["namespace"] = json!("shop");
    web["spec"]["progressDeadlineSeconds"] = json!(deadline_seconds);
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    fleet.hub.admin.apply(&json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "shop"},
        "data": {"namespace.json": namespace.to_string(), "web.json": web.to_string()},
    }));
}

/// Waits until the rule's `Ready` has this reason.
fn follow(fleet: &Fleet, reason: &str) {
    let _kubelets = [&fleet.east, &fleet.west].map(|it| Kubelet::start(&it.admin.within("shop")));
    let rules = fleet.hub.admin.objects("clusterregistry.k8s.cisco.com/v1alpha1/ResourceSyncRule");
    rules.wait("shop", |rule| rule["status"]["reason"] == reason);
}

fn check_images(fleet: &Fleet, canary: &str, production: &str) -> Result<()> {
    let found = [&fleet.west, &fleet.east].map(image_in);
    ensure!(
        found == [Some(json!(canary)), Some(json!(production))],
        "west and east have {found:?}"
    );
    println!("   ✓ west, the canary, has {canary}, and east has {production}");
    Ok(())
}

fn image_in(cluster: &Cluster) -> Option<Value> {
    let web = cluster.admin.within("shop").objects("apps/v1/Deployment").get("web")?;
    Some(web["spec"]["template"]["spec"]["containers"][0]["image"].clone())
}
