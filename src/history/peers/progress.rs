//! What the progress of copying means for readiness and for the status.

use std::time::Instant;

use super::link::{Contact, Link};
use super::{Peers, Phase};

#[derive(Clone, Debug, Default)]
pub struct PeersStatus {
    pub reachable: usize,
    /// What is still to be copied from them.
    pub backlog_bytes: u64,
    pub error: Option<String>,
}

impl Peers {
    /// Why a replica that has just started should not be ready yet. If no peer is ready, scrapes need this one, and
    /// there is no reason.
    pub fn awaited(&self) -> Option<String> {
        let state = self.state();
        let is_untried = |link: &Link| matches!(link.contact, Contact::NotYet);
        if state.phase == Phase::Joining || state.links.values().any(is_untried) {
            return Some("still asking the other replicas for their history".to_owned());
        }
        let link = state.reachable().find(|link| link.is_ready && !link.has_given_its_past)?;
        Some(format!("still copying history {}", link.progress()))
    }

    pub(in crate::history) fn status(&self) -> Option<PeersStatus> {
        let state = self.state();
        (state.phase != Phase::WithoutReplicas).then(|| PeersStatus {
            reachable: state
                .links
                .values()
                .filter(|link| matches!(link.contact, Contact::Listed { .. }))
                .count(),
            backlog_bytes: state.reachable().map(Link::missing_bytes).max().unwrap_or(0),
            error: state.links.values().find_map(|link| link.error(Instant::now())),
        })
    }
}
