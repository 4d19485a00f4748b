//! A running replica: gives its election the events and the time, and carries out what it decides.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::{RwLock, mpsc, watch};
use tokio::time::{sleep, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use super::checkpoint::{Checkpoints, Offer, Received};
use super::config::ReplicasSpec;
use super::election::{Action, Call, CallId, Election, Event, LoopAction, Reply};
use super::exporter::Exporter;
use super::history::OtherReplicas;
use super::lease::LeaseClient;
use super::peer_client::PeerClient;
use super::peer_tls::Identity;
use super::record::{Key, Peer};
use super::state_dir::StateDir;
use super::status::{ReplicaStatus, ResponseCounts};
use crate::config::kubernetes::ApiServer;
use crate::fault::Fault;
use crate::sync::lock;
use crate::text::printable;

/// How long a holder that is told to stop lets its scrapes in progress finish.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

type Actions = mpsc::UnboundedReceiver<Action<Received>>;
type LoopActions = mpsc::UnboundedReceiver<LoopAction<Received>>;

pub(super) struct Replica {
    pub(super) identity: Identity,
    pub(super) acceptor: TlsAcceptor,
    /// Each response with merged counters holds it while it is made, so that a stop can wait for them.
    pub(super) answering: RwLock<()>,
    pub(super) others: OtherReplicas,
    address: SocketAddr,
    lease: LeaseClient,
    election: Mutex<Election>,
    actions: mpsc::UnboundedSender<Action<Received>>,
    /// Sent after each event.
    changed: watch::Sender<()>,
    /// Sent after each call to the API server.
    pub(super) lease_read: watch::Sender<()>,
    /// What this replica has saved for its successor.
    offered: Mutex<Option<Offer>>,
    /// What another replica left in our `state_dir`.
    inherited: Mutex<Option<Received>>,
    checkpoints: Arc<Checkpoints>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    lease_error: Option<String>,
    lease_failures: u64,
    lease_fault: Fault,
    forwarding_fault: Fault,
    responses: ResponseCounts,
}

/// Where a replica's work comes from: the other replicas, and its own election.
pub(super) struct Inbox {
    pub socket: TcpListener,
    pub actions: Actions,
}

impl Replica {
    /// Opens the port for the other replicas. It sends nothing to the API server, which may be down.
    pub async fn bind(
        spec: &ReplicasSpec,
        checkpoints: Arc<Checkpoints>,
    ) -> anyhow::Result<(Arc<Replica>, Inbox)> {
        let config = &spec.0;
        let server = ApiServer::new(config.kubeconfig_file.clone());
        let own_namespace = server.client().await?.default_namespace().to_owned();
        let ip = match config.address {
            Some(ip) => ip,
            None => address_towards(&server.url().await?)
                .await
                .context("cannot find our address: give address")?,
        };
        let wanted = SocketAddr::new(ip, config.port.unwrap_or_default());
        let socket = TcpListener::bind(wanted).await.with_context(|| format!("cannot listen on {wanted}"))?;
        let address = socket.local_addr()?;
        let identity = Identity::generate()?;
        // In a pod, this is the pod's name.
        let name = std::env::var("HOSTNAME").map_or(address.to_string(), |host| format!("{host}_{address}"));
        let namespace = config.namespace.clone().unwrap_or(own_namespace);
        let (actions, queued_actions) = mpsc::unbounded_channel();
        let me = Peer { key: identity.key, address };
        let replica = Replica {
            acceptor: TlsAcceptor::from(Arc::new(identity.server_config()?)),
            answering: RwLock::default(),
            others: OtherReplicas::default(),
            address,
            lease: LeaseClient::new(server, namespace, config.lease.clone(), name, me),
            election: Mutex::new(Election::new(me, Instant::now())),
            identity,
            actions,
            changed: watch::Sender::default(),
            lease_read: watch::Sender::default(),
            offered: Mutex::default(),
            inherited: Mutex::default(),
            checkpoints,
            health: Mutex::default(),
        };
        Ok((Arc::new(replica), Inbox { socket, actions: queued_actions }))
    }

    /// Consumes the checkpoint in `state_dir`. It is used only if the Lease makes us its writer's successor.
    pub fn inherit(&self, state_dir: &StateDir) {
        let Some(checkpoint) = state_dir.take(&self.checkpoints) else { return };
        if checkpoint.reader.header.replica.is_some() {
            *lock(&self.inherited) = Some(checkpoint);
        } else {
            self.checkpoints.discard(&checkpoint.origin, "it was written without replicas");
        }
    }

    fn discard_inherited(&self, reason: &str) {
        if let Some(checkpoint) = lock(&self.inherited).take() {
            self.checkpoints.discard(&checkpoint.origin, reason);
        }
    }

    /// Takes part in the election until the runtime ends.
    pub async fn run(self: Arc<Self>, mut actions: Actions, exporter: Arc<dyn Exporter>) {
        info!(lease = self.lease.full_name(), address = %self.address, "joining the replicas");
        let (on_loops, queue) = mpsc::unbounded_channel();
        tokio::spawn(self.clone().act_on_loops(queue, exporter));
        let mut changed = self.changed.subscribe();
        loop {
            let tick = self.election(|election| election.next_tick());
            tokio::select! {
                Some(action) = actions.recv() => match action {
                    Action::Call(id, call) => drop(tokio::spawn(self.clone().call(id, call))),
                    Action::Fetch(from) => drop(tokio::spawn(self.clone().fetch(from))),
                    Action::Loops(action) => drop(on_loops.send(action)),
                },
                () = sleep_until(tick.unwrap_or_else(Instant::now).into()), if tick.is_some() => {
                    self.handle(Event::Tick);
                }
                _ = changed.changed() => {}
            }
        }
    }

    /// Hands over, if this is the holder. From then on it only forwards.
    pub async fn stop(&self) {
        self.others.note_stop();
        let drained = timeout(DRAIN_TIMEOUT, self.answering.write()).await;
        self.handle(Event::Stop);
        drop(drained);
        let _ =
            self.changed.subscribe().wait_for(|()| self.election(|election| election.has_stopped())).await;
        match (self.offered_checkpoint(), self.status().other_holder) {
            (Some(_), Some(successor)) => info!(%successor, "handed over"),
            (Some(_), None) => warn!("no replica took over"),
            (None, _) => {}
        }
    }

    /// The checkpoint of a holder that has stopped with no successor.
    pub fn unclaimed_checkpoint(&self) -> Option<Offer> {
        let offer = self.offered_checkpoint()?;
        self.status().other_holder.is_none().then_some(offer)
    }

    pub fn status(&self) -> ReplicaStatus {
        let (is_holder, holder) =
            self.election(|election| (election.is_holder(Instant::now()), election.holder()));
        let health = lock(&self.health);
        ReplicaStatus {
            lease: self.lease.full_name(),
            is_holder,
            other_holder: holder.filter(|peer| peer.key != self.identity.key).map(|peer| peer.address),
            lease_error: health.lease_error.clone(),
            lease_failures: health.lease_failures,
            responses: health.responses,
        }
    }

    pub(super) fn election<T>(&self, ask: impl FnOnce(&mut Election) -> T) -> T {
        ask(&mut lock(&self.election))
    }

    pub(super) fn handle(&self, event: Event<Received>) {
        // They are queued under the lock, so that they keep their order.
        self.election(|election| {
            for action in election.handle(event, Instant::now()) {
                let _ = self.actions.send(action);
            }
        });
        self.changed.send_replace(());
    }

    pub(super) async fn read_lease_again(&self, limit: Duration) {
        let mut lease_read = self.lease_read.subscribe();
        self.handle(Event::Hurry);
        let _ = timeout(limit, lease_read.changed()).await;
    }

    /// Returns only once the Lease lists this key.
    pub(super) async fn wait_for_member(&self, key: Key) {
        while !self.election(|election| election.is_member(key)) {
            self.handle(Event::Hurry);
            sleep(Duration::from_millis(20)).await;
        }
    }

    pub(super) fn listed_peers(&self) -> Vec<Peer> {
        self.lease.listed_peers()
    }

    pub(super) fn offered_checkpoint(&self) -> Option<Offer> {
        lock(&self.offered).clone()
    }

    pub(super) fn count_response(&self, count: impl FnOnce(&mut ResponseCounts)) {
        count(&mut lock(&self.health).responses);
    }

    pub(super) fn note_forwarding(&self, holder: Peer, error: Option<&anyhow::Error>) {
        let fault = &mut lock(&self.health).forwarding_fault;
        match error.map(|error| format!("{error:#}")) {
            Some(error) if fault.is_new(&error) => {
                warn!(holder = %holder.address, %error, "cannot reach the holder")
            }
            None if fault.clear() => info!(holder = %holder.address, "reached the holder again"),
            _ => {}
        }
    }

    fn note_lease(&self, error: Option<&anyhow::Error>) {
        let Health { lease_error, lease_failures, lease_fault, .. } = &mut *lock(&self.health);
        let lease = self.lease.full_name();
        *lease_error = error.map(|error| printable(&format!("{error:#}")).into_owned());
        *lease_failures += u64::from(error.is_some());
        match lease_error {
            Some(error) if lease_fault.is_new(error) => warn!(lease, %error, "cannot use the lease"),
            None if lease_fault.clear() => info!(lease, "the lease works again"),
            _ => {}
        }
    }

    async fn call(self: Arc<Self>, id: CallId, call: Call) {
        let (reply, error) = match self.lease.call(call).await {
            Ok(reply) => (reply, None),
            Err(error) => (Reply::Failed, Some(error)),
        };
        self.handle(Event::Replied(id, reply));
        // A read that works says nothing of the write that follows it.
        if !self.election(|election| election.is_writing()) {
            self.note_lease(error.as_ref());
        }
        if self.status().other_holder.is_some() {
            self.discard_inherited("another replica holds the lease");
        }
        self.lease_read.send_replace(());
    }

    async fn fetch(self: Arc<Self>, from: Peer) {
        let inherited =
            lock(&self.inherited).take_if(|checkpoint| checkpoint.reader.header.replica == Some(from.key));
        let fetched = match inherited {
            Some(checkpoint) => Ok(checkpoint),
            None => match PeerClient::new(&self.identity, from) {
                Ok(client) => client.fetch_checkpoint(&self.checkpoints.memory).await,
                Err(error) => Err(error),
            },
        };
        let error = fetched.as_ref().err().map(|error| format!("it cannot be fetched: {error:#}"));
        self.handle(Event::Fetched { from: from.key, checkpoint: fetched.ok() });
        if let Some(error) = error
            && !self.election(|election| election.is_fetching())
        {
            self.checkpoints.discard(&format!("the replica at {}", from.address), &error);
        }
    }

    async fn act_on_loops(self: Arc<Self>, mut queue: LoopActions, exporter: Arc<dyn Exporter>) {
        while let Some(action) = queue.recv().await {
            match action {
                LoopAction::Start { epoch, checkpoint } => {
                    self.discard_inherited("this replica did not take the lease directly from its writer");
                    let continued = self.checkpoints.restore(&*exporter, checkpoint).await;
                    self.handle(Event::LoopsStarted { epoch, continued });
                    info!(continued, "this replica holds the lease");
                }
                LoopAction::Save => {
                    let saved = self.checkpoints.offer(&*exporter, self.identity.key).await;
                    *lock(&self.offered) =
                        saved.inspect_err(|error| warn!(%error, "cannot take a checkpoint")).ok();
                    self.handle(Event::LoopsSaved);
                }
                LoopAction::Discard => {
                    exporter.discard_loops();
                    info!("this replica stands by");
                }
            }
        }
    }
}

/// Our address on the way to the API server, which in a pod is the pod's. No packet is sent to it.
async fn address_towards(server: &url::Url) -> anyhow::Result<IpAddr> {
    let host_port = crate::config::address::HostPort::of(server).to_string();
    let server = tokio::net::lookup_host(host_port).await?.next().context("the API server has no address")?;
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    Ok(socket.local_addr()?.ip())
}
