//! Answers a scrape request by the route that the election gives: from our own loops, or from the holder.

use std::time::{Duration, Instant};

use axum::http::HeaderValue;
use axum::response::{IntoResponse, Response};

use super::driver::Replica;
use super::election::{Event, Route};
use super::exporter::{Exporter, MergedCounters, SCRAPE_TIMEOUT, ScrapeRequest};
use super::peer_client::{NOT_THE_HOLDER, PeerClient};
use super::record::Peer;

/// How long a request waits for a hand-over, and for a sign of life from the holder. With a short scrape
/// time-out it is less, so that there is time left to answer without the holder.
const MAX_WAIT: Duration = Duration::from_secs(5);
const MAX_SILENCE: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// Answers a scraper.
pub(super) async fn answer(replica: &Replica, exporter: &dyn Exporter, request: ScrapeRequest) -> Response {
    let mut open = OpenRequest::new(replica, exporter, request, Instant::now());
    loop {
        let response = match open.route() {
            Route::Forward(holder) => open.forward(holder).await,
            route => open.answer_here(route).await,
        };
        if let Some(response) = response {
            return response;
        }
    }
}

/// Answers a request that reached another replica at `arrived`. It is never forwarded again.
pub(super) async fn answer_forwarded(
    replica: &Replica,
    exporter: &dyn Exporter,
    request: ScrapeRequest,
    arrived: Instant,
) -> Response {
    let mut open = OpenRequest::new(replica, exporter, request, arrived);
    while replica.election(|election| election.keeps_totals()) {
        if let Some(response) = open.answer_here(open.route()).await {
            return response;
        }
    }
    replica.handle(Event::Hurry);
    NOT_THE_HOLDER.into_response()
}

/// A request in progress. Its methods return `None` where it must be routed again.
struct OpenRequest<'a> {
    replica: &'a Replica,
    exporter: &'a dyn Exporter,
    request: ScrapeRequest,
    arrived: Instant,
    /// The scraper's time-out.
    timeout: Option<Duration>,
    /// How long it has waited for other replicas. Time spent on a scrape does not count.
    waited: Duration,
    has_given_up: bool,
}

impl<'a> OpenRequest<'a> {
    fn new(
        replica: &'a Replica,
        exporter: &'a dyn Exporter,
        request: ScrapeRequest,
        arrived: Instant,
    ) -> Self {
        let timeout = request.timeout();
        OpenRequest {
            replica,
            exporter,
            request,
            arrived,
            timeout,
            waited: Duration::ZERO,
            has_given_up: false,
        }
    }

    fn route(&self) -> Route {
        let max_wait = self.timeout.map_or(MAX_WAIT, |timeout| MAX_WAIT.min(timeout / 2));
        let can_wait = !self.has_given_up && self.waited < max_wait;
        self.replica.election(|election| election.route(self.arrived, can_wait, Instant::now()))
    }

    async fn answer_here(&mut self, route: Route) -> Option<Response> {
        match route {
            Route::Own(_) => {
                let _in_progress = self.replica.answering.read().await;
                // A stop may have begun while we waited for the lock.
                if self.route() != route {
                    return None;
                }
                let response = self.exporter.answer(self.with_time_left(), MergedCounters::Served).await;
                // The proof may have run out meanwhile, or the totals may have gone into a checkpoint.
                (self.route() == route).then(|| {
                    self.replica.count_response(|counts| counts.own += 1);
                    response
                })
            }
            Route::WithoutCounters(epoch) => {
                let response = self.exporter.answer(self.with_time_left(), MergedCounters::Omitted).await;
                let loops_were_replaced = self.replica.election(|election| election.epoch()) != epoch;
                (!(loops_were_replaced && response.status().is_server_error())).then(|| {
                    self.replica.count_response(|counts| counts.without_counters += 1);
                    response
                })
            }
            Route::Wait | Route::Forward(_) => {
                self.wait().await;
                None
            }
        }
    }

    async fn forward(&mut self, holder: Peer) -> Option<Response> {
        let max_silence = self.timeout.map_or(MAX_SILENCE, |timeout| MAX_SILENCE.min(timeout / 4));
        let forward = async {
            let client = PeerClient::new(&self.replica.identity, holder)?;
            client.forward(&self.request, self.arrived.elapsed(), max_silence).await
        };
        let result = forward.await;
        self.replica.note_forwarding(holder, result.as_ref().err());
        match result {
            Ok(response) if response.status() != NOT_THE_HOLDER => {
                self.replica.handle(Event::HolderAnswered);
                self.replica.count_response(|counts| counts.holder += 1);
                return Some(response);
            }
            // The Lease will name the successor shortly, if we can read it.
            Ok(_) => {
                self.has_given_up = self.replica.election(|election| election.is_cut_off());
                self.wait().await;
            }
            // It may have handed over and left since we last read the Lease.
            Err(_) => {
                self.replica.read_lease_again(max_silence / 2).await;
                self.has_given_up = self.route() == Route::Forward(holder);
            }
        }
        None
    }

    async fn wait(&mut self) {
        let started = Instant::now();
        self.replica.handle(Event::Hurry);
        tokio::time::sleep(RETRY_INTERVAL).await;
        self.waited += started.elapsed();
    }

    /// The request, with its time-out shortened if it has had to wait. A brief delay fits in the margin, and
    /// must not change the time-out, by which scrapers are told apart.
    fn with_time_left(&self) -> ScrapeRequest {
        let mut request = self.request.clone();
        let elapsed = self.arrived.elapsed();
        if let Some(timeout) = self.timeout.filter(|&timeout| elapsed >= timeout / 20) {
            let left = timeout.saturating_sub(elapsed).max(timeout / 10);
            let seconds = HeaderValue::try_from(format!("{:.3}", left.as_secs_f64()));
            request.headers.insert(SCRAPE_TIMEOUT, seconds.expect("a number is a valid header"));
        }
        request
    }
}
