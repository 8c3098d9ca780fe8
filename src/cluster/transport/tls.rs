//! Whom we trust, and the client certificate that we show.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    ResolvesClientCert, Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, InconsistentKeys, RootCertStore,
    SignatureScheme,
};

use crate::cluster::credentials::{ClientCertificate, CredentialError, Credentials};

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is the provider that kube brings"
)]
static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// The configuration for an API server.
pub fn for_server(
    credentials: &Credentials,
    identity: Arc<ClientIdentity>,
) -> Result<Arc<ClientConfig>, CredentialError> {
    let trust = match &credentials.certificate_authority {
        _ if credentials.insecure => Trust::Anyone,
        Some(pem) => Trust::bundle(pem, RootCertStore::empty())?,
        None => Trust::system(),
    };
    configure(trust, identity, &["h2", "http/1.1"])
}

/// The configuration for an HTTPS proxy, which the system or the cluster's authority vouches for.
pub fn for_proxy(credentials: &Credentials) -> Result<Arc<ClientConfig>, CredentialError> {
    let trust = match &credentials.certificate_authority {
        _ if credentials.insecure => Trust::Anyone,
        Some(pem) => Trust::bundle(pem, RootCertStore::clone(&SYSTEM_ROOTS))?,
        None => Trust::system(),
    };
    configure(trust, Arc::default(), &["http/1.1"])
}

fn configure(
    trust: Trust,
    identity: Arc<ClientIdentity>,
    protocols: &[&str],
) -> Result<Arc<ClientConfig>, CredentialError> {
    let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| CredentialError(format!("cannot set up TLS: {error}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust))
        .with_client_cert_resolver(identity);
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    // A resumed session would keep a client certificate that a plugin has since replaced.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

fn read_certificates(
    pem: &[u8],
    what: &str,
) -> Result<Vec<CertificateDer<'static>>, CredentialError> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(CredentialError(format!("the {what} is not a certificate in PEM: replace it"))),
    }
}

/// The client certificate, which a plugin may replace at any time.
#[derive(Default)]
pub struct ClientIdentity(Mutex<Option<Arc<CertifiedKey>>>);

impl ClientIdentity {
    /// Tells whether this replaced a different certificate.
    pub fn set(&self, certificate: &ClientCertificate) -> Result<bool, CredentialError> {
        let chain = read_certificates(&certificate.chain, "client certificate")?;
        let key = PrivateKeyDer::from_pem_slice(&certificate.key).ok();
        let Some(key) = key.and_then(|key| PROVIDER.key_provider.load_private_key(key).ok()) else {
            return Err(CredentialError(
                "the client key is not unencrypted PEM of an RSA (2048 bits or more), P-256, \
                 P-384 or Ed25519 key: replace it"
                    .into(),
            ));
        };
        let new = Arc::new(CertifiedKey::new(chain, key));
        // Any other error only means that rustls cannot read the certificate, as with the X.509
        // version 1 that `openssl x509 -req` makes. The server can.
        if new.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            return Err(CredentialError(
                "the client key does not belong to the client certificate: replace both".into(),
            ));
        }
        Ok(self.0.lock().replace(new.clone()).is_some_and(|old| old.cert != new.cert))
    }
}

impl std::fmt::Debug for ClientIdentity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("ClientIdentity")
    }
}

impl ResolvesClientCert for ClientIdentity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.lock().clone()
    }

    fn has_certs(&self) -> bool {
        self.0.lock().is_some()
    }
}

#[derive(Debug)]
enum Trust {
    /// `insecure-skip-tls-verify`.
    Anyone,
    Roots {
        roots: Arc<RootCertStore>,
        bundle: Vec<CertificateDer<'static>>,
    },
}

impl Trust {
    fn system() -> Self {
        Self::Roots { roots: SYSTEM_ROOTS.clone(), bundle: Vec::new() }
    }

    fn bundle(pem: &[u8], mut roots: RootCertStore) -> Result<Self, CredentialError> {
        let bundle = read_certificates(pem, "certificate authority")?;
        if let (0, _) = roots.add_parsable_certificates(bundle.iter().cloned()) {
            return Err(CredentialError("the certificate authority is damaged: replace it".into()));
        }
        Ok(Self::Roots { roots: Arc::new(roots), bundle })
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Self::Roots { roots, bundle } = self {
            let parsed = ParsedCertificate::try_from(leaf)?;
            let algorithms = PROVIDER.signature_verification_algorithms.all;
            let chained = verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            );
            match chained {
                // Like kubectl, accept a server that shows the very certificate we were given,
                // although that one is an authority or has an unknown issuer. Its dates are
                // checked before either.
                Err(Error::InvalidCertificate(
                    CertificateError::Other(_) | CertificateError::UnknownIssuer,
                )) if bundle.contains(leaf) => {}
                chained => chained?,
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

/// Why a handshake failed, with the remedy, and without the current time that rustls would add:
/// the words go into a status, which must not change on every try.
pub fn explain(error: &std::io::Error) -> String {
    use CertificateError::*;
    let Some(Error::InvalidCertificate(problem)) = error.get_ref().and_then(|e| e.downcast_ref())
    else {
        return format!("the TLS handshake failed: {error}");
    };
    let problem = match problem {
        Expired | ExpiredContext { .. } => "has expired: renew it",
        NotValidYet | NotValidYetContext { .. } => "is not valid yet: check the clocks",
        NotValidForName | NotValidForNameContext { .. } => {
            "is for another name: correct the address, or set tls-server-name"
        }
        UnknownIssuer | BadSignature => {
            "is signed by an unknown authority: update certificate-authority-data"
        }
        other => return format!("the server's certificate is refused: {other}"),
    };
    format!("the server's certificate {problem}")
}
