//! Throwaway certificate authorities.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use promprune::config::tls::PROVIDER;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SigningKey};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new(name: &str) -> Authority {
        let mut own = CertificateParams::default();
        own.distinguished_name.push(DnType::CommonName, name);
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Authority(CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, host: &str) -> Issued {
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        Issued { certificate: certificate.pem(), key: key.serialize_pem() }
    }

    /// A certificate with no version field and no extensions, as `openssl x509 -req` makes for Pulsar's clients.
    pub fn issue_version_1(&self, last_year: i32) -> Issued {
        let items = |der: &[u8]| {
            yasna::parse_der(der, |reader| reader.collect_sequence_of(|item| item.read_der())).unwrap()
        };
        let sequence = |items: &[Vec<u8>]| {
            yasna::construct_der(|writer| {
                writer.write_sequence(|writer| items.iter().for_each(|item| writer.next().write_der(item)))
            })
        };
        let key = KeyPair::generate().unwrap();
        let mut parameters = CertificateParams::default();
        parameters.not_after = rcgen::date_time_ymd(last_year, 12, 31);
        let version_3 = items(parameters.signed_by(&key, &self.0).unwrap().der());
        let signed_part = sequence(&items(&version_3[0])[1..7]);
        let signature = self.0.key().sign(&signed_part).unwrap();
        let signature =
            yasna::construct_der(|writer| writer.write_bitvec_bytes(&signature, signature.len() * 8));
        let der = BASE64_STANDARD.encode(sequence(&[signed_part, version_3[1].clone(), signature]));
        let certificate = format!("-----BEGIN CERTIFICATE-----\n{der}\n-----END CERTIFICATE-----\n");
        Issued { certificate, key: key.serialize_pem() }
    }

    /// A server for `host`, which asks for a certificate signed by `clients` if that is given.
    pub fn server(&self, host: &str, clients: Option<&Authority>) -> Option<Arc<rustls::ServerConfig>> {
        let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |clients| {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(clients.0.der().clone()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), PROVIDER.clone()).build().unwrap()
        });
        let issued = self.issue(host);
        let chain = vec![PemObject::from_pem_slice(issued.certificate.as_bytes()).unwrap()];
        let config = rustls::ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(issued.key.as_bytes()).unwrap());
        Some(Arc::new(config.unwrap()))
    }
}
