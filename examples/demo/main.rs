//! `make demo`: a hub and two spokes on loopback, and a tour of what kubeferry does with them.

mod application;
mod fleet;
mod tour;

use std::io::{IsTerminal, stdin, stdout};

use anyhow::Result;
use kubeferry_lab::{runtime, tool};

use fleet::Fleet;

fn main() -> Result<()> {
    let fleet = Fleet::start()?;
    for (number, (title, step)) in (1..).zip(tour::STEPS) {
        println!("\n{number}. {title}");
        step(&fleet)?;
    }
    if stdin().is_terminal() && stdout().is_terminal() {
        invite(&fleet);
        runtime().block_on(tokio::signal::ctrl_c())?;
    }
    println!("\nStopping the clusters and removing their files.");
    Ok(())
}

fn invite(fleet: &Fleet) {
    let kubectl = tool("kubectl").unwrap_or_else(|_| "kubectl".into());
    println!("\nYour turn. In another terminal:\n");
    println!("  export KUBECONFIG={}", fleet.kubeconfig.display());
    println!("  alias kubectl={} kubeferry={}", kubectl.display(), fleet.binary.display());
    println!("\n  kubectl label cluster west env=prod --overwrite");
    println!("  kubectl --context west -n platform get secrets");
    println!("  kubeferry explain secret/registry-login -n platform");
    println!("\nCtrl-C ends the demo.");
}
