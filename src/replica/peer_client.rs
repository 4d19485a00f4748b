//! The requests that one replica makes of another. Releases that run side by side must agree on them.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use axum::body::Body;
use axum::http::{self, HeaderMap, StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use tokio::time::sleep;

use super::checkpoint::{Age, Received};
use super::checkpoint_format::Reader;
use super::exporter::{SCRAPE_TIMEOUT, ScrapeRequest};
use super::peer_tls::Identity;
use super::pieces::Pieces;
use super::record::Peer;
use crate::config::http::{expect_ok, explain};
use crate::history::{MAX_PEER_RESPONSE_BYTES, PeerRequest};
use crate::memory::Account;
use crate::text::printable;

/// A forwarded scrape request. It has the scraper's headers, and `URI` and `ELAPSED`.
pub(super) const SCRAPE: &str = "/v1/scrape";
/// The checkpoint of a replica that has released the lease. The response has `ELAPSED`.
pub(super) const CHECKPOINT: &str = "/v1/checkpoint";
/// Answered at once, which tells a slow scrape from a frozen replica.
pub(super) const ALIVE: &str = "/v1/alive";
/// A POST with a [`PeerRequest`] as JSON. The body of a refusal has the cause.
pub(super) const HISTORY: &str = "/v1/history";

/// What the scraper asked for.
pub(super) const URI: &str = "promprune-uri";
/// The age of a request or a checkpoint, in milliseconds.
pub(super) const ELAPSED: &str = "promprune-elapsed";
/// The status of a forwarded request's response from a replica that does not keep the totals.
pub(super) const NOT_THE_HOLDER: StatusCode = StatusCode::MISDIRECTED_REQUEST;

/// The peer lacks the job's history, or the file. Release 0.2 gives 404, since it lacks the path.
pub(super) const NO_SUCH_HISTORY: StatusCode = StatusCode::GONE;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(10);
const HISTORY_TIMEOUT: Duration = Duration::from_secs(5);
const ALIVE_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct PeerClient {
    client: reqwest::Client,
    peer: Peer,
}

impl PeerClient {
    /// Each request has a connection of its own, so none can fail on one that has gone stale.
    pub fn new(identity: &Identity, peer: Peer) -> anyhow::Result<PeerClient> {
        PeerClient::keeping(0, identity, peer)
    }

    /// History asks too often for a handshake each time, and tries again after a failure.
    pub fn for_history(identity: &Identity, peer: Peer) -> anyhow::Result<PeerClient> {
        PeerClient::keeping(4, identity, peer)
    }

    fn keeping(idle_connections: usize, identity: &Identity, peer: Peer) -> anyhow::Result<PeerClient> {
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(identity.client_config(peer.key)?)
            .http1_only()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_max_idle_per_host(idle_connections);
        Ok(PeerClient { client: client.build().map_err(explain)?, peer })
    }

    fn get(&self, path: &str) -> reqwest::RequestBuilder {
        self.client.get(self.url(path))
    }

    fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.peer.address)
    }

    /// The outer error is that the peer gave no response, and the inner one is its refusal.
    pub async fn ask_history(&self, request: &PeerRequest) -> anyhow::Result<anyhow::Result<Option<Bytes>>> {
        let request = self.client.post(self.url(HISTORY)).body(serde_json::to_vec(request)?);
        let mut response = request.timeout(HISTORY_TIMEOUT).send().await.map_err(explain)?;
        let length = response.content_length().context("its response has no length")?;
        ensure!(
            length <= MAX_PEER_RESPONSE_BYTES as u64,
            "its response has {length} bytes, which is too many"
        );
        let mut body = Vec::with_capacity(length as usize);
        while let Some(piece) = response.chunk().await.map_err(explain)? {
            body.extend_from_slice(&piece);
        }
        Ok(match response.status() {
            StatusCode::OK => Ok(Some(body.into())),
            NO_SUCH_HISTORY => Ok(None),
            StatusCode::NOT_FOUND => {
                Err(anyhow!("it runs an earlier release, which does not share its history"))
            }
            _ => Err(anyhow!("{}", printable(&String::from_utf8_lossy(&body)))),
        })
    }

    pub async fn fetch_checkpoint(&self, memory: &Account) -> anyhow::Result<Received> {
        let asked = Instant::now();
        let response = self.get(CHECKPOINT).timeout(CHECKPOINT_TIMEOUT).send().await;
        let mut response = expect_ok(response.map_err(explain)?)?;
        let was = elapsed(response.headers()).context("it did not say the checkpoint's age")?;
        let origin = format!("the replica at {}", self.peer.address);
        let mut pieces = Pieces::new(memory);
        while let Some(piece) = response.chunk().await.map_err(explain)? {
            pieces.write_all(&piece)?;
        }
        Ok(Received { reader: Reader::open(Box::new(pieces))?, origin, age: Age { was, measured: asked } })
    }

    /// The peer's response, whose body is passed on as it comes. It fails once the peer has shown no sign
    /// of life for `max_silence`.
    pub async fn forward(
        &self,
        request: &ScrapeRequest,
        waited: Duration,
        max_silence: Duration,
    ) -> anyhow::Result<Response> {
        let mut forwarded = self.get(SCRAPE).header(URI, request.uri.to_string());
        for name in [header::ACCEPT, header::ACCEPT_ENCODING, SCRAPE_TIMEOUT] {
            for value in request.headers.get_all(&name) {
                forwarded = forwarded.header(&name, value);
            }
        }
        let response = tokio::select! {
            response = forwarded.header(ELAPSED, waited.as_millis().to_string()).send() => response,
            error = self.fell_silent(max_silence) => Err(error),
        };
        let mut response = http::Response::from(response.map_err(explain)?).map(Body::new);
        response.headers_mut().remove(header::CONNECTION);
        Ok(response)
    }

    async fn fell_silent(&self, max_silence: Duration) -> reqwest::Error {
        loop {
            sleep(ALIVE_INTERVAL).await;
            if let Err(error) = self.get(ALIVE).timeout(max_silence).send().await {
                return error;
            }
        }
    }
}

pub(super) fn elapsed(headers: &HeaderMap) -> Option<Duration> {
    headers.get(ELAPSED)?.to_str().ok()?.parse().ok().map(Duration::from_millis)
}
