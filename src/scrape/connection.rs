//! One target's connection: what it costs, and whether it stays open between scrapes.

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, anyhow};
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, Response};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::allow::Guard;
use super::protocol::for_metrics;
use super::reader_thread::ReaderThread;
use super::spec::JobSpec;
use crate::config::address::HostPort;
use crate::config::http::{Proxy, explain};
use crate::discovery::Target;
use crate::memory::{Account, Charge};

/// An idle connection keeps its read buffer, which a large body grows to 400 kB and which reqwest cannot
/// cap. So only this many such connections stay open. Beside a large body, connecting again costs little.
static LARGE_AND_OPEN: Semaphore = Semaphore::const_new(32);
const LARGE_BODY: u64 = 100_000;
const MAX_BUFFER_BYTES: u64 = 420_000;

/// The client, its tasks and its first buffers.
const PLAIN_BYTES: usize = 48 << 10;
const TLS_BYTES: usize = 96 << 10;

#[derive(Default)]
pub(super) struct Connection(Option<Open>);

struct Open {
    /// Dropping it closes the socket.
    client: Client,
    /// The spec whose TLS and proxy settings the client has.
    spec: Weak<JobSpec>,
    thread: &'static ReaderThread,
    _fixed_cost: Charge,
    buffer: Charge,
    large_and_open: Option<SemaphorePermit<'static>>,
}

/// A request that must be sent from its `thread`.
pub(super) struct Request {
    pub thread: &'static ReaderThread,
    builder: RequestBuilder,
    reuses_connection: bool,
}

impl Connection {
    pub fn request(
        &mut self,
        spec: &Arc<JobSpec>,
        target: &Target,
        memory: &Account,
    ) -> anyhow::Result<Request> {
        let kept = self.0.take().filter(|open| open.spec.ptr_eq(&Arc::downgrade(spec)));
        let reuses_connection = kept.is_some();
        let open = self.0.insert(kept.map_or_else(|| Open::new(spec, target, memory), Ok)?);
        let builder =
            for_metrics(open.client.get(target.url.clone()), &target.url, spec.config.enable_compression);
        Ok(Request { thread: open.thread, builder, reuses_connection })
    }

    /// Ends a fetch that read so many bytes, or failed.
    pub fn end_fetch(&mut self, bytes: Option<u64>) {
        self.0 = self.0.take().zip(bytes).and_then(|(mut open, bytes)| {
            if bytes >= LARGE_BODY && open.large_and_open.is_none() {
                open.large_and_open = Some(LARGE_AND_OPEN.try_acquire().ok()?);
            }
            open.buffer.resize(bytes.next_power_of_two().min(MAX_BUFFER_BYTES) as usize);
            Some(open)
        });
    }
}

impl Open {
    fn new(spec: &Arc<JobSpec>, target: &Target, memory: &Account) -> anyhow::Result<Open> {
        let fixed_cost = memory
            .try_charge(if target.url.scheme() == "https" { TLS_BYTES } else { PLAIN_BYTES })
            .map_err(|_| anyhow!("one more connection would take the process over {}", memory.limit()))?;
        let mut builder = spec.http.client_builder()?;
        // Behind a proxy, only the proxy's own name is resolved here.
        if target.guarded && matches!(spec.http.proxy, Proxy::None) {
            builder = builder
                .dns_resolver(Guard { allow: spec.allow.clone(), port: HostPort::of(&target.url).port });
        }
        Ok(Open {
            client: builder.build().map_err(explain)?,
            spec: Arc::downgrade(spec),
            thread: ReaderThread::next().context("cannot start a thread")?,
            _fixed_cost: fixed_cost,
            buffer: memory.charge(0),
            large_and_open: None,
        })
    }
}

impl Request {
    /// Sends the request, and once more if the target had just closed the kept-alive connection.
    pub async fn send(self, credentials: HeaderMap, timeout: Duration) -> anyhow::Result<Response> {
        let seconds = format!("{:.3}", timeout.as_secs_f64());
        let request =
            self.builder.headers(credentials).header("X-Prometheus-Scrape-Timeout-Seconds", seconds);
        let (started, again) =
            (Instant::now(), self.reuses_connection.then(|| request.try_clone()).flatten());
        let response = match (request.send().await, again) {
            (Err(error), Some(again))
                if error.is_request()
                    && !error.is_connect()
                    && started.elapsed() < Duration::from_secs(1) =>
            {
                again.send().await
            }
            (sent, _) => sent,
        };
        response.map_err(explain)
    }
}
