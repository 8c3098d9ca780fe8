//! The steps. Each checks what it claims, so the demo fails when kubeferry does.

use std::time::Instant;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kubeferry_lab::{Objects, config_map, documents, secret};
use serde_json::{Value, json};

use crate::fleet::{DAEMON_NAMESPACE, Fleet};

type Step = fn(&Fleet) -> Result<()>;

pub const STEPS: [(&str, Step); 5] = [
    ("Register two spokes, east for production and west for staging", register_spokes),
    ("Push a Secret to the clusters that a selector picks", push_secret),
    ("Pull a ConfigMap from a spoke to the hub", pull_config_map),
    ("A change to the source follows", change_source),
    ("An edit to the copy is undone", edit_copy),
];

const LOGIN: &str = "registry-login";

/// A file of `config/samples`: its name and its text.
macro_rules! sample {
    ($name:literal) => {
        ($name, include_str!(concat!("../../config/samples/", $name)))
    };
}

fn register_spokes(fleet: &Fleet) -> Result<()> {
    let (_, sample) = sample!("cluster.yaml");
    for (spoke, env) in [(&fleet.east, "prod"), (&fleet.west, "staging")] {
        let kubeconfig = spoke.server.user("kubeferry").kubeconfig().to_string();
        fleet.hub.admin.within(DAEMON_NAMESPACE).apply(&secret(
            spoke.name,
            "kubeconfig",
            kubeconfig,
        ));
        let cluster = documents(&sample.replace("east", spoke.name).replace("prod", env)).remove(0);
        timed(
            &format!("{} (env={env}) is Ready", spoke.name),
            || fleet.hub.admin.apply(&cluster),
            &fleet.ours("Cluster"),
            |seen| seen["metadata"]["name"] == spoke.name && seen["status"]["state"] == "Ready",
        );
    }
    Ok(())
}

fn push_secret(fleet: &Fleet) -> Result<()> {
    fleet.hub.admin.apply(&secret(LOGIN, "password", "first"));
    let rule = show(sample!("push-secret.yaml"));
    timed(
        "east has the Secret",
        || fleet.hub.admin.apply(&rule),
        &fleet.east.admin.secrets(),
        has_password("first"),
    );
    fleet
        .ours("ResourceSyncRule")
        .wait("pull-secret", |rule| rule["status"]["counts"]["inSync"] == 1);
    ensure!(
        fleet.west.admin.secrets().get(LOGIN).is_none(),
        "west got the Secret, though it is not selected"
    );
    println!("   ✓ west, which is not selected, does not");
    Ok(())
}

fn pull_config_map(fleet: &Fleet) -> Result<()> {
    let mut report = config_map("west-report", "all is well");
    report["metadata"]["labels"] = json!({"report": "true"});
    fleet.west.admin.apply(&report);
    let rule = show(sample!("collect-config-maps.yaml"));
    timed(
        "the hub has west's report, labelled collected=true",
        || fleet.hub.admin.apply(&rule),
        &fleet.hub.admin.config_maps(),
        |copy| copy["data"] == report["data"] && copy["metadata"]["labels"]["collected"] == "true",
    );
    Ok(())
}

fn change_source(fleet: &Fleet) -> Result<()> {
    timed(
        "the password is rotated on the hub, and east has the new one",
        || fleet.hub.admin.apply(&secret(LOGIN, "password", "second")),
        &fleet.east.admin.secrets(),
        has_password("second"),
    );
    Ok(())
}

fn edit_copy(fleet: &Fleet) -> Result<()> {
    let copies = fleet.east.admin.secrets();
    timed(
        "someone overwrites the password in east, and it is put back",
        || copies.patch(LOGIN, &json!({"stringData": {"password": "tampered"}})),
        &copies,
        has_password("second"),
    );
    Ok(())
}

fn has_password(password: &str) -> impl Fn(&Value) -> bool {
    let encoded = BASE64_STANDARD.encode(password);
    move |secret| secret["metadata"]["name"] == LOGIN && secret["data"]["password"] == encoded
}

/// Prints a sample, and returns its object.
fn show((name, text): (&str, &str)) -> Value {
    println!("   $ kubectl apply -f config/samples/{name}\n");
    text.lines().for_each(|line| println!("     {line}"));
    println!();
    documents(text).remove(0)
}

/// Prints the time from the start of `cause` until a watch on `objects` shows its effect.
fn timed(
    claim: &str,
    cause: impl FnOnce() -> Value,
    objects: &Objects,
    effect: impl Fn(&Value) -> bool,
) {
    let watch = objects.watch();
    let start = Instant::now();
    cause();
    watch.until(|event| effect(&event["object"]));
    println!("   ✓ {claim} ({} ms)", start.elapsed().as_millis());
}
