//! Turns one or more kubeconfigs and a choice of context into credentials.

use http::{HeaderName, HeaderValue};
use serde_json::Value;

use super::fields::Fields;
use super::local::{read_file, read_token};
use super::{
    Authorization, ClientCertificate, CredentialError, Credentials, ExecPlugin, Origin, Result,
    bearer, parse_server, refuse,
};
use crate::yaml;

pub struct Kubeconfig<'a> {
    document: Value,
    origin: Origin<'a>,
}

/// A named cluster, user or context.
#[derive(Clone, Copy)]
struct Entry<'a> {
    fields: Fields<'a>,
    origin: Origin<'a>,
}

impl<'a> Kubeconfig<'a> {
    pub(super) fn parse(bytes: &[u8], origin: Origin<'a>) -> Result<Self> {
        let mut documents = yaml::parse_documents(bytes)
            .map_err(|error| CredentialError(format!("it is not YAML or JSON: {error}")))?;
        let document = match documents.as_mut_slice() {
            [] => Value::Null,
            [only] if !only.value.is_object() => {
                return refuse("it is not a kubeconfig: was it encoded with base64 twice?");
            }
            [only] => match only.repeated_keys.first() {
                None => only.value.take(),
                Some((line, _)) => {
                    return refuse(format!(
                        "line {line} repeats a key, as if two kubeconfigs were joined: keep one"
                    ));
                }
            },
            several => return refuse(format!("it holds {} documents: keep one", several.len())),
        };
        Ok(Self { document, origin })
    }

    fn fields(&self) -> Fields<'_> {
        Fields(&self.document)
    }
}

/// The credentials and default namespace of a context. Among several files the first to define a
/// name wins, as in kubectl.
pub fn resolve(
    files: &[Kubeconfig],
    context: Option<&str>,
) -> Result<(Credentials, Option<String>)> {
    let mut chosen = context.map(str::to_owned);
    for file in files {
        chosen = chosen.or(file.fields().scalar("current-context")?);
    }
    let context = match chosen {
        Some(name) => Some(find(files, "context", &name)?),
        None => only(files, "context")?,
    };
    let (cluster, user, namespace) = match context {
        Some(Entry { fields, .. }) => {
            let named = |what| fields.scalar(what)?.map(|n| find(files, what, &n)).transpose();
            (named("cluster")?, named("user")?, fields.scalar("namespace")?)
        }
        None => (only(files, "cluster")?, only(files, "user")?, None),
    };
    let Some(cluster) = cluster else {
        return refuse(
            "it names no cluster: export one with `kubectl config view --minify --flatten`",
        );
    };
    let mut credentials = read_cluster(cluster)?;
    if let Some(user) = user {
        credentials.client_certificate =
            ClientCertificate::pair(user.pem("client-certificate")?, user.pem("client-key")?)?;
        credentials.authorization = read_authorization(user, cluster)?;
        credentials.impersonation = read_impersonation(user.fields)?;
    }
    Ok((credentials, namespace))
}

/// The names and entries of one file's `clusters`, `users` or `contexts`.
fn entries<'a>(file: &'a Kubeconfig, what: &str) -> Result<Vec<(String, Entry<'a>)>> {
    let read = |item| {
        let item = Fields(item);
        let fields = item.map(what)?.unwrap_or(Fields(&Value::Null));
        Ok((item.scalar("name")?.unwrap_or_default(), Entry { fields, origin: file.origin }))
    };
    file.fields().list(&format!("{what}s"))?.iter().map(read).collect()
}

fn find<'a>(files: &'a [Kubeconfig], what: &str, name: &str) -> Result<Entry<'a>> {
    // Even a name is part of a Secret's value, so only those of local files are shown.
    let shown = match files.first().map(|file| file.origin) {
        Some(Origin::File { .. }) => format!("the {what} {name:?}"),
        _ => format!("the {what} that it selects"),
    };
    for file in files {
        let mut found = entries(file, what)?.into_iter().filter(|(other, _)| other == name);
        if let Some((_, first)) = found.next() {
            if found.any(|(_, other)| other.fields.0 != first.fields.0) {
                return refuse(format!("{shown} is defined twice, differently: keep one"));
            }
            return Ok(first);
        }
    }
    refuse(format!("{shown} is not among its {what}s: correct the name"))
}

fn only<'a>(files: &'a [Kubeconfig], what: &str) -> Result<Option<Entry<'a>>> {
    let mut all = Vec::new();
    for file in files {
        all.extend(entries(file, what)?);
    }
    match all.as_slice() {
        [] => Ok(None),
        [(_, entry)] => Ok(Some(*entry)),
        _ => refuse(format!(
            "it has {} {what}s and no current-context: set current-context, or keep one",
            all.len()
        )),
    }
}

fn read_cluster(cluster: Entry) -> Result<Credentials> {
    let Some(server) = cluster.fields.text("server")? else {
        return refuse("its cluster has no server: add the address");
    };
    let certificate_authority = cluster.pem("certificate-authority")?;
    let insecure = cluster.fields.flag("insecure-skip-tls-verify")?;
    if insecure && certificate_authority.is_some() {
        return refuse(
            "it has both a certificate authority and insecure-skip-tls-verify: keep one",
        );
    }
    Ok(Credentials {
        server: parse_server(server)?,
        certificate_authority,
        insecure,
        tls_server_name: cluster.fields.string("tls-server-name")?,
        proxy_url: cluster.fields.string("proxy-url")?,
        ..Credentials::default()
    })
}

fn read_authorization(user: Entry, cluster: Entry) -> Result<Authorization> {
    let fields = user.fields;
    let token_file = user.path("tokenFile")?;
    let plugin = fields
        .map("exec")?
        .map(|exec| ExecPlugin::from_kubeconfig(exec, cluster.fields, user.origin))
        .transpose()?;
    if let Some(path) = token_file {
        read_token(&path)?;
        return Ok(Authorization::TokenFile(path));
    }
    let (token, username) = (fields.text("token")?, fields.text("username")?);
    if token == Some("REDACTED") {
        return refuse(
            "token was left out by `kubectl config view`: export it again with --flatten",
        );
    }
    if let Some(fixed) = Authorization::fixed(token, username, fields.text("password")?)? {
        return Ok(fixed);
    }
    if let Some(plugin) = plugin {
        return Ok(Authorization::Plugin(Box::new(plugin)));
    }
    let Some(provider) = fields.map("auth-provider")? else { return Ok(Authorization::None) };
    match (provider.text("name")?, Fields(&provider.0["config"]).text("id-token")?) {
        (Some("oidc"), Some(token)) => Ok(Authorization::Fixed(bearer(token)?)),
        _ => refuse(
            "auth-provider is not supported, and its program is never run: use a token, a client \
             certificate or an exec plugin",
        ),
    }
}

fn read_impersonation(user: Fields) -> Result<Vec<(HeaderName, HeaderValue)>> {
    let mut headers = Vec::new();
    let mut add = |name: &str, values: Vec<String>| {
        for value in values {
            match (format!("impersonate-{name}").parse(), value.parse()) {
                (Ok(name), Ok(value)) => headers.push((name, value)),
                _ => return refuse("an `as` field has a character that HTTP cannot carry"),
            }
        }
        Ok(())
    };
    add("user", user.string("as")?.into_iter().collect())?;
    add("uid", user.scalar("as-uid")?.into_iter().collect())?;
    add("group", user.strings("as-groups")?)?;
    if let Some(extra) = user.map("as-user-extra")? {
        for key in extra.0.as_object().into_iter().flat_map(|map| map.keys()) {
            let encoded: String = form_urlencoded::byte_serialize(key.as_bytes()).collect();
            let values = extra.strings(key).or_else(|_| refuse("as-user-extra must hold lists"))?;
            add(&format!("extra-{encoded}"), values)?;
        }
    }
    Ok(headers)
}

impl Entry<'_> {
    /// The only way from a kubeconfig to a file.
    fn path(self, name: &str) -> Result<Option<std::path::PathBuf>> {
        match (self.fields.text(name)?, self.origin) {
            (None, _) => Ok(None),
            (Some(path), Origin::File { folder }) => Ok(Some(folder.join(path))),
            (Some(_), Origin::Secret { .. }) => refuse(format!(
                "{name} names a file, which a kubeconfig from a Secret may not read: put the \
                 content inline, as `kubectl config view --minify --flatten` does"
            )),
        }
    }

    fn pem(self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path(name)?;
        match self.fields.pem(&format!("{name}-data"))? {
            Some(inline) => Ok(Some(inline)),
            None => path.as_deref().map(read_file).transpose(),
        }
    }
}
