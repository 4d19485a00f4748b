//! Tells each job's history which other replicas are there, and carries its requests to them.
//!
//! The Lease lists every replica that has joined lately, also those that have stopped since. So a replica that does
//! not answer is soon taken to be gone, unless it holds the lease. It is back once it asks us something.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use axum::body::{Body, to_bytes};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tracing::warn;

use super::driver::Replica;
use super::exporter::Exporter;
use super::peer_client::{NO_SUCH_HISTORY, PeerClient};
use super::record::{Key, Peer};
use crate::history::{self, PeerRequest};
use crate::sync::lock;

const GONE_AFTER: Duration = Duration::from_secs(10);
/// A reload may have turned history on.
const UPDATE_INTERVAL: Duration = Duration::from_millis(250);
const MAX_REQUEST_BYTES: usize = 16 << 10;

/// On a stalled disk, no more threads than this wait for the other replicas' sake.
static ANSWERING: Semaphore = Semaphore::const_new(64);

#[derive(Default)]
pub(super) struct OtherReplicas {
    known: Mutex<Vec<Arc<OtherReplica>>>,
    has_been_ready: AtomicBool,
    is_stopping: AtomicBool,
}

/// Stands for all other replicas while this one has never got into the Lease.
struct Unknown;

impl fmt::Display for Unknown {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the other replicas")
    }
}

impl history::Peer for Unknown {
    fn ask(&self, _: PeerRequest) -> anyhow::Result<Option<Bytes>> {
        bail!("this replica cannot use the lease, which lists them")
    }

    fn may_be_holder(&self) -> bool {
        true
    }
}

struct OtherReplica {
    peer: Peer,
    client: PeerClient,
    runtime: Handle,
    may_be_holder: AtomicBool,
    /// When the first request failed that came after its last sign of life.
    silent_since: Mutex<Option<Instant>>,
}

impl OtherReplica {
    fn new(replica: &Replica, peer: Peer) -> anyhow::Result<OtherReplica> {
        Ok(OtherReplica {
            peer,
            client: PeerClient::for_history(&replica.identity, peer)?,
            runtime: Handle::current(),
            may_be_holder: false.into(),
            silent_since: Mutex::default(),
        })
    }

    fn is_present(&self) -> bool {
        self.may_be_holder.load(Relaxed)
            || lock(&self.silent_since).is_none_or(|since| since.elapsed() <= GONE_AFTER)
    }
}

impl fmt::Display for OtherReplica {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the replica at {}", self.peer.address)
    }
}

impl history::Peer for OtherReplica {
    fn ask(&self, request: PeerRequest) -> anyhow::Result<Option<Bytes>> {
        // As a task, the request just ends if the runtime does.
        let (sender, response) = mpsc::channel();
        let client = self.client.clone();
        self.runtime.spawn(async move { sender.send(client.ask_history(&request).await).ok() });
        let response = response.recv().ok().context("this replica is stopping")?;
        let mut silent_since = lock(&self.silent_since);
        *silent_since = response.is_err().then(|| silent_since.unwrap_or_else(Instant::now));
        response?
    }

    fn may_be_holder(&self) -> bool {
        self.may_be_holder.load(Relaxed)
    }
}

impl OtherReplicas {
    /// From now on, no other replica leaves the scrapes to this one.
    pub fn note_stop(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    /// Holds up a rolling restart while this replica lacks history that one which is ready has. Once it has taken
    /// scrapes, history never keeps them from it again.
    pub fn readiness(&self, exporter: &dyn Exporter) -> anyhow::Result<()> {
        if !self.has_been_ready.load(Relaxed)
            && let Some(cause) = exporter.histories().iter().find_map(|history| history.peers().awaited())
        {
            bail!(cause);
        }
        self.has_been_ready.store(true, Relaxed);
        Ok(())
    }

    /// Those that may be running.
    fn present(&self, replica: &Replica) -> Vec<Arc<dyn history::Peer>> {
        let (holder, is_cut_off) = replica.election(|election| (election.holder(), election.is_cut_off()));
        // A holder of release 0.2 is only in the record.
        let listed = Vec::from_iter(replica.listed_peers().into_iter().chain(holder));
        let mut known = lock(&self.known);
        for &peer in &listed {
            if peer.key != replica.identity.key && known.iter().all(|other| other.peer != peer) {
                match OtherReplica::new(replica, peer) {
                    Ok(other) => known.push(other.into()),
                    Err(error) => {
                        warn!(replica = %peer.address, %error, "cannot ask a replica for its history")
                    }
                }
            }
        }
        for other in known.iter() {
            // Any of them may have taken the lease since this one last read it.
            let may_have_taken_it = is_cut_off && other.is_present();
            other.may_be_holder.store(Some(other.peer) == holder || may_have_taken_it, Relaxed);
        }
        known.retain(|other| listed.contains(&other.peer) || other.is_present());
        known.iter().filter(|other| other.is_present()).map(|other| other.clone() as _).collect()
    }

    fn note_request_from(&self, key: Key) {
        if let Some(other) = lock(&self.known).iter().find(|other| other.peer.key == key) {
            *lock(&other.silent_since) = None;
        }
    }
}

/// Never returns.
pub(super) async fn introduce_replicas(replica: Arc<Replica>, exporter: Arc<dyn Exporter>) {
    let mut lease_read = replica.lease_read.subscribe();
    let unknown: Arc<dyn history::Peer> = Arc::new(Unknown);
    let mut has_joined = false;
    loop {
        let histories = exporter.histories();
        has_joined |= replica.election(|election| election.is_member(replica.identity.key));
        if !histories.is_empty() && replica.election(|election| election.is_ready()) {
            let present = if has_joined { replica.others.present(&replica) } else { vec![unknown.clone()] };
            let is_holder = replica.election(|election| election.keeps_totals());
            for history in histories {
                history.set_holder(is_holder);
                if let Err(error) = history.peers().follow(&present) {
                    warn!("history cannot copy from the other replicas: {error:#}");
                }
            }
        }
        let _ = timeout(UPDATE_INTERVAL, lease_read.changed()).await;
    }
}

pub(super) async fn answer_history(
    replica: &Replica,
    exporter: &dyn Exporter,
    client: Key,
    body: Body,
) -> Response {
    replica.others.note_request_from(client);
    let body = to_bytes(body, MAX_REQUEST_BYTES).await.unwrap_or_default();
    let Ok(request) = serde_json::from_slice::<PeerRequest>(&body) else {
        return (StatusCode::BAD_REQUEST, "it does not understand the request").into_response();
    };
    let Some(history) =
        exporter.histories().into_iter().find(|history| history.peers().job() == request.job())
    else {
        return NO_SUCH_HISTORY.into_response();
    };
    let is_ready = replica.others.has_been_ready.load(Relaxed) && !replica.others.is_stopping.load(Relaxed);
    let permit = ANSWERING.acquire().await;
    let answer = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        history.answer_peer(request, is_ready)
    });
    match answer.await.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(Some(body)) => body.into_response(),
        Ok(None) => NO_SUCH_HISTORY.into_response(),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}")).into_response(),
    }
}
