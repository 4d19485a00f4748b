//! The listener's own protection: TLS, client certificates and passwords, as in Prometheus's web config.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use axum::http::HeaderValue;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

use crate::config::tls::{self, PROVIDER, TlsVersion};
use crate::config::{Files, Period, or_default, positive};
use crate::sync::lock;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebConfig {
    pub tls_server_config: Option<TlsServerConfig>,
    /// User names and bcrypt hashes of their passwords.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub basic_auth_users: BTreeMap<String, SecretString>,
    /// How long a client may take over a request, over reading a response, and between them. The default is 2m.
    pub idle_timeout: Option<Period>,
    /// Beyond this many connections, idle ones are closed. The default is 512.
    pub max_connections: Option<usize>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsServerConfig {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    /// The authorities that sign client certificates.
    pub client_ca_file: Option<PathBuf>,
    /// The default is `RequireAndVerifyClientCert` with `client_ca_file`, and `NoClientCert` without.
    pub client_auth_type: Option<ClientAuth>,
    #[serde(default)]
    pub min_version: TlsVersion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum ClientAuth {
    NoClientCert,
    VerifyClientCertIfGiven,
    RequireAndVerifyClientCert,
}

pub(super) struct Web {
    pub tls: Option<TlsAcceptor>,
    pub idle_timeout: Duration,
    pub max_connections: usize,
    /// No client gets in without a password or a certificate.
    pub asks_for_credentials: bool,
    users: BTreeMap<String, SecretString>,
    /// Headers that have passed. bcrypt is slow by design, and Prometheus sends the same one each time.
    accepted: Mutex<HashSet<HeaderValue>>,
    /// One check at a time, so that guessing can take no more than one core.
    checking: Arc<tokio::sync::Mutex<()>>,
}

impl Web {
    pub fn new(config: &WebConfig, files: &mut Files) -> anyhow::Result<Web> {
        for (user, hash) in &config.basic_auth_users {
            ensure!(!user.contains(':'), "basic_auth_users: a user name cannot hold a colon");
            ensure!(
                hash.expose_secret().parse::<bcrypt::HashParts>().is_ok(),
                "basic_auth_users: the password of {user:?} is not a bcrypt hash: make one with htpasswd -nBC 10"
            );
        }
        let idle_timeout = positive("idle_timeout", config.idle_timeout)?.unwrap_or(Duration::from_secs(120));
        ensure!(config.max_connections != Some(0), "max_connections must be above 0");
        let tls = config.tls_server_config.as_ref().map(|tls| acceptor(tls, files));
        let needs_certificate = config.tls_server_config.as_ref().is_some_and(|tls| {
            tls.client_ca_file.is_some() && tls.client_auth_type != Some(ClientAuth::VerifyClientCertIfGiven)
        });
        Ok(Web {
            asks_for_credentials: needs_certificate || !config.basic_auth_users.is_empty(),
            tls: tls.transpose().context("tls_server_config")?,
            idle_timeout,
            max_connections: config.max_connections.unwrap_or(512),
            users: config.basic_auth_users.clone(),
            accepted: Mutex::default(),
            checking: Arc::default(),
        })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Whether a request with this `Authorization` may go on.
    pub async fn lets_in(&self, header: Option<&HeaderValue>) -> bool {
        const MAX_REMEMBERED: usize = 1000;
        let Some(any_hash) = self.users.values().next() else { return true };
        let Some((header, (user, password))) = header.zip(header.and_then(basic_credentials)) else {
            return false;
        };
        if lock(&self.accepted).contains(header) {
            return true;
        }
        let checking = self.checking.clone().lock_owned().await;
        if lock(&self.accepted).contains(header) {
            return true;
        }
        // An unknown user takes as long as a known one.
        let own_hash = self.users.get(&user);
        let hash = own_hash.unwrap_or(any_hash).clone();
        let check = move || (bcrypt::verify(password, hash.expose_secret()).unwrap_or(false), checking);
        let Ok((true, _checking)) = tokio::task::spawn_blocking(check).await else { return false };
        let mut accepted = lock(&self.accepted);
        if own_hash.is_some() && accepted.len() < MAX_REMEMBERED {
            // A copy, because the request's header shares the connection's whole read buffer.
            accepted.extend(HeaderValue::from_bytes(header.as_bytes()));
        }
        own_hash.is_some()
    }
}

fn basic_credentials(header: &HeaderValue) -> Option<(String, String)> {
    let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = decoded.split_once(':')?;
    scheme.eq_ignore_ascii_case("basic").then(|| (user.to_owned(), password.to_owned()))
}

fn acceptor(config: &TlsServerConfig, files: &mut Files) -> anyhow::Result<TlsAcceptor> {
    let clients = match (&config.client_ca_file, config.client_auth_type) {
        (None, None | Some(ClientAuth::NoClientCert)) => WebPkiClientVerifier::no_client_auth(),
        (None, Some(_)) => bail!("client_auth_type needs client_ca_file"),
        (Some(_), Some(ClientAuth::NoClientCert)) => bail!("client_ca_file has no effect with NoClientCert"),
        (Some(path), kind) => {
            let roots = tls::authorities(path, files).context("client_ca_file")?;
            tls::client_verifier(roots, kind == Some(ClientAuth::VerifyClientCertIfGiven))?
        }
    };
    let server = ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(config.min_version.and_later())?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(tls::identity(&config.cert_file, &config.key_file, files)?);
    Ok(TlsAcceptor::from(Arc::new(server)))
}
