//! Argo CD's cluster Secrets, which hold an address and a JSON `config` instead of a kubeconfig.

use serde_json::Value;

use super::fields::Fields;
use super::{
    Authorization, ClientCertificate, CredentialSecret, Credentials, ExecPlugin, Origin, Result,
    parse_server, refuse,
};

pub(super) fn read(secret: &CredentialSecret, origin: Origin) -> Result<Credentials> {
    let Some(server) = secret.text("server") else {
        return refuse("it is labelled as an Argo CD cluster but has no key `server`: add it");
    };
    let config = match serde_json::from_str(secret.text("config").unwrap_or("{}")) {
        Ok(config @ Value::Object(_)) => config,
        _ => return refuse("its key `config` is not the JSON object that Argo CD expects"),
    };
    let config = Fields(&config);
    let tls = config.map("tlsClientConfig")?.unwrap_or(Fields(&Value::Null));
    let insecure = tls.flag("insecure")?;
    Ok(Credentials {
        server: parse_server(server)?,
        certificate_authority: tls.pem("caData")?.filter(|_| !insecure),
        insecure,
        tls_server_name: tls.string("serverName")?,
        proxy_url: config.string("proxyUrl")?,
        client_certificate: ClientCertificate::pair(tls.pem("certData")?, tls.pem("keyData")?)?,
        authorization: read_authorization(config, origin)?,
        impersonation: Vec::new(),
    })
}

fn read_authorization(config: Fields, origin: Origin) -> Result<Authorization> {
    let plugin = if let Some(aws) = config.map("awsAuthConfig")? {
        aws_plugin(aws)?
    } else if let Some(exec) = config.map("execProviderConfig")? {
        let variables = exec.map("env")?.and_then(|env| env.0.as_object());
        let variable = |(name, value): (&String, &Value)| match value.as_str() {
            Some(value) => Ok((name.clone(), value.to_owned())),
            None => refuse("every value of execProviderConfig.env must be text"),
        };
        let env = variables.into_iter().flatten().map(variable).collect::<Result<_>>()?;
        ExecPlugin::read(exec, env, exec.0["config"].clone())?
    } else {
        let (token, username) = (config.text("bearerToken")?, config.text("username")?);
        let fixed = Authorization::fixed(token, username, config.text("password")?)?;
        return Ok(fixed.unwrap_or_default());
    };
    Ok(Authorization::Plugin(Box::new(plugin.permitted(origin)?)))
}

/// Argo CD has this login built in; the AWS CLI gives the same token.
fn aws_plugin(aws: Fields) -> Result<ExecPlugin> {
    let mut args = ["eks", "get-token", "--output=json"].map(String::from).to_vec();
    for (field, flag) in
        [("clusterName", "cluster-name"), ("roleARN", "role-arn"), ("profile", "profile")]
    {
        args.extend(aws.text(field)?.map(|value| format!("--{flag}={value}")));
    }
    Ok(ExecPlugin::new("aws", args))
}
