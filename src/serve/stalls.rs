//! Disconnects clients that have stopped reading, when what they hold costs too much.
//!
//! Far from the memory limit, stalled clients may hold two scrapes of each endpoint for as long as
//! `web.idle_timeout` lets them. Each further one has less time. Near the limit, none may stall for long.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::fault::Fault;
use crate::memory::MemoryLimit;
use crate::scrape::Scope;
use crate::sync::lock;

const FREE_SCRAPES: usize = 2;
const LONGEST_STALL: Duration = Duration::from_secs(1);
const SHORTEST_STALL: Duration = Duration::from_millis(125);
const CHECK_EVERY: Duration = Duration::from_millis(50);

/// The scrape that a response keeps in memory until it is sent.
#[derive(Clone)]
pub(super) struct HeldScrape {
    pub job: String,
    pub scope: Scope,
    /// The address of a body that several clients may share, and that then counts once.
    pub shared_at: Option<usize>,
}

/// One client's connection.
#[derive(Default)]
pub(super) struct Client {
    /// Cancelled to close the connection.
    pub disconnect: CancellationToken,
    /// What the last response keeps in memory.
    pub held: Mutex<Option<HeldScrape>>,
}

#[derive(Default)]
pub(super) struct Stalls {
    /// The clients whose socket takes no more bytes, and since when. The key is the `Arc`'s address in memory.
    stalled: Mutex<HashMap<usize, (Instant, Arc<Client>)>>,
    one_more: Notify,
    pub disconnected: AtomicU64,
}

impl Stalls {
    /// Runs for ever, and sleeps while no client is stalled.
    pub async fn enforce(self: Arc<Self>, memory: MemoryLimit) {
        let mut fault = Fault::default();
        loop {
            self.one_more.notified().await;
            while !lock(&self.stalled).is_empty() {
                sleep(CHECK_EVERY).await;
                let longest = longest_stall(&memory);
                if self.disconnect_overdue(longest) == 0 {
                    continue;
                }
                let cause = match longest {
                    Some(_) => format!("the process is near {memory}"),
                    None => format!("they held more than {FREE_SCRAPES} scrapes of one endpoint"),
                };
                if fault.is_new(&cause) {
                    warn!(%cause, "disconnected clients that had stopped reading");
                }
            }
            fault.clear();
        }
    }

    fn disconnect_overdue(&self, longest: Option<Duration>) -> u64 {
        let mut stalled = Vec::from_iter(lock(&self.stalled).values().cloned());
        stalled.sort_by_key(|(since, _)| std::cmp::Reverse(*since));
        let mut held_by_endpoint: HashMap<(String, Scope), Vec<Option<usize>>> = HashMap::new();
        let mut count = 0;
        for (since, client) in stalled.iter().filter(|(_, client)| !client.disconnect.is_cancelled()) {
            // How many scrapes of the same endpoint are held by clients that have read more lately.
            let rank = lock(&client.held).clone().map_or(0, |HeldScrape { job, scope, shared_at }| {
                let held = held_by_endpoint.entry((job, scope)).or_default();
                held.iter().position(|other| other.is_some() && *other == shared_at).unwrap_or_else(|| {
                    held.push(shared_at);
                    held.len() - 1
                })
            });
            if allowed_at_rank(rank).into_iter().chain(longest).any(|allowed| since.elapsed() > allowed) {
                client.disconnect.cancel();
                count += 1;
            }
        }
        self.disconnected.fetch_add(count, Relaxed);
        count
    }
}

/// How long any client may stall, if memory is short.
fn longest_stall(memory: &MemoryLimit) -> Option<Duration> {
    let is_over = memory.charged() > memory.chargeable();
    memory.is_tight_for_clients().then_some(if is_over { SHORTEST_STALL } else { LONGEST_STALL })
}

/// How long a client may stall while `rank` other scrapes of its endpoint are held. `None` is no limit.
fn allowed_at_rank(rank: usize) -> Option<Duration> {
    rank.checked_sub(FREE_SCRAPES).map(|excess| (LONGEST_STALL / (1 << excess.min(8))).max(SHORTEST_STALL))
}

/// A socket that tells [`Stalls`] while it cannot be written to.
pub(super) struct WatchedSocket {
    socket: TcpStream,
    client: Arc<Client>,
    stalls: Arc<Stalls>,
    is_stalled: bool,
}

impl WatchedSocket {
    pub fn new(socket: TcpStream, client: Arc<Client>, stalls: Arc<Stalls>) -> WatchedSocket {
        WatchedSocket { socket, client, stalls, is_stalled: false }
    }

    fn set_stalled(&mut self, is_stalled: bool) {
        if std::mem::replace(&mut self.is_stalled, is_stalled) == is_stalled {
            return;
        }
        let key = Arc::as_ptr(&self.client).addr();
        if is_stalled {
            lock(&self.stalls.stalled).insert(key, (Instant::now(), self.client.clone()));
            self.stalls.one_more.notify_one();
        } else {
            lock(&self.stalls.stalled).remove(&key);
        }
    }
}

impl Drop for WatchedSocket {
    fn drop(&mut self) {
        self.set_stalled(false);
    }
}

impl AsyncRead for WatchedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, out)
    }
}

impl AsyncWrite for WatchedSocket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        self.set_stalled(written.is_pending());
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of these clients, each stalled for so many milliseconds, are disconnected.
    fn disconnected<const N: usize>(
        clients: [(&str, Option<usize>, u64); N],
        memory_is_tight: bool,
    ) -> [bool; N] {
        let stalls = Stalls::default();
        let clients = clients.map(|(job, shared_at, millis)| {
            let held = Some(HeldScrape { job: job.to_owned(), scope: Scope::Job, shared_at });
            let client = Arc::new(Client { held: Mutex::new(held), ..Client::default() });
            let since = Instant::now() - Duration::from_millis(millis);
            lock(&stalls.stalled).insert(Arc::as_ptr(&client).addr(), (since, client.clone()));
            client
        });
        stalls.disconnect_overdue(memory_is_tight.then_some(LONGEST_STALL));
        clients.map(|client| client.disconnect.is_cancelled())
    }

    #[test]
    fn an_endpoints_third_scrape_goes_and_a_shared_one_counts_once() {
        let clients = [
            ("a", None, 2000),
            ("a", Some(1), 3000),
            ("a", None, 4000),
            ("a", Some(1), 5000),
            ("b", None, 6000),
        ];
        assert_eq!(disconnected(clients, false), [false, false, true, false, false]);
    }

    #[test]
    fn near_the_limit_every_stalled_client_goes() {
        assert_eq!(disconnected([("a", None, 2000), ("b", None, 2000)], true), [true, true]);
    }
}
