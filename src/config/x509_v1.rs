//! X.509 version 1 certificates, which rustls refuses and Prometheus takes. `openssl x509 -req` makes them
//! when it is given no extensions, as Pulsar's guide does for clients.
//!
//! Such a certificate has no host names and cannot be an authority. So there is little to check: who signed
//! it, its dates, and that the peer has its key. The signatures are checked by rustls's own algorithms.

use std::sync::Arc;

use jiff::civil::DateTime;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, TrustAnchor, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme,
};
use yasna::PCBit;
use yasna::models::TaggedDerValue;
use yasna::tags::{TAG_INTEGER, TAG_SEQUENCE, TAG_UTCTIME};

/// The parts of a version 1 certificate. Names and algorithms are DER without their outer tag.
struct Certificate {
    signed_part: Vec<u8>,
    signature_algorithm: Vec<u8>,
    signature: Vec<u8>,
    issuer: Vec<u8>,
    /// In Unix seconds.
    valid: std::ops::RangeInclusive<i64>,
    /// The whole SubjectPublicKeyInfo.
    key: Vec<u8>,
}

impl Certificate {
    /// `None` for any other version, which is then rustls's to judge.
    fn parse(der: &[u8]) -> Option<Certificate> {
        let [signed_part, algorithm, signature] = items(der)?;
        let [serial, inner_algorithm, issuer, validity, _subject, key] = items(&signed_part)?;
        let [from, to] = items(&validity)?;
        if value(&serial)?.tag() != TAG_INTEGER || inner_algorithm != algorithm {
            return None;
        }
        Some(Certificate {
            signed_part,
            signature_algorithm: value(&algorithm)?.value().to_vec(),
            signature: bits(&signature)?,
            issuer: value(&issuer)?.value().to_vec(),
            valid: seconds(&from)?..=seconds(&to)?,
            key,
        })
    }

    fn is_signed_by(&self, authority: &TrustAnchor, algorithms: &WebPkiSupportedAlgorithms) -> bool {
        let key = authority.subject_public_key_info.to_vec();
        let key = TaggedDerValue::from_tag_pc_and_bytes(TAG_SEQUENCE, PCBit::Constructed, key);
        let key = yasna::construct_der(|writer| writer.write_tagged_der(&key));
        let named = algorithms.all.iter().filter(|one| *one.signature_alg_id() == *self.signature_algorithm);
        // An authority that is limited to certain names cannot vouch for a certificate that has none.
        authority.name_constraints.is_none()
            && *authority.subject == *self.issuer
            && has_signed(&key, named, &self.signed_part, &self.signature)
    }
}

/// The items of a SEQUENCE of exactly `N`, each as DER.
fn items<const N: usize>(der: &[u8]) -> Option<[Vec<u8>; N]> {
    yasna::parse_der(der, |reader| reader.collect_sequence_of(|item| item.read_der())).ok()?.try_into().ok()
}

fn value(der: &[u8]) -> Option<TaggedDerValue> {
    yasna::parse_der(der, |reader| reader.read_tagged_der()).ok()
}

fn bits(der: &[u8]) -> Option<Vec<u8>> {
    yasna::parse_der(der, |reader| reader.read_bitvec_bytes()).ok().map(|(bytes, _)| bytes)
}

fn seconds(der: &[u8]) -> Option<i64> {
    let time = value(der)?;
    let text = str::from_utf8(time.value()).ok()?;
    let century = match time.tag() {
        TAG_UTCTIME if text < "50" => "20",
        TAG_UTCTIME => "19",
        _ => "",
    };
    let time = DateTime::strptime("%Y%m%d%H%M%SZ", format!("{century}{text}")).ok()?;
    Some(time.duration_since(jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0)).as_secs())
}

/// Whether `key`, a SubjectPublicKeyInfo, made `signature` by one of the `algorithms`.
fn has_signed<'a>(
    key: &[u8],
    mut algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let Some((kind, key)) = items(key).and_then(|[kind, key]| value(&kind).zip(bits(&key))) else {
        return false;
    };
    algorithms.any(|one| {
        *one.public_key_alg_id() == *kind.value() && one.verify_signature(&key, message, signature).is_ok()
    })
}

/// As rustls's function of this name, for a certificate of any version.
pub(super) fn verify_tls12_signature(
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Result<HandshakeSignatureValid, Error> {
    let Some(Certificate { key, .. }) = Certificate::parse(certificate) else {
        return crypto::verify_tls12_signature(message, certificate, signed, algorithms);
    };
    let of_scheme =
        algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme).flat_map(|(_, all)| *all);
    match has_signed(&key, of_scheme, message, signed.signature()) {
        true => Ok(HandshakeSignatureValid::assertion()),
        false => Err(CertificateError::BadSignature.into()),
    }
}

/// As rustls's function of this name, for a certificate of any version.
pub(super) fn verify_tls13_signature(
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Result<HandshakeSignatureValid, Error> {
    match Certificate::parse(certificate) {
        Some(Certificate { key, .. }) => {
            crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signed, algorithms)
        }
        None => crypto::verify_tls13_signature(message, certificate, signed, algorithms),
    }
}

/// Also admits a client whose version 1 certificate is signed directly by one of the `authorities`.
#[derive(Debug)]
pub(super) struct ClientVerifier {
    pub other_versions: Arc<dyn ClientCertVerifier>,
    pub authorities: Arc<RootCertStore>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCertVerifier for ClientVerifier {
    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let Some(certificate) = Certificate::parse(certificate) else {
            return self.other_versions.verify_client_cert(certificate, intermediates, now);
        };
        if !self
            .authorities
            .roots
            .iter()
            .any(|authority| certificate.is_signed_by(authority, &self.algorithms))
        {
            return Err(CertificateError::UnknownIssuer.into());
        }
        if !certificate.valid.contains(&now.as_secs().cast_signed()) {
            return Err(CertificateError::Expired.into());
        }
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn client_auth_mandatory(&self) -> bool {
        self.other_versions.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.other_versions.root_hint_subjects()
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.other_versions.supported_verify_schemes()
    }
}
