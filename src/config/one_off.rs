//! The blocking HTTP client of the commands that ask a server once and exit. Knows nothing of what it fetches.

use std::io::{self, BufRead, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::{Buf, Bytes};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder, Response};
use tokio::runtime::Runtime;
use tokio::time::timeout;
use url::Url;

use super::Files;
use super::http::{HttpSettings, Proxy, TlsAdvice};
use super::tls::{TlsConfig, client_config};

pub struct OneOffClient {
    runtime: Arc<Runtime>,
    client: Client,
    credentials: HeaderMap,
    advice: TlsAdvice,
    /// How long the server may send nothing.
    max_silence: Duration,
}

impl OneOffClient {
    /// A client with no proxy, and no credentials but those in a URL.
    pub fn new(tls: &TlsConfig, advice: TlsAdvice, max_silence: Duration) -> Result<Self> {
        let tls = client_config(tls, &mut Files::new(Path::new("")))?;
        let settings = HttpSettings { tls, credentials: None, proxy: Proxy::None };
        Ok(OneOffClient { advice, ..OneOffClient::from_config(&settings, max_silence)? })
    }

    /// A client with a job's authorities, credentials and proxy.
    pub fn from_config(settings: &HttpSettings, max_silence: Duration) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(OneOffClient {
            credentials: runtime.block_on(settings.headers())?,
            runtime: Arc::new(runtime),
            client: settings.client()?,
            advice: TlsAdvice::CONFIG,
            max_silence,
        })
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url).headers(self.credentials.clone())
    }

    /// Waits for the head of the response. No error quotes the URL, which may hold a password.
    pub fn send(&self, request: RequestBuilder) -> Result<Response> {
        let sent = self.runtime.block_on(async { timeout(self.max_silence, request.send()).await });
        let sent = sent.ok().with_context(|| format!("no answer in {} s", self.max_silence.as_secs()))?;
        sent.map_err(|error| anyhow!(self.advice.cause(error)))
    }

    /// The body, as it arrives.
    pub fn stream(&self, response: Response) -> impl BufRead + Send + use<> {
        Streamed {
            response,
            runtime: Arc::clone(&self.runtime),
            advice: self.advice,
            max_silence: self.max_silence,
            unread: Bytes::new(),
            failure: None,
        }
    }

    /// The whole body, unless it is over `max_bytes`.
    pub fn read(&self, response: Response, max_bytes: u64) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        self.stream(response).take(max_bytes + 1).read_to_end(&mut body)?;
        ensure!(body.len() as u64 <= max_bytes, "a response is over {} MiB", max_bytes >> 20);
        Ok(body)
    }
}

struct Streamed {
    response: Response,
    runtime: Arc<Runtime>,
    advice: TlsAdvice,
    max_silence: Duration,
    unread: Bytes,
    /// Kept, so that a second read cannot take a failure for the end of the body.
    failure: Option<String>,
}

impl BufRead for Streamed {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.unread.is_empty() {
            if let Some(failure) = &self.failure {
                return Err(io::Error::other(failure.clone()));
            }
            match self.runtime.block_on(async { timeout(self.max_silence, self.response.chunk()).await }) {
                Ok(Ok(Some(chunk))) => self.unread = chunk,
                Ok(Ok(None)) => break,
                Ok(Err(error)) => {
                    self.failure = Some(format!("the body was cut short: {}", self.advice.cause(error)))
                }
                Err(_) => self.failure = Some("timed out in the middle of the body".to_owned()),
            }
        }
        Ok(&self.unread)
    }

    fn consume(&mut self, bytes: usize) {
        self.unread.advance(bytes);
    }
}

impl Read for Streamed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.fill_buf()?.read(buffer)?;
        self.consume(bytes);
        Ok(bytes)
    }
}
