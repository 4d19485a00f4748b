//! Asks a peer, twice a second and whenever a query comes, which blocks and rules it has got since the last time.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tracing::{info, warn};

use super::link::{Attempt, Wanted};
use super::protocol::{Listing, MAX_PEER_RESPONSE_BYTES, Offer, Position, Question};
use super::{Follower, State};
use crate::fault::Fault;
use crate::history::layout::BlockName;
use crate::history::rule_log::{RuleFileName, RuleFiles};
use crate::history::store::{InBucket, Need};
use crate::history::time::{TimeRange, Timestamp};

pub const INTERVAL: Duration = Duration::from_millis(500);
/// While copying fails, blocks that the peer has long since merged stay wanted. So many more start a new listing.
const MAX_OUTDATED_BLOCKS: usize = 4096;

/// What a follower remembers from one listing to the next.
struct Bookmark {
    position: Position,
    /// The store's count when the peer was last listed from the beginning.
    losses: u64,
    /// What the peer did not know of the bucket when the store last took its word.
    adopted: Option<Option<Timestamp>>,
}

impl Follower {
    /// Returns when the peer is no longer followed.
    pub(super) fn keep_listing(&self) {
        let peers = &self.peers;
        let position = Position { follower: self.key, cursor: None, rules_hash: None, has_all: false };
        let mut bookmark = Bookmark { position, losses: peers.store.catalog().losses, adopted: None };
        let mut fault = Fault::default();
        while !peers.stop.is_cancelled()
            && let Some(was_unreachable) = self.with_link(|link| link.is_unreachable())
        {
            let began = Instant::now();
            let mut outcome = self.list(began, &mut bookmark);
            // Nothing waits for an unreachable peer, so one lost connection must not make it that.
            if outcome.is_err() && !was_unreachable {
                outcome = self.list(began, &mut bookmark);
            }
            let error = self.with_link(|link| {
                match outcome {
                    Ok(()) => link.note_listing(began, bookmark.losses, Timestamp::now()),
                    Err(error) => link.note_unreachable(began, format!("{error:#}")),
                }
                link.error(Instant::now())
            });
            match error {
                Some(Some(error)) if fault.is_new(&error) => warn!(job = peers.job, "{error}"),
                Some(None) if fault.clear() => {
                    info!(job = peers.job, "history can copy from {} again", self.peer)
                }
                _ => {}
            }
            let is_idle = |state: &mut State| state.hurried < Some(began);
            drop(peers.has_work.wait_timeout_while(peers.state(), INTERVAL, is_idle));
        }
    }

    fn list(&self, began: Instant, bookmark: &mut Bookmark) -> Result<()> {
        let store = &self.peers.store;
        let Bookmark { position, losses, adopted } = bookmark;
        store.list_once()?;
        // What was passed over as being here may be what has been lost.
        if store.catalog().losses != *losses {
            store.forget_vanished()?;
            *losses = store.catalog().losses;
            *position = Position { cursor: None, rules_hash: None, ..*position };
        }
        let listing = loop {
            let listing = self.list_some(began, position)?;
            if !listing.has_more {
                break listing;
            }
        };
        let outcome = self.copy_rules(&listing.rules);
        position.rules_hash = outcome.is_ok().then_some(listing.rules_hash);
        let has_given_its_past = self.with_link(|link| {
            link.rules_error = outcome.err().map(|error| format!("{error:#}"));
            if link.wanted().len() > listing.total.saturating_add(MAX_OUTDATED_BLOCKS) {
                position.cursor = None;
            }
            link.has_given_its_past || link.wanted().len() == 0
        });
        // So a replica that starts while the bucket is down answers what its peer does.
        let unknown_until = listing.bucket.as_ref().map(|bucket| bucket.unknown_until.map(Timestamp));
        if let Some(in_bucket) = self.shared_bucket(&listing)
            && has_given_its_past == Some(true)
            && std::mem::replace(adopted, unknown_until) != unknown_until
        {
            in_bucket.adopt_unknown_until(unknown_until.flatten());
        }
        Ok(())
    }

    fn list_some(&self, began: Instant, position: &mut Position) -> Result<Listing> {
        position.has_all =
            self.with_link(|link| link.wanted().len() == 0).context("it is no longer followed")?;
        let listing = match self.ask(Question::List(*position))? {
            Some(body) => serde_json::from_slice(&body).context("its listing cannot be read")?,
            None => Listing::default(),
        };
        let starts_over = position.cursor.is_none_or(|cursor| cursor.run != listing.cursor.run);
        let in_bucket = self.shared_bucket(&listing);
        let blocks = listing.blocks.iter().filter_map(|offer| self.consider(offer, in_bucket)).collect();
        self.with_link(|link| {
            if starts_over {
                link.mark_all_gone(began);
            }
            link.add(blocks);
            link.is_ready = listing.is_ready;
            link.unconverted = listing
                .unconverted
                .map(|[start, end]| TimeRange { start: Timestamp(start), end: Timestamp(end) });
        });
        self.peers.has_work.notify_all();
        position.cursor = Some(listing.cursor);
        Ok(listing)
    }

    fn shared_bucket(&self, listing: &Listing) -> Option<&InBucket> {
        let own = self.peers.store.in_bucket.as_deref()?;
        (listing.bucket.as_ref()?.url == own.bucket.to_string()).then_some(own)
    }

    /// A name that this release cannot read is that of a newer one's file, which it could not use either.
    fn consider(&self, offer: &Offer, shared_bucket: Option<&InBucket>) -> Option<Wanted> {
        let store = &self.peers.store;
        let name = BlockName::parse(&offer.name)?;
        match (store.need(name, Timestamp::now()), shared_bucket) {
            (Need::None, _) => None,
            (_, Some(in_bucket)) if offer.is_only_in_bucket => {
                store.add_object(in_bucket, name, offer.bytes);
                None
            }
            (need, _) => Some(Wanted {
                name,
                bytes: offer.bytes,
                since: Instant::now(),
                is_missing: need == Need::Certain,
                attempt: Attempt::Due,
            }),
        }
    }

    fn copy_rules(&self, offered: &[String]) -> Result<()> {
        let offered = Vec::from_iter(offered.iter().filter_map(|name| RuleFileName::parse(name)));
        if offered.is_empty() {
            return Ok(());
        }
        let files = RuleFiles::new(&self.peers.store.directory);
        for name in files.missing(&offered)? {
            let _memory = self.peers.borrow_memory(name.bytes() as usize + MAX_PEER_RESPONSE_BYTES)?;
            let question = |range| Question::ReadRules { name: name.to_string(), range };
            if let Some(content) = self.read(0..name.bytes(), question)? {
                files.add(name, &content).context("cannot keep its record of the rules")?;
            }
        }
        Ok(())
    }
}
