//! The process's own credentials, found as kubectl finds them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use http::HeaderValue;

use super::kubeconfig::{self, Kubeconfig};
use super::{
    Authorization, CredentialError, Credentials, Origin, Result, bearer, parse_server, refuse,
};
use crate::object::MAX_BYTES;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Credentials and their default namespace, from the given file, else `KUBECONFIG`, else
/// `~/.kube/config`, else the pod's service account.
pub fn load_local(
    file: Option<&Path>,
    context: Option<&str>,
) -> Result<(Credentials, Option<String>)> {
    let paths = match file {
        Some(file) => vec![file.to_owned()],
        None => default_paths()?,
    };
    if paths.is_empty() {
        return match context {
            Some(context) => refuse(format!(
                "there is no kubeconfig to find the context {context:?} in: pass --kubeconfig"
            )),
            None => in_cluster(),
        };
    }
    let blame = |paths: &[PathBuf], error| {
        let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        CredentialError(format!("cannot use the kubeconfig {}: {error}", names.join(", ")))
    };
    let mut files = Vec::new();
    for path in &paths {
        let origin = Origin::File { folder: path.parent().unwrap_or(Path::new("")) };
        let file = Kubeconfig::parse(&read_file(path)?, origin);
        files.push(file.map_err(|error| blame(std::slice::from_ref(path), error))?);
    }
    kubeconfig::resolve(&files, context).map_err(|error| blame(&paths, error))
}

fn default_paths() -> Result<Vec<PathBuf>> {
    let Some(list) = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        let home = env::home_dir().map(|home| home.join(".kube/config"));
        return Ok(home.into_iter().filter(|path| path.exists()).collect());
    };
    let mut paths = Vec::new();
    for path in env::split_paths(&list) {
        if path.exists() && !paths.contains(&path) {
            paths.push(path);
        }
    }
    if paths.is_empty() {
        // Falling back would act on a cluster that the user did not mean.
        return refuse(format!("no file of KUBECONFIG={} exists: correct it", list.display()));
    }
    Ok(paths)
}

fn in_cluster() -> Result<(Credentials, Option<String>)> {
    let (Ok(host), Ok(port)) =
        (env::var("KUBERNETES_SERVICE_HOST"), env::var("KUBERNETES_SERVICE_PORT"))
    else {
        return refuse(
            "found no kubeconfig, and this is not a pod: pass --kubeconfig or set KUBECONFIG",
        );
    };
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let folder = Path::new(SERVICE_ACCOUNT);
    let credentials = Credentials {
        server: parse_server(&format!("{host}:{port}"))?,
        certificate_authority: Some(read_file(&folder.join("ca.crt"))?),
        authorization: Authorization::TokenFile(folder.join("token")),
        ..Credentials::default()
    };
    let namespace = fs::read_to_string(folder.join("namespace")).ok();
    Ok((credentials, namespace.map(|namespace| namespace.trim().to_owned())))
}

pub fn read_token(path: &Path) -> Result<HeaderValue> {
    bearer(&String::from_utf8_lossy(&read_file(path)?))
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = |file: fs::File| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    match fs::File::open(path).and_then(read) {
        Ok(length) if length <= MAX_BYTES => Ok(bytes),
        Ok(_) => refuse(format!("{} is larger than the limit of 64 MiB", path.display())),
        Err(error) => refuse(format!("cannot read {}: {error}", path.display())),
    }
}
