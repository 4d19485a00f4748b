//! A whole exporter with every feature on, on a simulated clock, through a random series of faults. Each response is
//! held to the manual's promises.
//!
//! `SEEDS=0..2000 cargo test --test suite combined` tries more seeds, and is faster with the path of a release build
//! in `TESTED_BINARY`. A failure prints its events, and `SEEDS=7..8` plays them again.
//!
//! - `cluster` has the brokers, and knows the truth.
//! - `rig` starts, stops and reloads the exporter.
//! - `events` has what can happen between two scrapes, or during one.
//! - `served` and `recorded` judge responses and history.

mod cluster;
mod events;
mod recorded;
mod rig;
mod served;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use self::events::{EVENTS, Simulation};
use crate::support::seeds;

const SEEDS: u64 = 12;
const EVENTS_IN_A_RUN: usize = 14;

#[test]
fn every_promise_holds_through_every_fault() {
    let seeds = seeds(0..SEEDS);
    let mut played = BTreeSet::new();
    let mut failed = Vec::new();
    for seed in seeds.clone() {
        let mut events = Vec::new();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let mut simulation = Simulation::start(seed);
            for _ in 0..EVENTS_IN_A_RUN {
                let (name, event) = simulation.next_event();
                events.push(name);
                event(&mut simulation);
            }
            simulation.finish();
        }));
        if outcome.is_err() {
            eprintln!("seed {seed} failed after: {}", events.join("; "));
            failed.push(seed);
        }
        played.extend(events);
    }
    assert_eq!(failed, [0; 0], "{} of {} seeds failed", failed.len(), seeds.end - seeds.start);
    // A few seeds alone cannot reach everything.
    if seeds.end - seeds.start >= SEEDS {
        assert_eq!(played, EVENTS.iter().map(|&(name, _)| name).collect());
    }
}
