//! What we ask a target for, and what the head of its response says about the body.

use std::io::BufRead;

use anyhow::bail;
use reqwest::header::{self, HeaderName};
use reqwest::{RequestBuilder, Response};
use url::Url;

use crate::config::address::HostPort;
use crate::config::http::expect_ok;
use crate::engine::Framing;
use crate::exposition::gunzip;

/// OpenMetrics is read but not asked for, because JMX exporters pick it if it is named at all.
const ACCEPT: &str = "text/plain;version=1.0.0;escaping=allow-utf-8,\
    text/plain;version=0.0.4;escaping=allow-utf-8;q=0.9,*/*;q=0.1";

/// Makes a request one for metrics. `compress` is the job's `enable_compression`.
pub(super) fn for_metrics(request: RequestBuilder, url: &Url, compress: Option<bool>) -> RequestBuilder {
    let compress = compress.unwrap_or_else(|| !HostPort::of(url).is_loopback());
    // Pulsar knows only the bare word `gzip`.
    request
        .header(header::ACCEPT, ACCEPT)
        .header(header::ACCEPT_ENCODING, if compress { "gzip" } else { "identity" })
}

#[derive(Clone, Copy)]
pub(super) struct BodyFormat {
    gzip: bool,
    pub framing: Framing,
}

impl BodyFormat {
    /// Fails unless the response is a success with metrics in a text format.
    pub fn of(response: Response) -> anyhow::Result<(BodyFormat, Response)> {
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
        Ok((BodyFormat { gzip, framing }, response))
    }

    /// The memory that `decode` takes.
    pub fn buffer_bytes(self) -> usize {
        if self.gzip { 320 << 10 } else { 0 }
    }

    /// About how many bytes are sent for so much text.
    pub fn sent_bytes(self, text_bytes: usize) -> usize {
        if self.gzip { text_bytes / 8 } else { text_bytes }
    }

    /// This may already read from the body, and so may block.
    pub fn decode(self, body: impl BufRead + Send + 'static) -> Box<dyn BufRead + Send> {
        if self.gzip { Box::new(gunzip(body)) } else { Box::new(body) }
    }
}
