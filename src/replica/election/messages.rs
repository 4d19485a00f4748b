//! What goes into an election and what comes out. `C` is a checkpoint, which the election only passes on.

use crate::replica::record::{Key, Peer, Record, Stored};

/// Counts how often a replica's scrape loops have been replaced. Totals of different epochs are unrelated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epoch(pub(super) u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallId(pub(super) u64);

/// A request to the API server. Each must get a [`Reply`], if only `Failed` after a time-out.
#[derive(Clone, Debug)]
pub enum Call {
    Get,
    Create(Record),
    /// Writes the record, if the Lease still has this version.
    Update(Stored),
}

#[derive(Clone, Debug)]
pub enum Reply {
    /// The Lease as it was read or written.
    Found(Stored),
    Missing,
    /// Another replica wrote first.
    Conflict,
    /// A write may have been applied all the same, or may yet be.
    Failed,
}

#[derive(Clone, Debug)]
pub enum Event<C> {
    /// The time of `Election::next_tick` has come.
    Tick,
    /// There is reason to think that the Lease has changed.
    Hurry,
    /// The process has been told to stop.
    Stop,
    /// A forwarded request was answered, so the replica's own scrape loops are not needed.
    HolderAnswered,
    Replied(CallId, Reply),
    /// Ends a `Fetch`, with no checkpoint if it failed.
    Fetched {
        from: Key,
        checkpoint: Option<C>,
    },
    /// Ends a `LoopAction::Start`. `continued` is false if any totals start at 0.
    LoopsStarted {
        epoch: Epoch,
        continued: bool,
    },
    /// Ends a `LoopAction::Save`.
    LoopsSaved,
}

#[derive(Debug)]
pub enum Action<C> {
    Call(CallId, Call),
    /// Ask the predecessor for its checkpoint.
    Fetch(Peer),
    Loops(LoopAction<C>),
}

/// These must be carried out one after the other, in the order in which they came.
#[derive(Clone, Debug)]
pub enum LoopAction<C> {
    /// Replace the scrape loops.
    Start {
        epoch: Epoch,
        checkpoint: Option<C>,
    },
    /// End them, and keep their checkpoint for a successor to fetch.
    Save,
    Discard,
}

/// How to answer a scrape request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// From this replica's loops. The response may be sent only if the route is still the same afterwards.
    Own(Epoch),
    /// From this replica's loops, but without merged counters.
    WithoutCounters(Epoch),
    Forward(Peer),
    /// A hand-over is under way: ask again shortly.
    Wait,
}
