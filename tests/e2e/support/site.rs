//! One cluster of a world.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use kubeferry_lab::{
    Audit, Client, Objects, Relay, Server, ServerOptions, User, Version, eventually_eq, jitter,
    scratch_file,
};
use serde_json::{Value, json};

use super::{API_VERSION, World, pool};

/// A hub or a spoke. It derefs to an all-powerful client in the world's namespace, whose requests
/// bypass the relay and the audit log.
pub struct Site {
    /// The name of its Cluster.
    pub name: String,
    /// Its server. Stop or restore it only if it is private.
    pub server: Arc<Server>,
    /// Who the daemon is there.
    pub user: User,
    /// The labels that its Cluster gets when it is registered.
    pub labels: Value,
    relay: Option<Arc<Relay>>,
    client: Client,
}

impl Site {
    pub(super) fn new(name: &str, server: Arc<Server>, namespace: &str, limited: bool) -> Self {
        let client = server.client().ensure_namespace(namespace);
        let account = format!("{namespace}-{:08x}", fastrand::u32(..));
        let user =
            if limited { server.user_without_rights(&account) } else { server.user(&account) };
        if limited {
            user.grant_identity();
        }
        let relay = jitter().map(|_| Arc::new(Relay::start(&server)));
        Self { name: name.into(), server, user, labels: json!({}), relay, client }
    }

    pub(super) fn add_relay(&mut self) {
        self.relay = Some(Arc::new(Relay::start(&self.server)));
    }

    /// The relay through which the daemon reaches it.
    #[track_caller]
    pub fn relay(&self) -> &Relay {
        self.relay.as_ref().expect("this site was not made with a relay")
    }

    /// The daemon's kubeconfig for it.
    pub fn kubeconfig(&self) -> Value {
        self.relay
            .as_ref()
            .map_or_else(|| self.user.kubeconfig(), |relay| relay.kubeconfig(&self.user))
    }

    /// [`Self::kubeconfig`] in a new file.
    pub fn kubeconfig_path(&self) -> PathBuf {
        scratch_file("kubeconfig", self.kubeconfig().to_string())
    }

    /// The requests of [`Self::user`].
    pub fn audit(&self) -> Audit {
        self.server.audit().user(&self.user.name())
    }

    /// Waits until the daemon has one watch on ConfigMaps open, and so has finished its list.
    #[track_caller]
    pub fn wait_watching(&self) {
        let watches = self.audit().resource("configmaps").open_watches();
        eventually_eq("the number of watches", || watches.count(), 1);
    }

    /// Installs our CRDs. Spokes are shared, so do this only to a private one.
    pub fn install_our_crds(&self) {
        pool::install_crds(self);
    }

    /// Its ResourceSyncRules.
    pub fn rules(&self) -> Objects {
        self.objects(&format!("{API_VERSION}/ResourceSyncRule"))
    }

    /// Its Clusters.
    pub fn clusters(&self) -> Objects {
        self.objects(&format!("{API_VERSION}/Cluster"))
    }

    /// Its ClusterFeatures.
    pub fn features(&self) -> Objects {
        self.objects(&format!("{API_VERSION}/ClusterFeature"))
    }
}

impl Deref for Site {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

enum Host {
    Shared { controllers: bool },
    Pooled,
    Private(ServerOptions),
    Given(Arc<Server>),
}

/// A spoke in the making; see [`World::spoke_with`].
#[must_use = "finish with `register` or `unregistered`"]
pub struct SiteBuilder<'a> {
    world: &'a World,
    name: String,
    host: Host,
    labels: Value,
    /// `None` leaves it to `LAB_JITTER`.
    relayed: Option<bool>,
    limited: bool,
}

impl<'a> SiteBuilder<'a> {
    pub(super) fn new(world: &'a World, name: &str) -> Self {
        let host = Host::Shared { controllers: false };
        Self { world, name: name.into(), host, labels: json!({}), relayed: None, limited: false }
    }

    /// Puts a label on its Cluster.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels[key] = json!(value);
        self
    }

    /// The daemon reaches it through [`Site::relay`].
    pub fn relayed(self) -> Self {
        Self { relayed: Some(true), ..self }
    }

    /// Never through a relay, for a test of the server's own TLS or HTTP/2.
    pub fn direct(self) -> Self {
        Self { relayed: Some(false), ..self }
    }

    /// The daemon may only read the cluster's ID, until `site.user.grant(..)`.
    pub fn limited(self) -> Self {
        Self { limited: true, ..self }
    }

    /// On a shared server that runs kube-controller-manager.
    pub fn with_controllers(self) -> Self {
        Self { host: Host::Shared { controllers: true }, ..self }
    }

    /// On a server that has ValidatingAdmissionPolicies, which came with 1.30.
    pub fn with_admission_policies(self) -> Self {
        if self.world.hub.server.version() > Version::OLDEST {
            return self;
        }
        self.private(ServerOptions { version: Some(Version::NEWEST), ..ServerOptions::default() })
    }

    /// On a server from the pool of hubs: it has our CRDs, no other test uses it meanwhile, and its
    /// identity may be changed. For ClusterFeatures, peers and rules that span all namespaces.
    pub fn exclusive(self) -> Self {
        Self { host: Host::Pooled, ..self }
    }

    /// On a new server, without our CRDs, that ends with the test.
    pub fn private(self, options: ServerOptions) -> Self {
        Self { host: Host::Private(options), ..self }
    }

    /// On the server of another site, perhaps of another world.
    pub fn on_server_of(self, site: &Site) -> Self {
        Self { host: Host::Given(site.server.clone()), ..self }
    }

    /// Makes it, and its Secret and Cluster on the hub.
    pub fn register(self) -> Site {
        let world = self.world;
        let site = self.unregistered();
        world.register(&site);
        site
    }

    /// Makes it without telling the hub.
    pub fn unregistered(self) -> Site {
        let server = match self.host {
            Host::Shared { controllers } => self.world.next_shared_spoke(controllers),
            Host::Pooled => self.world.lease(),
            Host::Private(options) => pool::start(&self.name, options),
            Host::Given(server) => server,
        };
        let mut site = Site::new(&self.name, server, &self.world.ns, self.limited);
        site.labels = self.labels;
        match self.relayed {
            Some(true) => site.add_relay(),
            Some(false) => site.relay = None,
            None => {}
        }
        self.world.relays.lock().unwrap().extend(site.relay.clone());
        site
    }
}
