//! The three clusters and the daemon.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kubeferry_lab::{
    Client, Daemon, Output, Server, ServerOptions, command, documents, run, scratch_file,
};
use serde_json::{Value, json};

/// Where the samples' objects live.
pub const NAMESPACE: &str = "platform";

pub struct Cluster {
    pub name: &'static str,
    pub server: Server,
    /// An administrator in [`NAMESPACE`].
    pub admin: Client,
}

pub struct Fleet {
    _daemon: Daemon,
    pub binary: PathBuf,
    /// It has a context for each cluster, and the hub's is the current one.
    pub kubeconfig: PathBuf,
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
        let options = ServerOptions { controllers: true, ..ServerOptions::default() };
        let mut clusters = NAMES.into_iter().zip(Server::start_all(&NAMES, &options)?);
        let mut next = || {
            let (name, server) = clusters.next().context("a server is missing")?;
            anyhow::Ok(Cluster { name, admin: server.client().ensure_namespace(NAMESPACE), server })
        };
        let (hub, east, west) = (next()?, next()?, next()?);
        println!(
            "They are up after {:.1?}. Starting `kubeferry run --install-crds` on the hub.",
            start.elapsed()
        );

        let kubeconfig = kubeconfig_of([&hub, &east, &west])?;
        let daemon = Daemon::spawn(
            command(&binary).env("KUBECONFIG", &kubeconfig).args(["run", "--install-crds"]),
        );
        daemon.wait_ready();
        Ok(Self { _daemon: daemon, binary, kubeconfig, hub, east, west })
    }

    /// Runs a command from the repository's root, shows what it prints, and gives its stdout.
    pub fn kubeferry(&self, line: &str, exit_code: i32) -> Result<String> {
        println!("   $ kubeferry {line}\n");
        let mut kubeferry = command(&self.binary);
        kubeferry.env("KUBECONFIG", &self.kubeconfig).current_dir(env!("CARGO_MANIFEST_DIR"));
        let Output { code, stdout, stderr } = run(kubeferry.args(line.split(' ')));
        print_indented(&format!("{stdout}{stderr}"));
        ensure!(code == Some(exit_code), "`kubeferry {line}` did not exit with {exit_code}");
        Ok(stdout)
    }
}

/// The text of a file in `config/samples`.
pub fn sample(name: &str) -> Result<String> {
    Ok(fs::read_to_string(format!("{}/config/samples/{name}", env!("CARGO_MANIFEST_DIR")))?)
}

/// Prints a sample, and gives the object that the caller is to apply.
pub fn show_sample(name: &str) -> Result<Value> {
    let text = sample(name)?;
    println!("   $ kubectl apply -f config/samples/{name}\n");
    print_indented(&text);
    Ok(documents(&text).remove(0))
}

pub fn print_indented(text: &str) {
    text.lines().for_each(|line| println!("{}", format!("     {line}").trim_end()));
    println!();
}

fn kubeconfig_of(clusters: [&Cluster; 3]) -> Result<PathBuf> {
    let (mut servers, mut users, mut contexts) = (Vec::new(), Vec::new(), Vec::new());
    for Cluster { name, server, .. } in clusters {
        let own = documents(&fs::read_to_string(server.kubeconfig_path())?).remove(0);
        servers.push(json!({"name": name, "cluster": own["clusters"][0]["cluster"]}));
        users.push(json!({"name": name, "user": own["users"][0]["user"]}));
        contexts.push(json!({"name": name, "context": {"cluster": name, "user": name}}));
    }
    let all = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "hub",
        "clusters": servers,
        "users": users,
        "contexts": contexts,
    });
    Ok(scratch_file("kubeconfig", all.to_string()))
}

/// Cargo puts examples one folder below the binary.
fn binary() -> Result<PathBuf> {
    let demo = std::env::current_exe()?;
    let binary =
        demo.ancestors().nth(2).context("the demo is outside its build folder")?.join("kubeferry");
    ensure!(binary.exists(), "{} is not built: run `make demo`", binary.display());
    Ok(binary)
}
