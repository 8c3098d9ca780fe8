//! The servers that tests share, each started when it is first needed.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};

use kubeferry_lab::{Client, Server, ServerOptions, documents, run};

use super::kubeferry;

pub(super) fn start(name: &str, options: ServerOptions) -> Arc<Server> {
    Arc::new(Server::start_with(name, options).unwrap_or_else(|error| panic!("{error:#}")))
}

/// The `index`th shared spoke, of those with or those without kube-controller-manager.
pub(super) fn spoke(index: usize, controllers: bool) -> Arc<Server> {
    static SPOKES: [[OnceLock<Arc<Server>>; 4]; 2] = [const { [const { OnceLock::new() }; 4] }; 2];
    let slot = SPOKES[usize::from(controllers)]
        .get(index)
        .expect("there are four shared spokes; ask for a private one");
    slot.get_or_init(|| start("spoke", ServerOptions { controllers, ..ServerOptions::default() }))
        .clone()
}

pub(super) fn install_crds(client: &Client) {
    static CRDS: OnceLock<String> = OnceLock::new();
    for crd in documents(CRDS.get_or_init(|| run(kubeferry().arg("crds")).exits(0).stdout)) {
        client.install_crd(&crd);
    }
}

static IDLE_HUBS: Mutex<Vec<Hub>> = Mutex::new(Vec::new());

/// A server with our CRDs that one test at a time may use.
pub(super) struct Hub {
    pub(super) server: Arc<Server>,
    keys_when_new: BTreeSet<String>,
}

impl Hub {
    pub(super) fn lease() -> Self {
        let idle = IDLE_HUBS.lock().unwrap().pop();
        idle.unwrap_or_else(|| {
            let server = start("hub", ServerOptions::default());
            install_crds(server.client());
            Self { keys_when_new: server.stored_keys(), server }
        })
    }

    /// With a new ID, the next test cannot mistake this one's copies for its own.
    pub(super) fn give_back(self) {
        self.server.erase_all_but(&self.keys_when_new);
        self.server.change_identity();
        IDLE_HUBS.lock().unwrap().push(self);
    }
}
