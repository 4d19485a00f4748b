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
use crate::memory::{Account, Charge, MemoryLimit};

/// An idle connection keeps its read buffer, which a large body grows to 400 kB and which reqwest cannot
/// cap. So such connections stay open only while their bodies add up to this many bytes. That favours small
/// bodies, for which connecting again is a larger part of the cost.
static LARGE_BODIES: Semaphore = Semaphore::const_new(32 << 20);
const LARGE_BODY: u64 = 100_000;
/// A larger body counts as this many bytes, since it leaves no larger buffer.
const MAX_COUNTED_BYTES: u64 = 1 << 20;
const MAX_BUFFER_BYTES: u64 = 420_000;

/// The client, its tasks and its first buffers.
fn fixed_bytes(scheme: &str) -> usize {
    if scheme == "https" { 96 << 10 } else { 48 << 10 }
}

#[derive(Default)]
pub(super) struct Connection {
    open: Option<Open>,
    /// The target has been read before. Connecting to it again is no growth, and is never refused.
    is_known: bool,
}

struct Open {
    /// Dropping it closes the socket.
    client: Client,
    /// The spec whose TLS and proxy settings the client has.
    spec: Weak<JobSpec>,
    thread: &'static ReaderThread,
    fixed_bytes: usize,
    /// For `fixed_bytes` and the read buffer.
    charge: Charge,
    largest_body: u64,
    /// Its part of `LARGE_BODIES`.
    large_body: Option<SemaphorePermit<'static>>,
}

/// A request that must be sent from its `thread`.
pub(super) struct TargetRequest {
    pub thread: &'static ReaderThread,
    /// Below this size, the body is received whole before it is parsed. 0 unless the connection has had only
    /// small bodies.
    pub small_body_bytes: usize,
    builder: RequestBuilder,
    reuses_connection: bool,
}

impl Connection {
    pub fn request(
        &mut self,
        spec: &Arc<JobSpec>,
        target: &Target,
        memory: &Account,
    ) -> anyhow::Result<TargetRequest> {
        let kept = self.open.take().filter(|open| open.spec.ptr_eq(&Arc::downgrade(spec)));
        let reuses_connection = kept.is_some();
        let open = match kept {
            Some(kept) => kept,
            None => Open::new(spec, target, self.charge(target.url.scheme(), memory)?)?,
        };
        let open = self.open.insert(open);
        let builder =
            for_metrics(open.client.get(target.url.clone()), &target.url, spec.config.enable_compression);
        let small_body_bytes =
            if reuses_connection && open.large_body.is_none() { LARGE_BODY as usize } else { 0 };
        Ok(TargetRequest { thread: open.thread, small_body_bytes, builder, reuses_connection })
    }

    fn charge(&self, scheme: &str, memory: &Account) -> anyhow::Result<Charge> {
        let bytes = fixed_bytes(scheme);
        if self.is_known {
            return Ok(memory.charge(bytes));
        }
        memory
            .try_charge(bytes)
            .map_err(|_| anyhow!("one more connection would take the process over {}", memory.limit()))
    }

    /// Ends a fetch that read so many bytes, or failed.
    pub fn end_fetch(&mut self, bytes: Option<u64>, memory: &MemoryLimit) {
        self.is_known |= bytes.is_some();
        self.open = self.open.take().zip(bytes).and_then(|(open, bytes)| open.after_body(bytes));
        self.open.take_if(|open| open.large_body.is_some() && memory.is_tight_for_caches());
    }
}

impl Open {
    fn new(spec: &Arc<JobSpec>, target: &Target, charge: Charge) -> anyhow::Result<Open> {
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
            fixed_bytes: fixed_bytes(target.url.scheme()),
            charge,
            largest_body: 0,
            large_body: None,
        })
    }

    /// `None` if there is no room for the buffer that such a body leaves. That buffer never shrinks.
    fn after_body(mut self, bytes: u64) -> Option<Open> {
        if bytes > self.largest_body {
            self.largest_body = bytes;
            self.large_body = None;
            if bytes >= LARGE_BODY {
                let counted = bytes.min(MAX_COUNTED_BYTES) as u32;
                self.large_body = Some(LARGE_BODIES.try_acquire_many(counted).ok()?);
            }
            let buffer_bytes = bytes.next_power_of_two().min(MAX_BUFFER_BYTES) as usize;
            self.charge.resize(self.fixed_bytes + buffer_bytes);
        }
        Some(self)
    }
}

impl TargetRequest {
    /// Sends the request, and once more if the target had just closed the kept-alive connection.
    pub async fn send(self, credentials: HeaderMap, timeout: Duration) -> anyhow::Result<Response> {
        let seconds = format!("{:.3}", timeout.as_secs_f64());
        let request =
            self.builder.headers(credentials).header("X-Prometheus-Scrape-Timeout-Seconds", seconds);
        let started = Instant::now();
        let again = self.reuses_connection.then(|| request.try_clone()).flatten();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_the_memory_limit_only_a_new_target_is_refused_a_connection() {
        let limit = MemoryLimit::new(64 << 20);
        let memory = Account::new(&limit);
        let mut connection = Connection::default();
        let _others = memory.charge(limit.chargeable());
        connection.end_fetch(None, &limit);
        assert!(connection.charge("http", &memory).is_err());
        connection.end_fetch(Some(1000), &limit);
        assert!(connection.charge("http", &memory).is_ok());
    }
}
