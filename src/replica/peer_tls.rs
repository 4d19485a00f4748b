//! TLS between replicas. Each makes a key when it starts, and the Lease says which keys are replicas'.
//!
//! So replicas need no certificate and no shared secret, whatever protects the main listener.

use std::sync::Arc;

use anyhow::Context;
use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, PeerIncompatible,
    ServerConfig, SignatureScheme,
};

use super::record::Key;
use crate::config::tls::PROVIDER;

/// The DER that stands before the 32 bytes of an Ed25519 private key, and of a public key (RFC 8410).
const PRIVATE_KEY_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
const PUBLIC_KEY_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

pub(super) struct Identity {
    pub key: Key,
    signer: Arc<CertifiedKey>,
}

impl Identity {
    pub fn generate() -> anyhow::Result<Identity> {
        let mut secret = [0; 32];
        PROVIDER.secure_random.fill(&mut secret).ok().context("the system has no random numbers")?;
        let private_key = PrivatePkcs8KeyDer::from([PRIVATE_KEY_PREFIX, &secret].concat());
        let signer = PROVIDER.key_provider.load_private_key(private_key.into())?;
        let public_key = signer.public_key().context("the key has no public half")?.to_vec();
        let key = key_of(&public_key).context("the key is not an Ed25519 key")?;
        Ok(Identity { key, signer: Arc::new(CertifiedKey::new(vec![public_key.into()], signer)) })
    }

    /// Talks only to the owner of `server`.
    pub fn client_config(&self, server: Key) -> Result<ClientConfig, Error> {
        Ok(ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(OneServer(server)))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(self.signer.clone()))))
    }

    /// Makes a client prove that it owns a key. The caller must then check that key against the Lease.
    pub fn server_config(&self) -> Result<ServerConfig, Error> {
        let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(Arc::new(AnyClient))
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(self.signer.clone())));
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

/// The key in what a peer presented in place of a certificate.
pub(super) fn key_of(presented: &[u8]) -> Option<Key> {
    presented.strip_prefix(PUBLIC_KEY_PREFIX)?.try_into().ok().map(Key)
}

type SignatureCheck = Result<HandshakeSignatureValid, Error>;

fn check_signature(message: &[u8], key: &[u8], signed: &DigitallySignedStruct) -> SignatureCheck {
    let key = SubjectPublicKeyInfoDer::from(key);
    verify_tls13_signature_with_raw_key(message, &key, signed, &PROVIDER.signature_verification_algorithms)
}

#[derive(Debug)]
struct OneServer(Key);

impl ServerCertVerifier for OneServer {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match key_of(presented) == Some(self.0) {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(CertificateError::ApplicationVerificationFailure.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> SignatureCheck {
        Err(PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> SignatureCheck {
        check_signature(message, key, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

#[derive(Debug)]
struct AnyClient;

impl ClientCertVerifier for AnyClient {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> SignatureCheck {
        Err(PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> SignatureCheck {
        check_signature(message, key, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}
