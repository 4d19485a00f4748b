//! An HTTP client with a config's TLS, credentials and proxy. Knows nothing of what it fetches.

use std::error::Error;
use std::time::Duration;

use anyhow::{anyhow, bail};
use reqwest::header::{self, HeaderMap};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, StatusCode};
use url::Url;

use super::credentials::Credentials;

const MAX_REDIRECTS: usize = 10;

/// What it takes to reach a set of URLs.
pub struct HttpSettings {
    pub tls: rustls::ClientConfig,
    pub credentials: Option<Credentials>,
    pub proxy: Proxy,
}

pub enum Proxy {
    None,
    Url(Url),
    FromEnvironment,
}

impl HttpSettings {
    /// A client with a connection pool of its own.
    pub fn client(&self) -> anyhow::Result<Client> {
        self.client_builder()?.build().map_err(explain)
    }

    pub fn client_builder(&self) -> anyhow::Result<ClientBuilder> {
        let builder = Client::builder()
            .user_agent(concat!("promprune/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(self.tls.clone())
            .http1_only()
            .redirect(Policy::custom(within_origin))
            .referer(false)
            .pool_max_idle_per_host(1)
            .pool_idle_timeout(Duration::from_secs(5 * 60));
        Ok(match &self.proxy {
            Proxy::None => builder.no_proxy(),
            Proxy::Url(url) => builder.proxy(reqwest::Proxy::all(url.clone()).map_err(explain)?),
            Proxy::FromEnvironment => builder,
        })
    }

    /// The headers that carry the credentials as they are now.
    pub async fn headers(&self) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if let Some(credentials) = &self.credentials {
            headers.insert(header::AUTHORIZATION, credentials.header().await?);
        }
        Ok(headers)
    }

    /// A request with the credentials.
    pub async fn get(&self, client: &Client, url: &Url) -> anyhow::Result<RequestBuilder> {
        Ok(client.get(url.clone()).headers(self.headers().await?))
    }
}

fn within_origin(attempt: Attempt) -> reqwest::redirect::Action {
    if attempt.previous().len() > MAX_REDIRECTS {
        attempt.error(format!("redirected more than {MAX_REDIRECTS} times"))
    } else if attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin()) {
        attempt.follow()
    } else {
        attempt.error("redirected to another scheme, host or port, which is not followed")
    }
}

/// What to do about a server's certificate. That depends on the options that the caller offers.
#[derive(Clone, Copy)]
pub struct TlsAdvice {
    unknown_authority: &'static str,
    wrong_name: &'static str,
}

impl TlsAdvice {
    pub const CONFIG: TlsAdvice = TlsAdvice {
        unknown_authority: "tls_config.ca_file must hold the authority that signed it",
        wrong_name: "set tls_config.server_name to a name that it has",
    };

    pub const fn without_config(unknown_authority: &'static str) -> TlsAdvice {
        TlsAdvice { unknown_authority, wrong_name: "put a name that it has in the URL" }
    }

    /// The innermost cause of an error. The layers around it add only the URL, which may hold a secret.
    pub fn cause(self, error: reqwest::Error) -> String {
        let error = error.without_url();
        let innermost = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
        let cause = innermost.map(ToString::to_string).unwrap_or_default();
        let hints = [
            ("UnknownIssuer", self.unknown_authority),
            ("not valid for name", self.wrong_name),
            (
                "CaUsedAsEndEntity",
                "the target's own certificate is marked as an authority: issue it with CA:FALSE",
            ),
            ("InvalidContentType", "does the target speak plain http?"),
            ("invalid HTTP version", "does the target speak https, or no HTTP at all?"),
            ("closed before message completed", "did it restart, or is this not its HTTP port?"),
        ];
        let hint = hints.iter().find(|(symptom, _)| cause.contains(symptom));
        let hint = hint.map(|(_, hint)| format!(" ({hint})")).unwrap_or_default();
        format!("{}{cause}{hint}", if error.is_connect() { "cannot connect: " } else { "" })
    }
}

/// The cause of an error of a client that a config has set up.
pub fn cause(error: reqwest::Error) -> String {
    TlsAdvice::CONFIG.cause(error)
}

pub fn explain(error: reqwest::Error) -> anyhow::Error {
    anyhow!(cause(error))
}

/// As in Prometheus, only 200 is a success. The target's own reason phrase is not quoted.
pub fn expect_ok(response: Response) -> anyhow::Result<Response> {
    match response.status() {
        StatusCode::OK => Ok(response),
        status => bail!("answered HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or("")),
    }
}
