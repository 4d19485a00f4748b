//! Has a query wait for the rounds that the peers had when it came. Where that cannot be done, the query is told.

use std::collections::BTreeSet;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::link::{Attempt, Contact, Link, Wanted};
use super::{Peers, Phase, State};
use crate::history::scan::ReadError;
use crate::history::store::Need;
use crate::history::time::{TimeRange, Timestamp};

/// Enough for the listing in progress to fail twice, which makes its peer unreachable.
const LISTING_TIME: Duration = Duration::from_secs(15);
/// Queries wait for a block until it has been wanted for this long. After that, those in its range fail at once.
const COPY_TIME: Duration = Duration::from_secs(10);
/// A round has the time of its start, which is no longer than this before it is offered.
const ROUND_TIME: Duration = Duration::from_secs(15 * 60);

/// It belongs to one request.
pub struct CatchUp {
    peers: Arc<Peers>,
    asked: Instant,
    doubts: BTreeSet<String>,
}

impl CatchUp {
    pub fn new(peers: Arc<Peers>) -> CatchUp {
        CatchUp { peers, asked: Instant::now(), doubts: BTreeSet::new() }
    }

    /// Why the ranges that were waited for may still lack rounds.
    pub fn doubts(&self) -> &BTreeSet<String> {
        &self.doubts
    }

    /// It fails if they surely do. After a block was found gone or damaged, it waits for a copy of that too.
    pub fn wait(&mut self, range: TimeRange) -> Result<(), ReadError> {
        let peers = &*self.peers;
        let state = peers.wait_for_listings(self.asked)?;
        // Rounds keep coming, and those after these are not waited for.
        let newest = state.links.values().filter_map(|link| Some(link.wanted().next()?.name.last)).max();
        let awaited = TimeRange { end: range.end.min(newest.unwrap_or(TimeRange::ALL.start)), ..range };
        let is_coming = |block: &Wanted| {
            block.since.elapsed() < COPY_TIME && !matches!(block.attempt, Attempt::Failed { .. })
        };
        let is_copying =
            |state: &mut State| state.reachable().any(|link| link.wanted_in(awaited).any(is_coming));
        let copying = peers.has_progressed.wait_timeout_while(state, COPY_TIME, is_copying);
        let (state, _) = copying.unwrap_or_else(PoisonError::into_inner);

        if let Some((link, Wanted { name, .. })) = state
            .reachable()
            .find_map(|link| Some((link, link.wanted_in(awaited).find(|block| block.is_missing)?)))
        {
            let rounds = format!("the rounds from {} to {}", name.first, name.last);
            return Err(ReadError::NotCopied(format!(
                "this replica is still copying {rounds} {}",
                link.progress()
            )));
        }
        self.doubts.extend(state.links.values().filter_map(|link| doubt(link, range, awaited)));
        // The bucket may have had them.
        let is_lacking = |block: &Wanted| peers.store.need(block.name, Timestamp::now()) == Need::Certain;
        let departed = state.departed.iter().filter(|link| link.wanted_in(range).any(is_lacking));
        self.doubts
            .extend(departed.map(|link| format!("history lacks rounds of {}, which has gone", link.peer)));
        Ok(())
    }
}

impl Peers {
    /// Until each reachable peer has been listed since that time, and since the store's last loss.
    fn wait_for_listings(&self, time: Instant) -> Result<MutexGuard<'_, State>, ReadError> {
        let present_losses = self.store.catalog().losses;
        let is_listed = |link: &Link| match link.contact {
            Contact::Listed { began, losses } => began >= time && losses >= present_losses,
            _ => false,
        };
        let is_unlisted =
            |state: &mut State| state.phase == Phase::Joining || !state.reachable().all(is_listed);
        if is_unlisted(&mut self.state()) {
            self.hurry();
        }
        let listing = self.has_progressed.wait_timeout_while(self.state(), LISTING_TIME, is_unlisted);
        let (state, wait) = listing.unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out() {
            return Err(ReadError::NotCopied(
                "the other replicas have not yet said which rounds they have".into(),
            ));
        }
        Ok(state)
    }
}

fn doubt(link: &Link, range: TimeRange, awaited: TimeRange) -> Option<String> {
    let has_more = link.wanted_in(awaited).next().is_some();
    let may_have_recorded =
        link.peer.may_be_holder() && link.last_listed.is_none_or(|time| range.end >= time - ROUND_TIME);
    let cause = match &link.contact {
        Contact::Unreachable { cause, .. } if has_more || may_have_recorded => cause,
        _ if has_more => "its blocks are not all compared with those here",
        _ if link.unconverted.is_some_and(|unconverted| unconverted.overlaps(range)) => {
            "it is still converting its files of format 1"
        }
        _ => return None,
    };
    Some(format!("history may lack rounds of {}: {cause}", link.peer))
}
