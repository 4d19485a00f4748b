//! The HTTP side of a fetch: the request, and what the response's head says about its body.

use std::error::Error;
use std::io::BufRead;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use reqwest::header::{self, HeaderName};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use url::Url;

use super::allow::Guard;
use super::body::{Body, Patience};
use super::config::TlsConfig;
use super::credentials::Credentials;
use super::lane::Lane;
use super::target::{Address, HostPort, shown};
use super::tls::{self, Files};
use crate::engine::Framing;
use crate::exposition::gunzip;

const MAX_REDIRECTS: usize = 10;

/// What it takes to reach a set of URLs.
pub(super) struct Access {
    pub tls: rustls::ClientConfig,
    pub credentials: Option<Credentials>,
    pub proxy: Proxy,
}

pub(super) enum Proxy {
    None,
    Url(Url),
    FromEnvironment,
}

impl Access {
    /// A client with a connection pool of its own.
    pub fn client(&self, guard: Option<Guard>) -> anyhow::Result<Client> {
        let builder = Client::builder()
            .user_agent(concat!("promprune/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(self.tls.clone())
            .redirect(Policy::custom(within_origin))
            .referer(false)
            .pool_max_idle_per_host(1)
            .pool_idle_timeout(Duration::from_secs(5 * 60));
        let builder = match (&self.proxy, guard) {
            (Proxy::None, Some(guard)) => builder.no_proxy().dns_resolver(guard),
            (Proxy::None, None) => builder.no_proxy(),
            // Behind a proxy, only the proxy's own name is resolved here.
            (Proxy::Url(url), _) => builder.proxy(reqwest::Proxy::all(url.clone()).map_err(explain)?),
            (Proxy::FromEnvironment, _) => builder,
        };
        builder.build().map_err(explain)
    }

    pub fn get(&self, client: &Client, url: &Url) -> anyhow::Result<RequestBuilder> {
        let mut headers = header::HeaderMap::new();
        if let Some(credentials) = &self.credentials {
            headers.insert(header::AUTHORIZATION, credentials.header()?);
        }
        Ok(client.get(url.clone()).headers(headers))
    }

    /// A request for metrics. `compress` is the job's `enable_compression`.
    pub fn scrape(
        &self,
        client: &Client,
        url: &Url,
        compress: Option<bool>,
    ) -> anyhow::Result<RequestBuilder> {
        let compress = compress.unwrap_or_else(|| !HostPort::of(url).is_loopback());
        // Pulsar knows only the bare word `gzip`, and JMX exporters pick OpenMetrics if it is named at all.
        Ok(self
            .get(client, url)?
            .header(header::ACCEPT, "text/plain;version=0.0.4,*/*;q=0.1")
            .header(header::ACCEPT_ENCODING, if compress { "gzip" } else { "identity" }))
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

/// The innermost cause of an error. The layers around it add only the URL, which may hold a secret.
pub(super) fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    let cause = innermost.map(ToString::to_string).unwrap_or_default();
    let hint = if cause.contains("UnknownIssuer") {
        " (tls_config.ca_file must hold the authority that signed it)"
    } else if cause.contains("not valid for name") {
        " (set tls_config.server_name to a name that it has)"
    } else if cause.contains("CaUsedAsEndEntity") {
        " (the target's own certificate is marked as an authority: issue it with CA:FALSE)"
    } else if cause.contains("InvalidContentType") {
        " (does the target speak plain http?)"
    } else if cause.contains("invalid HTTP version") {
        " (does the target speak https, or no HTTP at all?)"
    } else {
        ""
    };
    format!("{}{cause}{hint}", if error.is_connect() { "cannot connect: " } else { "" })
}

pub(super) fn explain(error: reqwest::Error) -> anyhow::Error {
    anyhow!(cause(error))
}

/// As in Prometheus, only 200 is a success. The target's own reason phrase is not quoted.
pub(super) fn expect_ok(response: Response) -> anyhow::Result<Response> {
    match response.status() {
        StatusCode::OK => Ok(response),
        status => bail!("answered HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or("")),
    }
}

/// A successful response whose body is still to be read.
pub(super) struct Opened {
    response: Response,
    gzip: bool,
    pub framing: Framing,
}

impl Opened {
    pub fn new(response: Response) -> anyhow::Result<Opened> {
        let response = expect_ok(response)?;
        let value = |name: HeaderName| {
            let value = response.headers().get(name).and_then(|value| value.to_str().ok());
            value.unwrap_or("").trim().to_ascii_lowercase()
        };
        let gzip = match value(header::CONTENT_ENCODING).as_str() {
            "" | "identity" => false,
            "gzip" | "x-gzip" => true,
            _ => bail!("answered in a Content-Encoding other than gzip"),
        };
        let delimited = gzip
            || response.content_length().is_some()
            || value(header::TRANSFER_ENCODING).ends_with("chunked");
        let framing = match value(header::CONTENT_TYPE).split(';').next().unwrap_or("").trim() {
            // A line of such a page, "Error 500" say, could pass for a sample.
            "text/html" | "application/xhtml+xml" => bail!("answered with an HTML page, not metrics"),
            "application/vnd.google.protobuf" => {
                bail!("answered in protobuf, and only text formats are read")
            }
            "application/openmetrics-text" => Framing::OpenMetrics,
            _ if delimited => Framing::Text,
            _ => Framing::TextUntilClose,
        };
        Ok(Opened { response, gzip, framing })
    }

    /// Waits for the body to begin, and gives a way to open it decoded. Opening and reading it block.
    pub async fn begin(
        self,
        lane: &'static Lane,
        patience: Patience,
    ) -> impl FnOnce() -> Box<dyn BufRead + Send> {
        let body = Body::begin(lane, self.response, patience).await;
        move || -> Box<dyn BufRead + Send> { if self.gzip { Box::new(gunzip(body)) } else { Box::new(body) } }
    }
}

/// Fetches one scrape for a command that has no job: no credentials but the URL's, and the system's
/// authorities. Blocks, as does reading the body.
pub fn open_url(url: &str) -> anyhow::Result<(Box<dyn BufRead + Send>, Framing)> {
    // A JMX endpoint can take minutes to start its answer.
    const SILENCE: Duration = Duration::from_secs(10 * 60);
    let url = url.parse::<Address>().and_then(|url| url.url("http", "/metrics")).map_err(|e| anyhow!(e))?;
    let open = || {
        let tls = tls::client_config(&TlsConfig::default(), &mut Files::new(Path::new("")))?;
        let access = Access { tls, credentials: None, proxy: Proxy::None };
        let request = access.scrape(&access.client(None)?, &url, None)?;
        let lane = Lane::next()?;
        let response = lane.runtime.block_on(async { tokio::time::timeout(SILENCE, request.send()).await });
        let opened = Opened::new(response.ok().context("no answer in 10 minutes")?.map_err(explain)?)?;
        let framing = opened.framing;
        anyhow::Ok((lane.runtime.block_on(opened.begin(lane, Patience::Each(SILENCE)))(), framing))
    };
    open().with_context(|| shown(&url))
}
