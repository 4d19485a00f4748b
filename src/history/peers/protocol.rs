//! What replicas ask each other about history. Releases that run side by side must agree on it.
//!
//! Times are in milliseconds. `tests/fixtures/history/peers-1.json` has version 1.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A block is read in pieces of this size.
pub const MAX_PEER_RESPONSE_BYTES: usize = 1 << 20;

/// There is no response if the peer lacks the job's history, or the file. Names are parsed before they are used.
#[derive(Debug, Serialize, Deserialize)]
pub struct PeerRequest {
    pub(super) job: String,
    pub(super) question: Question,
}

impl PeerRequest {
    pub fn job(&self) -> &str {
        &self.job
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Question {
    /// The response is a [`Listing`] as JSON.
    List(Position),
    ReadBlock {
        name: String,
        range: Range<u64>,
    },
    ReadRules {
        name: String,
        range: Range<u64>,
    },
    /// The block arrived damaged. If the peer finds that too, it no longer offers it, and gives no response.
    CheckBlock {
        name: String,
    },
}

/// How far a follower has come.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Position {
    /// Random.
    pub follower: u64,
    /// From the last listing.
    pub cursor: Option<Cursor>,
    pub rules_hash: Option<u64>,
    /// It needs nothing more of what has been listed.
    pub has_all: bool,
}

/// A place in the order in which a peer got its blocks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// Random, and new whenever the peer starts its history. With another one, a listing starts at the beginning.
    pub run: u64,
    pub additions: u64,
}

/// The blocks that a peer has got since a cursor, and still has.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Listing {
    pub blocks: Vec<Offer>,
    pub cursor: Cursor,
    pub has_more: bool,
    /// How many blocks it has in all.
    pub total: usize,
    /// The names of all its files of rules. Empty if the follower sent their hash.
    pub rules: Vec<String>,
    pub rules_hash: u64,
    /// It takes scrapes, so the follower can finish copying before it is ready.
    pub is_ready: bool,
    /// The first and the last time of its files of format 1, which it offers once they are converted.
    pub unconverted: Option<[i64; 2]>,
    pub bucket: Option<KnownBucket>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct KnownBucket {
    pub url: String,
    /// The bucket may have rounds up to this time that the peer does not offer.
    pub unknown_until: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Offer {
    pub name: String,
    pub bytes: u64,
    pub is_only_in_bucket: bool,
}
