//! Merged counters: all that one round leaves for the next. Knows no rules, no routes and no caches.
//!
//! > A merged counter's increase is the sum of the increases seen in its members, and never more.
//!
//! [`increases`] compares each member with its [baseline](baselines), and is where a reset is detected.
//! [`totals`] adds the increases up. [`types`] settles which names are counters where targets disagree.

mod baselines;
mod increases;
mod shrink;
mod totals;
mod types;

use std::sync::Arc;

use foldhash::HashMap;

pub use self::increases::{CounterSample, Increase, Observed, TargetBaselines};
use self::shrink::shrink;
pub use self::totals::{MetricTotals, Total};
pub use self::types::CounterTypes;
use super::output_labels::OutputLabels;
use super::retention::Moment;

#[derive(Default)]
pub struct CounterState {
    /// By the target's address.
    pub baselines: HashMap<Box<str>, TargetBaselines>,
    /// By output name.
    pub totals: HashMap<Arc<str>, MetricTotals>,
    pub types: CounterTypes,
}

impl CounterState {
    /// Starts a round: forgets what has been absent for too long.
    pub fn expire(&mut self, now: Moment) {
        self.baselines.retain(|_, target| target.expire(now));
        self.totals.retain(|_, totals| totals.expire(now));
        self.types.expire(now);
        shrink(&mut self.baselines);
        shrink(&mut self.totals);
    }

    /// The members that are remembered, but had no usable value in this round.
    pub fn absent_members(&self, now: Moment) -> usize {
        self.baselines.values().map(|target| target.absent_members(now)).sum()
    }

    pub fn bytes(&self) -> usize {
        let baselines: usize = self.baselines.values().map(TargetBaselines::bytes).sum();
        baselines + self.totals.values().map(MetricTotals::bytes).sum::<usize>() + self.types.bytes()
    }

    pub fn output_labels(&self) -> impl Iterator<Item = OutputLabels> {
        self.totals.values().flat_map(MetricTotals::output_labels)
    }
}
