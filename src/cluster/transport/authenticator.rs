//! Keeps the Authorization header and the client certificate fresh.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

use super::connection::Proven;
use super::in_turn;
use super::tls::ClientIdentity;
use crate::cluster::credentials::{Authorization, CredentialError, Credentials, read_token};

/// The kubelet replaces a service account's token well before it expires.
const TOKEN_FILE_LIFETIME: Duration = Duration::from_secs(60);
/// Neither a failing plugin nor a refusing server makes us run the plugin more often than this.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(1);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// Cloud plugins are large programs, and a whole fleet's tokens expire together.
static PLUGIN_TURNS: Semaphore = Semaphore::const_new(4);
const PLUGIN_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Authenticator {
    pub identity: Arc<ClientIdentity>,
    held: Mutex<Option<Held>>,
}

struct Held {
    header: Result<Option<HeaderValue>, CredentialError>,
    since: Instant,
    lifetime: Duration,
}

impl Authenticator {
    /// The header to send now. A new client certificate retires the connections made with the old.
    pub async fn header(
        &self,
        credentials: &Credentials,
        connections: &Proven,
    ) -> Result<Option<HeaderValue>, CredentialError> {
        let mut held = self.held.lock().await;
        if let Some(held) = held.as_ref().filter(|held| held.since.elapsed() < held.lifetime) {
            return held.header.clone();
        }
        let renewed = Box::pin(self.renew(credentials, connections)).await;
        let lifetime = renewed.as_ref().map_or(Duration::ZERO, |(_, lifetime)| *lifetime);
        let header = renewed.map(|(header, _)| header);
        let lifetime = lifetime.max(SHORTEST_LIFETIME);
        *held = Some(Held { header: header.clone(), since: Instant::now(), lifetime });
        header
    }

    async fn renew(
        &self,
        credentials: &Credentials,
        connections: &Proven,
    ) -> Result<(Option<HeaderValue>, Duration), CredentialError> {
        match &credentials.authorization {
            Authorization::None => Ok((None, LONGEST_LIFETIME)),
            Authorization::Fixed(header) => Ok((Some(header.clone()), LONGEST_LIFETIME)),
            Authorization::TokenFile(path) => Ok((Some(read_token(path)?), TOKEN_FILE_LIFETIME)),
            Authorization::Plugin(plugin) => {
                let run = plugin.run(credentials);
                let issued = in_turn(&PLUGIN_TURNS, PLUGIN_PATIENCE, run).await?;
                if let Some(certificate) = &issued.certificate
                    && self.identity.set(certificate)?
                {
                    connections.retire_all();
                }
                // Renewed early, so that no request is under way with a token that just expired.
                Ok((issued.header, issued.lifetime.map_or(LONGEST_LIFETIME, |all| all / 10 * 9)))
            }
        }
    }

    /// The server refused what we sent, so ask the file or the plugin again.
    pub fn refused(&self) {
        // If the lock is taken, a renewal is under way or the next refusal will do this.
        if let Ok(mut held) = self.held.try_lock()
            && let Some(held) = held.as_mut()
        {
            held.lifetime = SHORTEST_LIFETIME;
        }
    }
}
