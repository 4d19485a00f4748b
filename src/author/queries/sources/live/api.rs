//! GET requests to a server's JSON API. Knows none of its paths.

use std::time::Duration;

use anyhow::{Result, anyhow};
use reqwest::{Method, StatusCode, header};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::Url;

use crate::config::http::TlsAdvice;
use crate::config::one_off::OneOffClient;
use crate::config::tls::TlsConfig;

const MAX_SILENCE: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: u64 = 256 << 20;
/// Stops a server whose pages never end.
pub(super) const MAX_PAGES: usize = 1000;
const ADVICE: TlsAdvice =
    TlsAdvice::without_config("the file that SSL_CERT_FILE names must hold the authority that signed it");

/// A Grafana service account's token.
pub type Token = SecretString;

pub(super) struct Api<'a> {
    client: OneOffClient,
    base: Url,
    pub token: Option<&'a Token>,
}

/// An answer other than 200.
#[derive(Debug, thiserror::Error)]
#[error("/{path} answered HTTP {status}")]
pub(super) struct Refused {
    path: String,
    pub status: StatusCode,
    /// It asks for basic authentication.
    pub wants_password: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("/{0} did not answer with the JSON that was expected")]
struct NotJson(String);

impl Api<'_> {
    pub fn new(base: Url) -> Result<Self> {
        Ok(Api { client: OneOffClient::new(&TlsConfig::default(), ADVICE, MAX_SILENCE)?, base, token: None })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[&str], parameters: &[(&str, &str)]) -> Result<T> {
        let mut url = self.base.clone();
        url.path_segments_mut().map_err(|()| anyhow!("the URL has no path"))?.pop_if_empty().extend(path);
        for (name, value) in parameters {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut request = self.client.request(Method::GET, url);
        if let Some(token) = self.token {
            request = request.bearer_auth(token.expose_secret());
        }
        let response = self.client.send(request)?;
        let path = path.join("/");
        if response.status() != StatusCode::OK {
            let mut challenges = response.headers().get_all(header::WWW_AUTHENTICATE).iter();
            let wants_password =
                challenges.any(|challenge| challenge.as_bytes().to_ascii_lowercase().starts_with(b"basic"));
            return Err(Refused { path, status: response.status(), wants_password }.into());
        }
        let body = self.client.read(response, MAX_RESPONSE_BYTES)?;
        serde_json::from_slice(&body).map_err(|_| NotJson(path).into())
    }
}

pub(super) fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<Refused>().map(|refused| refused.status)
}

/// Whether the server answered, though not with what was asked for.
pub(super) fn is_wrong_answer(error: &anyhow::Error) -> bool {
    error.is::<Refused>() || error.is::<NotJson>()
}
