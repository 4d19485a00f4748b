//! The totals of the merged counters of one output name.

use foldhash::HashMap;

use super::catch_up::{CatchUp, Growth};
use super::shrink::shrink;
use crate::engine::output_labels::OutputLabels;
use crate::engine::retention::{Moment, RoundNumber};

/// Below this, a total never starts again: what rounding loses is a small fraction of one unit.
const LARGE: f64 = (1_u64 << 40) as f64;
/// The share of an increase that rounding may change in a large total.
const TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy)]
pub struct Total {
    /// All that its members have counted. While it catches up, its series shows less.
    pub value: f64,
    /// With the bound spelled as when the total started, so that the series keeps its identity.
    pub labels: OutputLabels,
    pub last_member: RoundNumber,
    /// A bucket that some member lacks counts on, but is not served.
    pub last_served: Option<RoundNumber>,
}

impl Total {
    /// False if the total is so large, as after one absurd sample, that it would swallow the increase.
    fn can_add(&self, increase: f64) -> bool {
        let sum = self.value + increase;
        sum.is_finite()
            && (self.value.abs() < LARGE || (sum - self.value - increase).abs() <= increase.abs() * TOLERANCE)
    }

    /// With `restart`, the total first goes back to 0. Prometheus reads that as a reset, and so loses nothing.
    fn add(&mut self, increase: f64, restart: bool) {
        let sum = if restart { increase } else { self.value + increase };
        self.value = if sum.is_finite() { sum } else { 0.0 };
    }
}

/// What a round brings to one total.
pub struct Update<'a> {
    /// The key of the series, and its labels as this round spells them.
    pub key: OutputLabels,
    pub labels: OutputLabels,
    pub growth: Growth<'a>,
    pub is_served: bool,
    /// The increase counts even if the total is new.
    pub has_folded: bool,
    /// The part of the growth that shows only in the next round.
    pub held_back: f64,
    /// Under a `top`, the key of the series of `__other__`. It is needed only with a missed increase.
    pub other: Option<OutputLabels>,
}

#[derive(Default)]
pub struct MetricTotals {
    /// By the key of the series.
    pub series: HashMap<OutputLabels, Total>,
    /// The series that are behind their totals after a gap. Each key is in `series` too.
    pub catching_up: HashMap<OutputLabels, CatchUp>,
    /// Once relabelling has made two counters one series, that series stays a merged counter, even when one of the
    /// two goes away. For each such series or histogram, this is the last round in which it had a member.
    pub collisions: HashMap<OutputLabels, RoundNumber>,
}

impl MetricTotals {
    pub fn is_empty(&self) -> bool {
        self.series.is_empty() && self.collisions.is_empty()
    }

    pub fn bytes(&self) -> usize {
        200 + self.series_bytes()
            + self.catching_up.capacity() * (size_of::<(OutputLabels, CatchUp)>() + 1)
            + self.collisions.capacity() * 9
    }

    pub fn series_bytes(&self) -> usize {
        self.series.capacity() * (size_of::<(OutputLabels, Total)>() + 1)
    }

    pub fn output_labels(&self) -> impl Iterator<Item = OutputLabels> {
        let others = self.catching_up.values().filter_map(|catch_up| catch_up.other);
        // A label set keeps the one with the plain spelling alive.
        self.series.values().map(|total| total.labels).chain(self.collisions.keys().copied()).chain(others)
    }

    /// Keeps the totals whose last round with a member `keeps` accepts. False if none is left.
    pub fn retain(&mut self, keeps: impl Fn(RoundNumber) -> bool) -> bool {
        self.series.retain(|_, total| keeps(total.last_member));
        self.catching_up.retain(|key, _| self.series.contains_key(key));
        self.collisions.retain(|_, round| keeps(*round));
        shrink(&mut self.series);
        shrink(&mut self.catching_up);
        shrink(&mut self.collisions);
        !self.is_empty()
    }

    pub fn forget(&mut self, key: OutputLabels) {
        self.series.remove(&key);
        self.catching_up.remove(&key);
    }

    /// The last round that served the series.
    pub fn last_served(&self, key: OutputLabels) -> Option<RoundNumber> {
        self.series.get(&key)?.last_served
    }

    /// Adds a round to one series, or to a histogram's buckets from the lowest up. `served` gets the labels and
    /// the value of each.
    #[inline]
    pub fn update<'a>(
        &mut self,
        updates: impl ExactSizeIterator<Item = Update<'a>> + Clone,
        now: Moment,
        served: &mut Vec<(OutputLabels, f64)>,
    ) {
        let is_histogram = updates.len() > 1;
        let overflows = |update: Update| {
            self.series.get(&update.key).is_some_and(|total| !total.can_add(update.growth.sum()))
        };
        // A histogram's buckets start again together.
        let restarts = is_histogram && updates.clone().any(overflows);
        let mut bucket_below = 0.0_f64;
        let mut share_to_pay = 1.0;
        served.clear();
        for update in updates.clone() {
            let mut is_new = false;
            let total = self.series.entry(update.key).or_insert_with(|| {
                is_new = true;
                Total { value: 0.0, labels: update.labels, last_member: now.round, last_served: None }
            });
            let before = total.value;
            let increase = update.growth.sum();
            let restarts = restarts || !total.can_add(increase);
            total.last_member = now.round;
            if !is_new || update.has_folded {
                total.add(increase, restarts);
            }
            let mut is_raised = false;
            if update.is_served {
                // A bucket that was not served has missed increases, which the one below has seen.
                if is_histogram && !total.last_served.is_some_and(|round| now.follows_without_gap(round)) {
                    is_raised = total.value < bucket_below;
                    total.value = total.value.max(bucket_below);
                }
                bucket_below = total.value;
                total.last_served = Some(now.round);
            }
            let value = match served.last() {
                _ if update.held_back == 0.0 => total.value,
                Some(&(_, below)) => below.max(total.value - update.held_back),
                None => total.value - update.held_back,
            };
            served.push((total.labels, value));

            if !update.growth.missed.is_empty() || !self.catching_up.is_empty() {
                let total = total.value;
                if restarts {
                    self.catching_up.remove(&update.key);
                }
                // A raise may include what the bucket below still owes.
                if !update.growth.missed.is_empty() || is_raised {
                    let new = CatchUp::new(if restarts { 0.0 } else { before }, now);
                    let catch_up = self.catching_up.entry(update.key).or_insert(new);
                    catch_up.other = update.other.or(catch_up.other);
                }
                // All buckets pay the share of the highest. That one grows as `_count` does, and so they stay equal.
                let catch_up = self.catching_up.get_mut(&update.key);
                share_to_pay = catch_up.map_or(1.0, |catch_up| catch_up.grow(update.growth, total, now));
            }
        }
        if !self.catching_up.is_empty() {
            self.catch_up(updates, share_to_pay, served);
        }
    }

    /// Pays a share of each debt, and lowers the totals in `served` by the rest.
    fn catch_up<'a>(
        &mut self,
        updates: impl Iterator<Item = Update<'a>>,
        share: f64,
        served: &mut [(OutputLabels, f64)],
    ) {
        let mut bucket_below = f64::NEG_INFINITY;
        for (update, (_, value)) in updates.zip(served) {
            if let Some(catch_up) = self.catching_up.get_mut(&update.key) {
                let total = *value;
                catch_up.pay(share, bucket_below, total);
                *value = catch_up.served;
                if catch_up.is_over(total) {
                    self.catching_up.remove(&update.key);
                }
            }
            if update.is_served {
                bucket_below = *value;
            }
        }
    }

    /// Ends a round: `__other__` takes over what is owed by the series that `top` no longer names.
    pub fn pass_on_debts(&mut self, now: Moment) {
        let has_members = |key| self.series.get(&key).is_some_and(|total| total.last_member == now.round);
        let is_folded = |&key: &OutputLabels, catch_up: &mut CatchUp| {
            catch_up.other.is_some_and(has_members) && !has_members(key)
        };
        let folded: Vec<_> = self.catching_up.extract_if(is_folded).collect();
        for (key, own) in folded {
            let (Some(total), Some(other_key)) = (self.series.get_mut(&key), own.other) else { continue };
            let owed = std::mem::replace(&mut total.value, own.served) - own.served;
            let Some(other) = self.series.get_mut(&other_key) else { continue };
            let catch_up =
                self.catching_up.entry(other_key).or_insert_with(|| CatchUp::new(other.value, now));
            other.value += owed;
            // The gap is most likely one that `__other__` has counted already, so the longer of the two stands.
            catch_up.note_gap(own.gap_seconds - catch_up.gap_seconds, other.value - catch_up.served, now);
        }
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
