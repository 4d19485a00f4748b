//! Decides who holds the lease, which totals a replica may serve, and when a checkpoint changes hands.
//!
//! It does no input or output and reads no clock: events go in with their time, and actions come out. The
//! simulation therefore runs the same code as the exporter. Three rules keep a single set of totals:
//!
//! 1. Every write to the Lease is conditional on the version last read, so one replica wins each election.
//! 2. A holder serves merged counters only for a time after it *sent* a renewal that succeeded. The others
//!    wait longer than that after they *saw* the last one. No two clocks are compared.
//! 3. A holder releases the lease only after its last response, and only the replica that takes this very
//!    release asks for the checkpoint.

mod machine;
mod messages;
mod observed;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub(super) use machine::Election;
pub(super) use messages::{Action, Call, CallId, Event, LoopAction, Reply, Route};
pub(super) use observed::LEASE_DURATION;
