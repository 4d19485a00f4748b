//! A cluster that one thread changes while others serve it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::cluster::Cluster;

/// A handle on a cluster. A body is written from a snapshot, so a slow reader blocks no change.
#[derive(Clone)]
pub struct SharedCluster(Arc<Mutex<State>>);

struct State {
    cluster: Arc<Cluster>,
    /// The moment up to which the cluster has been advanced, while it follows the clock.
    advanced_to: Option<Instant>,
}

impl SharedCluster {
    /// Time stands still, except in [`SharedCluster::update`] or after [`SharedCluster::follow_clock`].
    pub fn new(cluster: Cluster) -> SharedCluster {
        SharedCluster(Arc::new(Mutex::new(State { cluster: Arc::new(cluster), advanced_to: None })))
    }

    /// While on, the cluster is advanced to the present before each look and each change.
    pub fn follow_clock(&self, on: bool) {
        self.present().advanced_to = on.then(Instant::now);
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Cluster) -> T) -> T {
        change(Arc::make_mut(&mut self.present().cluster))
    }

    pub fn snapshot(&self) -> Arc<Cluster> {
        self.present().cluster.clone()
    }

    fn present(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(before) = state.advanced_to {
            let now = Instant::now();
            Arc::make_mut(&mut state.cluster).advance(now - before);
            state.advanced_to = Some(now);
        }
        state
    }
}
