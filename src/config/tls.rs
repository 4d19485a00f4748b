//! PEM files, and `tls_config`: whom an HTTP client trusts, and which certificate it shows.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, anyhow, bail, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, SupportedProtocolVersion};
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::Files;
use super::x509_v1::{ClientVerifier, verify_tls12_signature, verify_tls13_signature};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    /// Trust these authorities instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// A client certificate, with `key_file`.
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// The name that the target's certificate must have, where it is not the target's host.
    pub server_name: Option<String>,
    /// Accept any certificate.
    #[serde(default)]
    pub insecure_skip_verify: bool,
    #[serde(default)]
    pub min_version: TlsVersion,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum TlsVersion {
    #[default]
    Tls12,
    Tls13,
}

pub static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

impl TlsVersion {
    pub fn and_later(self) -> &'static [&'static SupportedProtocolVersion] {
        static ONLY_1_3: &[&SupportedProtocolVersion] = &[&rustls::version::TLS13];
        match self {
            TlsVersion::Tls12 => rustls::ALL_VERSIONS,
            TlsVersion::Tls13 => ONLY_1_3,
        }
    }
}

fn read_pem(path: &Path, files: &mut Files) -> anyhow::Result<String> {
    // A key pasted where its path belongs must not come back in the error.
    if path.to_string_lossy().contains("-----BEGIN") {
        bail!("expected the path of a PEM file, not its content");
    }
    files.read(path)
}

fn certificates(path: &Path, files: &mut Files) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(read_pem(path, files)?.as_bytes()).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| anyhow!("{} holds no PEM certificate", path.display()))
}

/// The certificate authorities in a PEM file.
pub fn authorities(path: &Path, files: &mut Files) -> anyhow::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(path, files)?);
    ensure!(!roots.is_empty(), "{} holds no usable certificate", path.display());
    Ok(Arc::new(roots))
}

/// Our own certificate and its key, for either end of a connection.
pub fn identity(
    cert_file: &Path,
    key_file: &Path,
    files: &mut Files,
) -> anyhow::Result<Arc<SingleCertAndKey>> {
    let chain = certificates(cert_file, files).context("cert_file")?;
    let key = PrivateKeyDer::from_pem_slice(read_pem(key_file, files).context("key_file")?.as_bytes())
        .map_err(|_| anyhow!("key_file: {} holds no unencrypted PEM private key", key_file.display()))?;
    let key = PROVIDER.key_provider.load_private_key(key).context("key_file")?;
    // rustls's own comparison refuses X.509 v1 certificates, which Pulsar's guide makes for clients.
    // Whether to accept one is for the other end to say.
    let fits = key.public_key().is_none_or(|public| memchr::memmem::find(&chain[0], &public).is_some());
    ensure!(fits, "key_file does not fit cert_file");
    Ok(Arc::new(CertifiedKey::new(chain, key).into()))
}

/// How a server checks its clients' certificates. If they are `optional`, a client may also show none.
pub fn client_verifier(
    authorities: Arc<RootCertStore>,
    optional: bool,
) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let builder = WebPkiClientVerifier::builder_with_provider(authorities.clone(), PROVIDER.clone());
    let other_versions = if optional { builder.allow_unauthenticated() } else { builder }.build()?;
    Ok(Arc::new(ClientVerifier {
        other_versions,
        authorities,
        algorithms: PROVIDER.signature_verification_algorithms,
    }))
}

pub fn client_config(config: &TlsConfig, files: &mut Files) -> anyhow::Result<ClientConfig> {
    let trust = match &config.ca_file {
        _ if config.insecure_skip_verify => Trust::Anyone,
        None => Trust::System,
        Some(path) => {
            let roots = authorities(path, files).context("ca_file")?;
            Trust::Own(WebPkiServerVerifier::builder_with_provider(roots, PROVIDER.clone()).build()?)
        }
    };
    let name = config.server_name.clone().map(ServerName::try_from).transpose().context("server_name")?;
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(config.min_version.and_later())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { trust, name }));
    match (&config.cert_file, &config.key_file) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(certificate), Some(key)) => {
            Ok(builder.with_client_cert_resolver(identity(certificate, key, files)?))
        }
        _ => bail!("cert_file and key_file go together: give both"),
    }
}

#[derive(Debug)]
enum Trust {
    Own(Arc<WebPkiServerVerifier>),
    System,
    Anyone,
}

/// Loaded at the first handshake, so that plain HTTP needs no certificate store.
static SYSTEM: LazyLock<Result<rustls_platform_verifier::Verifier, rustls::Error>> =
    LazyLock::new(|| rustls_platform_verifier::Verifier::new(PROVIDER.clone()));

/// Adds `server_name` and `insecure_skip_verify` to rustls's own verifiers.
#[derive(Debug)]
struct Verifier {
    trust: Trust,
    name: Option<ServerName<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verifier: &dyn ServerCertVerifier = match &self.trust {
            Trust::Own(verifier) => &**verifier,
            Trust::System => SYSTEM.as_ref().map_err(Clone::clone)?,
            Trust::Anyone => return Ok(ServerCertVerified::assertion()),
        };
        verifier.verify_server_cert(certificate, intermediates, self.name.as_ref().unwrap_or(host), ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
