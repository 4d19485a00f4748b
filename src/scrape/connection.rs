//! One target's connection, from the request to the head of the response, and whether it stays open.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use reqwest::{Client, RequestBuilder, Response};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::allow::Guard;
use super::client::{Opened, for_metrics};
use super::lane::Lane;
use super::spec::JobSpec;
use super::target::Target;
use crate::config::address::HostPort;
use crate::config::http::{Proxy, explain};

/// An idle connection keeps its read buffer, which a large body grows to 400 kB and which reqwest cannot
/// cap. So only this many such connections stay open. Beside a large body, connecting again costs little.
static LARGE_AND_OPEN: Semaphore = Semaphore::const_new(32);
const LARGE_BODY: u64 = 100_000;

#[derive(Default)]
pub(super) struct Connection {
    lane: Option<&'static Lane>,
    /// With the spec whose TLS and proxy settings it has. Dropping it closes the socket.
    client: Option<(Client, Arc<JobSpec>)>,
    place: Option<SemaphorePermit<'static>>,
}

impl Connection {
    pub fn lane(&mut self) -> std::io::Result<&'static Lane> {
        let lane = self.lane.map_or_else(Lane::next, Ok)?;
        Ok(*self.lane.insert(lane))
    }

    /// Asks the target for its metrics. Dropping the future abandons the request.
    pub async fn open(
        &mut self,
        spec: &Arc<JobSpec>,
        target: &Target,
        deadline: Instant,
    ) -> anyhow::Result<Opened> {
        let kept = self.client.take().filter(|(_, own)| Arc::ptr_eq(own, spec));
        let (client, reused) = match kept {
            Some((client, _)) => (client, true),
            None => {
                let guard = || Guard { allow: spec.allow.clone(), port: HostPort::of(&target.url).port };
                let mut builder = spec.http.client_builder()?;
                // Behind a proxy, only the proxy's own name is resolved here.
                if target.guarded && matches!(spec.http.proxy, Proxy::None) {
                    builder = builder.dns_resolver(guard());
                }
                (builder.build().map_err(explain)?, false)
            }
        };
        let seconds = deadline.saturating_duration_since(Instant::now()).as_secs_f64();
        let request = for_metrics(spec.http.get(&client, &target.url).await?, &target.url, spec.compress);
        let request = request.header("X-Prometheus-Scrape-Timeout-Seconds", format!("{seconds:.3}"));
        self.client = Some((client, spec.clone()));
        // Sent from the lane, so that the socket belongs to it.
        let mut sending = JoinSet::new();
        sending.spawn_on(send(request, reused), self.lane()?.runtime.handle());
        Opened::new(sending.join_next().await.context("the request was lost")??.map_err(explain)?)
    }

    /// Ends a fetch that read so many bytes, or failed.
    pub fn release(&mut self, bytes: Option<u64>) {
        let large = bytes.is_some_and(|bytes| bytes >= LARGE_BODY);
        self.place = large.then(|| self.place.take().or_else(|| LARGE_AND_OPEN.try_acquire().ok())).flatten();
        if bytes.is_none() || (large && self.place.is_none()) {
            self.client = None;
        }
    }
}

/// Sends a request, and once more if the target had just closed the kept-alive connection.
async fn send(request: RequestBuilder, reused: bool) -> reqwest::Result<Response> {
    let started = Instant::now();
    let again = if reused { request.try_clone() } else { None };
    match (request.send().await, again) {
        (Err(error), Some(again))
            if error.is_request() && !error.is_connect() && started.elapsed() < Duration::from_secs(1) =>
        {
            again.send().await
        }
        (sent, _) => sent,
    }
}
