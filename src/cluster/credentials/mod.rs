//! Where a cluster is and how we prove who we are, read from a kubeconfig or a Secret.
//!
//! A kubeconfig can name files to read and programs to run. One from a Secret was written by
//! someone who may have no right to the daemon's own files, so it gets neither unless
//! `--allow-exec-plugin` names the program. No error here quotes a credential.

mod argocd;
mod exec;
mod fields;
mod kubeconfig;
mod local;
mod secret;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderName, HeaderValue, Uri};

pub use exec::ExecPlugin;
pub use local::{load_local, read_token};
pub use secret::{CredentialSecret, choose_endpoint};

/// Why credentials cannot be used, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CredentialError(pub(super) String);

type Result<T> = std::result::Result<T, CredentialError>;

fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(CredentialError(message.into()))
}

/// Where a kubeconfig came from, which decides what it may do.
#[derive(Clone, Copy)]
enum Origin<'a> {
    /// A file of the user's own. Its paths are relative to this folder.
    File {
        folder: &'a Path,
    },
    Secret {
        allowed_plugins: &'a [String],
    },
}

/// Everything needed to connect to one API server. It has no `Debug`, so that no log can print it.
#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    pub server: Uri,
    /// PEM. Without it the system's roots are trusted.
    pub certificate_authority: Option<Vec<u8>>,
    pub insecure: bool,
    pub tls_server_name: Option<String>,
    pub proxy_url: Option<String>,
    pub(super) client_certificate: Option<ClientCertificate>,
    pub(super) authorization: Authorization,
    pub(super) impersonation: Vec<(HeaderName, HeaderValue)>,
}

/// A certificate chain and its key, as PEM.
#[derive(Clone, PartialEq)]
pub struct ClientCertificate {
    pub chain: Vec<u8>,
    pub key: Vec<u8>,
}

/// Where the Authorization header comes from.
#[derive(Clone, Default, PartialEq)]
pub enum Authorization {
    #[default]
    None,
    Fixed(HeaderValue),
    TokenFile(PathBuf),
    Plugin(Box<ExecPlugin>),
}

impl ClientCertificate {
    fn pair(chain: Option<Vec<u8>>, key: Option<Vec<u8>>) -> Result<Option<Self>> {
        match (chain, key) {
            (Some(chain), Some(key)) => Ok(Some(Self { chain, key })),
            (None, None) => Ok(None),
            (Some(_), None) => refuse("the client certificate has no key: add it"),
            (None, Some(_)) => refuse("the client key has no certificate: add it"),
        }
    }
}

impl Authorization {
    /// A token or a password, if exactly one of them is given.
    fn fixed(
        token: Option<&str>,
        username: Option<&str>,
        password: Option<&str>,
    ) -> Result<Option<Self>> {
        let header = match (token, username) {
            (Some(_), Some(_)) => return refuse("both a token and a username are set: keep one"),
            (Some(token), None) => bearer(token)?,
            (None, Some(username)) => {
                let pair = format!("{username}:{}", password.unwrap_or_default());
                sensitive(&format!("Basic {}", STANDARD.encode(pair)))?
            }
            (None, None) => return Ok(None),
        };
        Ok(Some(Self::Fixed(header)))
    }
}

fn bearer(token: &str) -> Result<HeaderValue> {
    match token.trim() {
        "" => refuse("the token is empty"),
        token if !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            refuse("the token has a space, a line break or an odd character inside: paste it again")
        }
        token => sensitive(&format!("Bearer {token}")),
    }
}

fn sensitive(text: &str) -> Result<HeaderValue> {
    let Ok(mut header) = HeaderValue::from_str(text) else {
        return refuse("the credentials have a character that HTTP cannot carry");
    };
    header.set_sensitive(true);
    Ok(header)
}

/// A server's URL. As in kubectl, a bare host means HTTPS.
pub fn parse_server(address: &str) -> Result<Uri> {
    let address = address.trim().trim_end_matches('/');
    let scheme = if address.contains("://") { "" } else { "https://" };
    let problem = match format!("{scheme}{address}").parse::<Uri>() {
        Ok(uri) if !matches!(uri.scheme_str(), Some("https" | "http")) => "is not HTTPS or HTTP",
        Ok(uri) if uri.query().is_some() => "has a query",
        Ok(uri) => match uri.authority().map(|authority| (authority.as_str(), authority.host())) {
            Some((authority, _)) if authority.contains('@') => "has a user name in it",
            None | Some((_, "")) => "has no host",
            Some((authority, host)) if authority != host && uri.port().is_none() => {
                "has a bad port"
            }
            Some(_) => return Ok(uri),
        },
        Err(_) => "is not a URL",
    };
    refuse(format!("the server address {problem}: write it as https://host:port"))
}
