//! How a process's merged counters outlive it: through `state_dir`, through replicas, both, or not at all.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use axum::response::Response;

use super::answer::answer;
use super::checkpoint::Checkpoints;
use super::config::ReplicasSpec;
use super::driver::{Inbox, Replica};
use super::exporter::{Exporter, MergedCounters, ScrapeRequest};
use super::history::introduce_replicas;
use super::peer_server::serve_peers;
use super::state_dir::StateDir;
use super::status::{CheckpointCounts, ReplicaStatus};
use crate::memory::MemoryLimit;

pub struct Continuity {
    checkpoints: Arc<Checkpoints>,
    state_dir: Option<StateDir>,
    replica: Option<Arc<Replica>>,
}

/// What [`Continuity::start`] needs of [`Continuity::open`].
pub struct Opened(Option<Inbox>);

impl Continuity {
    /// Locks `state_dir` and opens the replicas' port. It leaves any checkpoint where it is.
    pub async fn open(
        state_dir: Option<&Path>,
        replicas: Option<&ReplicasSpec>,
        memory: &MemoryLimit,
    ) -> anyhow::Result<(Continuity, Opened)> {
        let state_dir = state_dir.map(StateDir::lock).transpose()?;
        let checkpoints = Arc::new(Checkpoints::new(memory));
        let (replica, inbox) = match replicas {
            Some(spec) => Some(Replica::bind(spec, checkpoints.clone()).await.context("replicas")?).unzip(),
            None => (None, None),
        };
        Ok((Continuity { checkpoints, state_dir, replica }, Opened(inbox)))
    }

    /// Restores the checkpoint, or joins the replicas. No request may be answered before it returns.
    pub async fn start(&self, opened: Opened, exporter: Arc<dyn Exporter>) {
        if let Some((replica, Inbox { socket, actions })) = self.replica.as_ref().zip(opened.0) {
            if let Some(state_dir) = &self.state_dir {
                replica.inherit(state_dir);
            }
            tokio::spawn(introduce_replicas(replica.clone(), exporter.clone()));
            tokio::spawn(serve_peers(socket, replica.clone(), exporter.clone()));
            tokio::spawn(replica.clone().run(actions, exporter));
        } else {
            let checkpoint = self.state_dir.as_ref().and_then(|dir| dir.take_own(&self.checkpoints));
            self.checkpoints.restore(&*exporter, checkpoint).await;
        }
    }

    pub async fn answer(&self, exporter: &dyn Exporter, request: ScrapeRequest) -> Response {
        match &self.replica {
            Some(replica) => answer(replica, exporter, request).await,
            None => exporter.answer(request, MergedCounters::Served).await,
        }
    }

    /// The first step of stopping. Requests are still answered during it, and after it.
    pub async fn hand_over(&self) {
        if let Some(replica) = &self.replica {
            replica.stop().await;
        }
    }

    /// The last step of stopping. No request may be answered once it has begun.
    pub async fn save(&self, exporter: &dyn Exporter) -> anyhow::Result<()> {
        let Some(state_dir) = &self.state_dir else { return Ok(()) };
        match &self.replica {
            Some(replica) => {
                replica.unclaimed_checkpoint().map_or(Ok(()), |offer| state_dir.save_offer(&offer))
            }
            None => state_dir.save_loops(exporter.stop_loops().await, SystemTime::now()),
        }
    }

    /// A replica is ready once it could take over, or has found that the API server is out of reach. While
    /// another one is ready, it copies that one's history first.
    pub fn readiness(&self, exporter: &dyn Exporter) -> anyhow::Result<()> {
        let Some(replica) = &self.replica else { return Ok(()) };
        ensure!(replica.election(|election| election.is_ready()), "still joining the replicas");
        replica.others.readiness(exporter)
    }

    pub fn checkpoint_counts(&self) -> CheckpointCounts {
        self.checkpoints.counts()
    }

    pub fn replica_status(&self) -> Option<ReplicaStatus> {
        self.replica.as_ref().map(|replica| replica.status())
    }
}
