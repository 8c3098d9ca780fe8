//! Credential plugins: programs that print a token or a client certificate.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::fields::Fields;
use super::{ClientCertificate, CredentialError, Credentials, Origin, Result, bearer, refuse};

const DEFAULT_API_VERSION: &str = "client.authentication.k8s.io/v1beta1";
const EXTENSION: &str = "client.authentication.k8s.io/exec";
const MOST_OUTPUT: u64 = 1 << 20;
const DEADLINE: Duration = Duration::from_secs(30);
/// The user's own plugin may wait for a login in the browser.
const INTERACTIVE_DEADLINE: Duration = Duration::from_secs(300);

/// Variables, and prefixes of variables, that make an allowed program load or run something else.
const HIJACKING_VARIABLES: [&str; 21] = [
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "BASH_",
    "BROWSER",
    "CLOUDSDK_PYTHON",
    "DYLD_",
    "ENV",
    "GCONV_PATH",
    "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES",
    "HOME",
    "JAVA_TOOL_OPTIONS",
    "LD_",
    "MANPAGER",
    "NODE_",
    "OPENSSL_",
    "PAGER",
    "PATH",
    "PERL",
    "PYTHON",
    "RUBY",
    "SHELL",
];

#[derive(Clone, Default, PartialEq)]
pub struct ExecPlugin {
    command: String,
    args: Vec<String>,
    env: Vec<(String, String)>,
    api_version: Option<String>,
    /// The plugin's own settings, if it asks to be told about the cluster.
    cluster_config: Option<Value>,
    /// It comes from the user's own kubeconfig, and so may use the terminal.
    is_local: bool,
}

/// What a plugin printed.
pub struct Issued {
    pub header: Option<HeaderValue>,
    pub certificate: Option<ClientCertificate>,
    pub lifetime: Option<Duration>,
}

impl ExecPlugin {
    pub(super) fn new(command: &str, args: Vec<String>) -> Self {
        Self { command: command.into(), args, ..Self::default() }
    }

    /// Reads the fields that a kubeconfig and Argo CD spell alike.
    pub(super) fn read(exec: Fields, env: Vec<(String, String)>, config: Value) -> Result<Self> {
        let Some(command) = exec.text("command")? else {
            return refuse("the exec plugin has no command");
        };
        Ok(Self {
            env,
            api_version: exec.string("apiVersion")?,
            cluster_config: exec.flag("provideClusterInfo")?.then_some(config),
            ..Self::new(command, exec.strings("args")?)
        })
    }

    pub(super) fn from_kubeconfig(exec: Fields, cluster: Fields, origin: Origin) -> Result<Self> {
        let variable = |item| {
            let text = |field| Fields(item).scalar(field).map(Option::unwrap_or_default);
            Ok((text("name")?, text("value")?))
        };
        let env = exec.list("env")?.iter().map(variable).collect::<Result<_>>()?;
        let extension = cluster.list("extensions")?.iter().find(|item| item["name"] == EXTENSION);
        let config = extension.map(|item| item["extension"].clone()).unwrap_or_default();
        Self::read(exec, env, config)?.permitted(origin)
    }

    /// The gate that every plugin passes before it can be run.
    pub(super) fn permitted(mut self, origin: Origin) -> Result<Self> {
        let allowed_plugins = match origin {
            Origin::Secret { allowed_plugins } => allowed_plugins,
            Origin::File { folder } => {
                if self.command.contains('/') {
                    self.command = folder.join(&self.command).to_string_lossy().into_owned();
                }
                return Ok(Self { is_local: true, ..self });
            }
        };
        if !allowed_plugins.contains(&self.command) {
            return refuse(format!(
                "it would run the exec plugin {}, which is not allowed: use a token or a client \
                 certificate, or name the program, spelled the same, in --allow-exec-plugin",
                self.shown()
            ));
        }
        for (name, _) in &self.env {
            if name.contains('=') {
                return refuse("the exec plugin's env has a name with `=` in it: remove it");
            }
            let hijacks = |known: &&&str| match **known {
                "ENV" | "HOME" | "PATH" => name == **known,
                prefix => name.starts_with(prefix),
            };
            if let Some(known) = HIJACKING_VARIABLES.iter().find(hijacks) {
                return refuse(format!(
                    "the exec plugin's env sets a {known} variable, which could run other \
                     programs: set it on the daemon instead"
                ));
            }
        }
        Ok(self)
    }

    /// The command, if it looks like nothing but a program's name.
    fn shown(&self) -> String {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
        if self.command.len() <= 200 && self.command.bytes().all(is_plain) {
            format!("`{}`", self.command)
        } else {
            "that it names".into()
        }
    }

    pub async fn run(&self, credentials: &Credentials) -> Result<Issued> {
        let deadline = if self.is_local { INTERACTIVE_DEADLINE } else { DEADLINE };
        let output = tokio::time::timeout(deadline, self.output(credentials))
            .await
            .unwrap_or_else(|_| refuse(format!("it did not finish in {deadline:?}")));
        output.and_then(|output| read_output(&output)).map_err(|error| {
            CredentialError(format!("the exec plugin {} failed: {error}", self.shown()))
        })
    }

    async fn output(&self, credentials: &Credentials) -> Result<Vec<u8>> {
        let interactive = self.is_local && std::io::stdin().is_terminal();
        let inherit_if = |inherit| if inherit { Stdio::inherit() } else { Stdio::null() };
        let failed = |error: std::io::Error| CredentialError(format!("cannot run it: {error}"));
        let mut child = Command::new(&self.command)
            .args(&self.args)
            .envs(self.env.iter().cloned())
            .env("KUBERNETES_EXEC_INFO", self.request(credentials, interactive).to_string())
            .stdin(inherit_if(interactive))
            .stdout(Stdio::piped())
            // Its complaints may quote the Secret's arguments and variables.
            .stderr(inherit_if(self.is_local))
            .kill_on_drop(true)
            .spawn()
            .map_err(failed)?;
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MOST_OUTPUT).read_to_end(&mut output).await.map_err(failed)?;
        }
        match child.wait().await.map_err(failed)? {
            status if status.success() => Ok(output),
            status => refuse(format!("{status}; run it by hand to see why")),
        }
    }

    fn request(&self, credentials: &Credentials, interactive: bool) -> Value {
        let mut spec = json!({"interactive": interactive});
        if let Some(config) = &self.cluster_config {
            let authority = credentials.certificate_authority.as_ref();
            spec["cluster"] = json!({
                "server": credentials.server.to_string().trim_end_matches('/'),
                "certificate-authority-data": authority.map(|pem| STANDARD.encode(pem)),
                "insecure-skip-tls-verify": credentials.insecure,
                "tls-server-name": credentials.tls_server_name,
                "proxy-url": credentials.proxy_url,
                "config": config,
            });
        }
        let api_version = self.api_version.as_deref().unwrap_or(DEFAULT_API_VERSION);
        json!({"apiVersion": api_version, "kind": "ExecCredential", "spec": spec})
    }
}

fn read_output(output: &[u8]) -> Result<Issued> {
    let document: Value = serde_json::from_slice(output).unwrap_or_default();
    let status = Fields(&document["status"]);
    let header = status.text("token")?.map(bearer).transpose()?;
    let certificate = ClientCertificate::pair(
        status.pem("clientCertificateData")?,
        status.pem("clientKeyData")?,
    )?;
    if header.is_none() && certificate.is_none() {
        return refuse("it printed no ExecCredential with a token or a client certificate");
    }
    let lifetime = match status.text("expirationTimestamp")?.map(str::parse::<Timestamp>) {
        Some(Ok(end)) => Some(Timestamp::now().duration_until(end).try_into().unwrap_or_default()),
        Some(Err(_)) => return refuse("its expirationTimestamp is not a time"),
        None => None,
    };
    Ok(Issued { header, certificate, lifetime })
}
