//! Merged counters: all that one round leaves for the next. Knows no rules, no routes and no caches.
//!
//! > A merged counter's increase is the sum of the increases seen in its members, and never more.
//!
//! [`increases`] compares each member with its [baseline](baselines), and is where a reset is detected.
//! [`totals`] adds the increases up. [`types`] settles which names are counters where targets disagree.
//! After a gap, [`catch_up`] adds what was missed, and [`moves`] keeps it from being counted twice.

mod baselines;
mod catch_up;
mod give_way;
mod increases;
mod moves;
mod shrink;
mod totals;
mod types;

use std::sync::Arc;

use foldhash::HashMap;

pub use self::baselines::{Baseline, Baselines};
pub use self::catch_up::{CatchUp, Flapping, Growth, Missed};
pub use self::give_way::Expendable;
pub use self::increases::{CounterSample, Increase, Observed, TargetBaselines};
pub use self::moves::Arrivals;
use self::shrink::shrink;
pub use self::totals::{MetricTotals, Total, Update};
pub use self::types::{CounterTypes, Declaration};
use super::output_labels::OutputLabels;
use super::retention::{Moment, RoundNumber};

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
        self.retain(|round| now.remembers(round));
        self.baselines.values_mut().for_each(|target| target.expire_resets(now));
        self.types.expire(now);
    }

    /// Keeps the members and totals whose last round `keeps` accepts.
    fn retain(&mut self, keeps: impl Fn(RoundNumber) -> bool) {
        self.baselines.retain(|_, target| target.retain(&keeps));
        self.totals.retain(|_, totals| totals.retain(&keeps));
        shrink(&mut self.baselines);
        shrink(&mut self.totals);
    }

    /// The members that had a usable value in one of the last few rounds, but not in this one.
    pub fn absent_members(&self, now: Moment) -> usize {
        self.baselines.values().map(|target| target.absent_members(now.last_rounds())).sum()
    }

    pub fn bytes(&self) -> usize {
        let baselines: usize = self.baselines.values().map(TargetBaselines::bytes).sum();
        baselines + self.totals.values().map(MetricTotals::bytes).sum::<usize>() + self.types.bytes()
    }

    pub fn output_labels(&self) -> impl Iterator<Item = OutputLabels> {
        self.totals.values().flat_map(MetricTotals::output_labels)
    }
}
