//! PEM files and the TLS settings for reaching targets. The listener shares the file readers.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, anyhow, bail};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, SupportedProtocolVersion};

use super::config::TlsConfig;
pub use super::config::TlsVersion;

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

/// Reads the files that a config names, and remembers them so that a change can trigger a reload.
pub struct Files {
    base: PathBuf,
    pub read: Vec<PathBuf>,
}

impl Files {
    pub fn new(base: &Path) -> Files {
        Files { base: base.to_owned(), read: Vec::new() }
    }

    /// The folder from which relative paths start.
    pub fn base(&self) -> &Path {
        &self.base
    }

    fn text(&mut self, path: &Path) -> anyhow::Result<String> {
        // A key pasted where its path belongs must not come back in the error.
        if path.to_string_lossy().contains("-----BEGIN") {
            bail!("expected the path of a PEM file, not its content");
        }
        let path = self.base.join(path);
        self.read.push(path.clone());
        crate::text::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn certificates(&mut self, path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(self.text(path)?.as_bytes()).collect();
        let found = found.ok().filter(|found| !found.is_empty());
        found.ok_or_else(|| anyhow!("{} holds no PEM certificate", path.display()))
    }

    pub fn key(&mut self, path: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
        PrivateKeyDer::from_pem_slice(self.text(path)?.as_bytes())
            .map_err(|_| anyhow!("{} holds no unencrypted PEM private key", path.display()))
    }

    pub fn authorities(&mut self, path: &Path) -> anyhow::Result<Arc<RootCertStore>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.certificates(path)?);
        if roots.is_empty() {
            bail!("{} holds no usable certificate", path.display());
        }
        Ok(Arc::new(roots))
    }
}

pub(super) fn client_config(config: &TlsConfig, files: &mut Files) -> anyhow::Result<ClientConfig> {
    let trust = match &config.ca_file {
        _ if config.insecure_skip_verify => Trust::Anyone,
        None => Trust::System,
        Some(path) => {
            let roots = files.authorities(path).context("ca_file")?;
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
            let chain = files.certificates(certificate).context("cert_file")?;
            let key = files.key(key).context("key_file")?;
            builder.with_client_auth_cert(chain, key).context("key_file does not fit cert_file")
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
