//! The three requests that one replica makes of another. Releases that run side by side must agree on them.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::body::Body;
use axum::http::{self, HeaderMap, StatusCode, header};
use axum::response::Response;
use tokio::time::sleep;

use super::checkpoint::{Age, Received};
use super::checkpoint_format::Reader;
use super::exporter::{SCRAPE_TIMEOUT, ScrapeRequest};
use super::peer_tls::Identity;
use super::pieces::Pieces;
use super::record::Peer;
use crate::config::http::{expect_ok, explain};
use crate::memory::Account;

/// A forwarded scrape request. It has the scraper's headers, and `URI` and `ELAPSED`.
pub(super) const SCRAPE: &str = "/v1/scrape";
/// The checkpoint of a replica that has released the lease. The response has `ELAPSED`.
pub(super) const CHECKPOINT: &str = "/v1/checkpoint";
/// Answered at once, which tells a slow scrape from a frozen replica.
pub(super) const ALIVE: &str = "/v1/alive";

/// What the scraper asked for.
pub(super) const URI: &str = "promprune-uri";
/// The age of a request or a checkpoint, in milliseconds.
pub(super) const ELAPSED: &str = "promprune-elapsed";
/// The status of a forwarded request's response from a replica that does not keep the totals.
pub(super) const NOT_THE_HOLDER: StatusCode = StatusCode::MISDIRECTED_REQUEST;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(10);
const ALIVE_INTERVAL: Duration = Duration::from_millis(500);

/// Each request has a connection of its own, so none can fail on one that has gone stale.
pub(super) struct PeerClient {
    client: reqwest::Client,
    peer: Peer,
}

impl PeerClient {
    pub fn new(identity: &Identity, peer: Peer) -> anyhow::Result<PeerClient> {
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(identity.client_config(peer.key)?)
            .http1_only()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_max_idle_per_host(0);
        Ok(PeerClient { client: client.build().map_err(explain)?, peer })
    }

    fn get(&self, path: &str) -> reqwest::RequestBuilder {
        self.client.get(format!("https://{}{path}", self.peer.address))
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
