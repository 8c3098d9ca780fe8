//! The three clusters and the daemon.

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kubeferry_lab::{Client, Daemon, Objects, Server, ServerOptions, command};

/// Where the samples' objects live.
pub const NAMESPACE: &str = "platform";
/// Where the daemon keeps its own.
pub const DAEMON_NAMESPACE: &str = "cluster-registry";

pub struct Cluster {
    pub name: &'static str,
    pub server: Server,
    /// An administrator in [`NAMESPACE`].
    pub admin: Client,
}

pub struct Fleet {
    _daemon: Daemon,
    pub hub: Cluster,
    pub east: Cluster,
    pub west: Cluster,
}

impl Fleet {
    pub fn start() -> Result<Self> {
        const NAMES: [&str; 3] = ["hub", "east", "west"];
        let binary = binary()?;
        println!("Starting three Kubernetes API servers on loopback: {}.", NAMES.join(", "));
        let start = Instant::now();
        let mut clusters =
            NAMES.into_iter().zip(Server::start_all(&NAMES, &ServerOptions::default())?);
        let mut next = || {
            let (name, server) = clusters.next().context("a server is missing")?;
            anyhow::Ok(Cluster { name, admin: server.client().ensure_namespace(NAMESPACE), server })
        };
        let (hub, east, west) = (next()?, next()?, next()?);
        hub.admin.ensure_namespace(DAEMON_NAMESPACE);
        println!(
            "They are up after {:.1?}. Starting `kubeferry run --install-crds` on the hub.",
            start.elapsed()
        );

        let daemon = Daemon::spawn(on_hub(binary, &hub).args(["run", "--install-crds"]));
        daemon.wait_ready();
        Ok(Self { _daemon: daemon, hub, east, west })
    }

    /// The hub's objects of one of our kinds.
    pub fn ours(&self, kind: &str) -> Objects {
        self.hub.admin.objects(&format!("clusterregistry.k8s.cisco.com/v1alpha1/{kind}"))
    }
}

fn on_hub(binary: PathBuf, hub: &Cluster) -> Command {
    let mut kubeferry = command(binary);
    kubeferry.env("KUBECONFIG", hub.server.kubeconfig_path());
    kubeferry
}

/// Cargo puts examples one folder below the binary.
fn binary() -> Result<PathBuf> {
    let demo = std::env::current_exe()?;
    let binary =
        demo.ancestors().nth(2).context("the demo is outside its build folder")?.join("kubeferry");
    ensure!(binary.exists(), "{} is not built: run `make demo`", binary.display());
    Ok(binary)
}
