//! The totals of the merged counters of one output name.

use foldhash::HashMap;

use super::shrink::shrink;
use crate::engine::output_labels::OutputLabels;
use crate::engine::retention::{Moment, RoundNumber};

/// Below this, a total never starts again: what rounding loses is a small fraction of one unit.
const LARGE: f64 = (1_u64 << 40) as f64;
/// The share of an increase that rounding may change in a large total.
const TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy)]
pub struct Total {
    pub value: f64,
    /// With the bound spelled as when the total started, so that the series keeps its identity.
    pub labels: OutputLabels,
    pub last_member: RoundNumber,
    /// A bucket that some member lacks counts on, but is not served.
    pub last_served: Option<RoundNumber>,
}

impl Total {
    /// False if the total is so large, as after one absurd sample, that it would swallow the increase.
    pub fn can_add(&self, increase: f64) -> bool {
        let sum = self.value + increase;
        sum.is_finite()
            && (self.value.abs() < LARGE || (sum - self.value - increase).abs() <= increase.abs() * TOLERANCE)
    }

    /// With `restart`, the total first goes back to 0. Prometheus reads that as a reset, and so loses nothing.
    pub fn add(&mut self, increase: f64, restart: bool) {
        let sum = if restart { increase } else { self.value + increase };
        self.value = if sum.is_finite() { sum } else { 0.0 };
    }
}

#[derive(Default)]
pub struct MetricTotals {
    /// By the key of the series.
    pub series: HashMap<OutputLabels, Total>,
    /// Counters that are served as they are stay merged once relabelling has made two of them one. This has the
    /// last round in which each such series, or histogram, had a member.
    pub collisions: HashMap<OutputLabels, RoundNumber>,
}

impl MetricTotals {
    pub fn is_empty(&self) -> bool {
        self.series.is_empty() && self.collisions.is_empty()
    }

    pub fn bytes(&self) -> usize {
        200 + self.series.capacity() * (size_of::<(OutputLabels, Total)>() + 1)
            + self.collisions.capacity() * 9
    }

    pub fn output_labels(&self) -> impl Iterator<Item = OutputLabels> {
        // A label set keeps the one with the plain spelling alive.
        self.series.values().map(|total| total.labels).chain(self.collisions.keys().copied())
    }

    /// Forgets the totals whose members have been absent for too long. False if none is left.
    pub fn expire(&mut self, now: Moment) -> bool {
        let newest = self.series.values().map(|total| total.last_member).max();
        let present = self.series.values().filter(|total| Some(total.last_member) == newest).count();
        let now = now.bounded(present, self.series.len() - present);
        self.series.retain(|_, total| now.remembers(total.last_member));
        self.collisions.retain(|_, round| now.remembers(*round));
        shrink(&mut self.series);
        shrink(&mut self.collisions);
        !self.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::output_labels::LabelTable;
    use crate::model::Labels;

    fn after(value: f64, increase: f64) -> f64 {
        let labels = LabelTable::default().intern(&Labels::default(), |_| true);
        let mut total = Total { value, labels, last_member: RoundNumber::default(), last_served: None };
        total.add(increase, !total.can_add(increase));
        total.value
    }

    #[test]
    fn a_total_starts_again_only_when_it_would_lose_the_increase() {
        assert_eq!(after(9.2e18, 500.0), 500.0);
        assert_eq!(after(1e15, 0.01), 0.01);
        assert_eq!(after(f64::MAX, f64::MAX), f64::MAX);
        assert_eq!(after(9.2e18, 0.0), 9.2e18);
        assert_eq!(after(9e15, 1.0), 9e15 + 1.0);
        assert_eq!(after(9.2e18, 1e15), 9.2e18 + 1e15);
        assert_eq!(after(1e6, 1e-12), 1e6);
    }
}
