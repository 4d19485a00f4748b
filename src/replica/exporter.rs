//! What checkpoints and replicas need of the rest of the process.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, Uri};
use axum::response::Response;
use futures_util::future::BoxFuture;

use crate::engine::Checkpoint;
use crate::history::History;

pub(super) const SCRAPE_TIMEOUT: HeaderName = HeaderName::from_static("x-prometheus-scrape-timeout-seconds");

/// The state of one scrape loop.
pub struct SavedLoop {
    pub job: String,
    /// The name by which one target is asked for. `None` is the job as a whole.
    pub target: Option<String>,
    pub state: Checkpoint,
}

/// A request for a job, for `?target=`, or through the proxy. Its password has been checked.
#[derive(Clone)]
pub struct ScrapeRequest {
    pub uri: Uri,
    pub headers: HeaderMap,
}

impl ScrapeRequest {
    /// The time-out that the scraper states. One that is not a positive number of seconds is ignored.
    pub fn timeout(&self) -> Option<Duration> {
        let seconds = self.headers.get(SCRAPE_TIMEOUT)?.to_str().ok()?.trim().parse().ok()?;
        Duration::try_from_secs_f64(seconds).ok().filter(|timeout| !timeout.is_zero())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum MergedCounters {
    Served,
    Omitted,
}

pub trait Exporter: Send + Sync {
    /// Ends every scrape loop and returns its state. Until `start_loops`, a loop runs only when asked.
    fn stop_loops(&self) -> BoxFuture<'_, Vec<SavedLoop>>;

    /// As `stop_loops`, for state that nobody will need.
    fn discard_loops(&self);

    /// Replaces every scrape loop: by one that continues from `saved`, which is `age` old, or else by one
    /// that starts at 0. Returns why any of `saved` was not used.
    fn start_loops(&self, saved: Vec<SavedLoop>, age: Duration) -> BoxFuture<'_, Vec<String>>;

    /// Answers from this process's own scrape loops.
    fn answer(&self, request: ScrapeRequest, counters: MergedCounters) -> BoxFuture<'_, Response>;

    /// Those of the jobs that have one.
    fn histories(&self) -> Vec<Arc<History>>;
}
