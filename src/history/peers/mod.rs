//! Copies the blocks that this replica lacks from the other replicas, its *peers*. Knows no HTTP and no Kubernetes.
//!
//! History is the union of its blocks, so there is nothing to agree on. Each replica asks each peer what it has added
//! lately (`list`), notes what is needed (`link`), and fetches that (`copy`). `source` answers those requests.
//! `catch_up` has a query wait for that, and `progress` tells the readiness probe and the status page how far it is.

mod catch_up;
mod copy;
mod link;
mod list;
mod progress;
mod protocol;
mod source;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Instant;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

pub use self::catch_up::CatchUp;
use self::copy::Size;
use self::link::Link;
pub use self::progress::PeersStatus;
use self::protocol::Question;
pub use self::protocol::{MAX_PEER_RESPONSE_BYTES, PeerRequest};
use self::source::Source;
use super::service::spawn;
use super::store::Store;
use crate::memory::{Priority, SpareShare};
use crate::sync::lock;

/// Another replica. It displays as "the replica at …".
pub trait Peer: Display + Send + Sync {
    /// Waits for what its `History::answer_peer` returns. It must fail within some seconds if there is no response.
    fn ask(&self, request: PeerRequest) -> Result<Option<Bytes>>;

    /// Whether it holds the Lease, as far as this replica can tell.
    fn may_be_holder(&self) -> bool;
}

/// One job's dealings with its peers. Without replicas it has none, and does nothing.
pub struct Peers {
    job: String,
    store: Arc<Store>,
    state: Mutex<State>,
    /// Wakes the threads that list and copy.
    has_work: Condvar,
    /// Wakes the queries that wait for them.
    has_progressed: Condvar,
    source: Source,
    stop: CancellationToken,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// By a random key.
    links: BTreeMap<u64, Link>,
    /// Those of peers that went silent before they had given all. They stay until another peer has come in their place.
    departed: Vec<Link>,
    /// When somebody last needed new listings.
    hurried: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    WithoutReplicas,
    /// It is not yet known which peers there are.
    Joining,
    Following,
}

impl State {
    fn reachable(&self) -> impl Iterator<Item = &Link> {
        self.links.values().filter(|link| !link.is_unreachable())
    }
}

impl Peers {
    pub(super) fn new(job: &str, store: Arc<Store>, stop: CancellationToken) -> Peers {
        Peers {
            job: job.to_owned(),
            store,
            state: Mutex::default(),
            has_work: Condvar::new(),
            has_progressed: Condvar::new(),
            source: Source::new(),
            stop,
        }
    }

    /// Says that this is a replica. Queries then wait for the first call of [`Peers::follow`].
    pub fn expect_some(&self) {
        self.state().phase = Phase::Joining;
    }

    /// Starts to follow those of `peers` that are new, and stops following all others.
    pub fn follow(self: &Arc<Self>, peers: &[Arc<dyn Peer>]) -> Result<()> {
        let mut state = self.state();
        if state.phase != Phase::Following {
            for size in [Size::Small, Size::Large] {
                let this = self.clone();
                spawn("history-copy", move || this.keep_copying(size))?;
            }
        }
        state.phase = Phase::Following;
        let State { links, departed, .. } = &mut *state;
        let is_dropped = |_: &u64, link: &mut Link| !peers.iter().any(|peer| Arc::ptr_eq(peer, &link.peer));
        let dropped = links.extract_if(.., is_dropped).map(|(_, link)| link);
        departed.extend(dropped.filter(|link| link.missing_bytes() > 0));
        departed.retain(|link| link.is_unreachable() && !links.values().any(|other| other.succeeds(link)));
        for peer in peers {
            if !state.links.values().any(|link| Arc::ptr_eq(peer, &link.peer)) {
                let key = fastrand::u64(..);
                let follower = Follower { peers: self.clone(), peer: peer.clone(), key };
                spawn("history-list", move || follower.keep_listing())?;
                let share = self.store.memory.spare_share(Priority::High);
                state.links.insert(key, Link::new(peer.clone(), share));
            }
        }
        self.has_progressed.notify_all();
        Ok(())
    }

    pub fn job(&self) -> &str {
        &self.job
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Starts a new listing of each peer. Those who ask while one is under way share the next.
    fn hurry(&self) {
        self.state().hurried = Some(Instant::now());
        self.has_work.notify_all();
    }

    /// A copy is as urgent as a round, and as brief.
    fn borrow_memory(&self, bytes: usize) -> Result<SpareShare> {
        let memory = &self.store.memory;
        let mut share = memory.spare_share(Priority::High);
        share.try_resize(bytes).map_err(|_| anyhow!("there is no room under {memory}"))?;
        Ok(share)
    }
}

/// A thread's way to one peer, and to its [`Link`].
#[derive(Clone)]
struct Follower {
    peers: Arc<Peers>,
    peer: Arc<dyn Peer>,
    key: u64,
}

impl Follower {
    fn ask(&self, question: Question) -> Result<Option<Bytes>> {
        anyhow::ensure!(!self.peers.stop.is_cancelled(), "history was stopped");
        self.peer.ask(PeerRequest { job: self.peers.job.clone(), question })
    }

    /// `None` if the peer is no longer followed.
    fn with_link<T>(&self, change: impl FnOnce(&mut Link) -> T) -> Option<T> {
        let outcome = self.peers.state().links.get_mut(&self.key).map(change);
        self.peers.has_progressed.notify_all();
        outcome
    }
}
