//! Connects to the cluster of the process's own kubeconfig or service account.

use std::path::Path;
use std::sync::Arc;

use super::credentials::{CredentialError, CredentialSecret, Credentials, load_local};
use super::link::State;
use super::transport::Pool;
use super::{ApiError, Link, LinkOptions};
use crate::object::Object;

/// The hub's name while it has no Cluster object.
pub const UNREGISTERED_NAME: &str = "local";

#[derive(Clone)]
pub struct Hub {
    pub link: Arc<Link>,
    pub id: String,
    pub default_namespace: String,
    pub(super) pool: Arc<Pool>,
}

impl Hub {
    pub fn credentials(&self) -> &Credentials {
        &self.pool.credentials
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Kubeconfig(#[from] CredentialError),
    #[error(transparent)]
    Server(#[from] ApiError),
}

/// Finds a cluster as kubectl does, and learns its ID. The link never talks to any other.
pub async fn connect_hub(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
    options: &LinkOptions,
) -> Result<Hub, ConnectError> {
    let (credentials, namespace) = load_local(kubeconfig, context)?;
    connect(credentials, namespace, options).await
}

/// Connects with a Secret that a Cluster could refer to.
pub async fn connect_stored(secret: &Object, options: &LinkOptions) -> Result<Hub, ConnectError> {
    connect(CredentialSecret::new(secret).credentials(None, &[])?, None, options).await
}

async fn connect(
    credentials: Credentials,
    namespace: Option<String>,
    options: &LinkOptions,
) -> Result<Hub, ConnectError> {
    let pool = Arc::new(Pool::new(credentials, None, options.request_timeout)?);
    pool.identify().await?;
    let link = Link::new(UNREGISTERED_NAME, options);
    link.set_state(State::Up(pool.clone()));
    Ok(Hub {
        link,
        id: pool.id().unwrap_or_default().into(),
        default_namespace: namespace.unwrap_or_else(|| "default".into()),
        pool,
    })
}
