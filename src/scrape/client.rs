//! The HTTP side of a fetch: the request, and what the response's head says about its body.

use std::io::BufRead;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use reqwest::header::{self, HeaderName};
use reqwest::{RequestBuilder, Response};
use url::Url;

use super::body::{Body, Patience};
use super::lane::Lane;
use crate::config::Files;
use crate::config::address::{Address, HostPort, shown};
use crate::config::http::{HttpSettings, Proxy, expect_ok, explain};
use crate::config::tls::{self, TlsConfig};
use crate::engine::Framing;
use crate::exposition::gunzip;

/// Makes a request one for metrics. `compress` is the job's `enable_compression`.
pub(super) fn for_metrics(request: RequestBuilder, url: &Url, compress: Option<bool>) -> RequestBuilder {
    let compress = compress.unwrap_or_else(|| !HostPort::of(url).is_loopback());
    // Pulsar knows only the bare word `gzip`, and JMX exporters pick OpenMetrics if it is named at all.
    request
        .header(header::ACCEPT, "text/plain;version=0.0.4,*/*;q=0.1")
        .header(header::ACCEPT_ENCODING, if compress { "gzip" } else { "identity" })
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
        let access = HttpSettings { tls, credentials: None, proxy: Proxy::None };
        let request = for_metrics(access.client()?.get(url.clone()), &url, None);
        let lane = Lane::next()?;
        let response = lane.runtime.block_on(async { tokio::time::timeout(SILENCE, request.send()).await });
        let opened = Opened::new(response.ok().context("no answer in 10 minutes")?.map_err(explain)?)?;
        let framing = opened.framing;
        anyhow::Ok((lane.runtime.block_on(opened.begin(lane, Patience::Each(SILENCE)))(), framing))
    };
    open().with_context(|| shown(&url))
}
