//! Merged counters: each grows by the increases seen in its members, and never by more.

use std::collections::{BTreeMap, BTreeSet};

use promprune::rules::Merge;

use super::catch_up::{Debt, Growth};
use super::coverage::{Coverage, Event};
use super::expected::{ANY_NUMBER, Expected, Range, add};
use super::groups::Group;
use super::increases::Increases;
use super::retention::Moment;
use super::series::{Series, without_le};

/// Only a total above this may start again.
const LARGE: f64 = (1_u64 << 40) as f64;

/// A total that catches up has fractions, which round.
const ROUNDING: f64 = 1e-9;

struct Total {
    value: Range,
    last_member: Moment,
    /// The round of the last commit that served it.
    served_in: Option<u64>,
    debt: Debt,
}

#[derive(Default)]
pub struct Totals(BTreeMap<Series, Total>);

/// All that decides the totals of one commit.
pub struct Update<'a> {
    pub groups: &'a BTreeMap<Series, Group<'a>>,
    pub increases: &'a Increases,
    /// The series and histograms that may show anything.
    pub not_judged: &'a BTreeSet<Series>,
    pub served: &'a BTreeMap<Series, f64>,
    pub now: Moment,
}

impl Totals {
    pub fn expire(&mut self, now: Moment) {
        self.0.retain(|_, total| now.remembers(total.last_member));
    }

    pub fn has(&self, series: &Series) -> bool {
        self.0.contains_key(series)
    }

    pub fn last_served(&self, series: &Series) -> Option<u64> {
        self.0.get(series)?.served_in
    }

    /// Gives what each merged counter must show, and carries on from what was served.
    pub fn update(&mut self, update: &Update, coverage: &mut Coverage) -> BTreeMap<Series, Expected> {
        let mut histograms: BTreeMap<Series, Vec<(&Series, &Group)>> = BTreeMap::new();
        for (series, group) in update.groups {
            match group.merge {
                Some(Merge::Counter) => {
                    histograms.entry(without_le(series)).or_default().push((series, group))
                }
                // A total does not come back after its series has shown other numbers.
                _ => drop(self.0.remove(series)),
            }
        }
        let mut expected = BTreeMap::new();
        for (histogram, mut buckets) in histograms {
            let bound = |series: &Series| series.1.get("le").parse::<f64>().unwrap_or(f64::NAN);
            buckets.sort_by(|(a, _), (b, _)| bound(a).total_cmp(&bound(b)));
            let last_served = self.last_served(buckets[buckets.len() - 1].0);
            let is_histogram = buckets.len() > 1;
            // What the bucket below shows, and the most that it owes.
            let mut bucket_below: Option<(Range, f64)> = None;
            for (series, group) in buckets {
                let former = self.0.get(series);
                let growth = Growth::of(group, update.increases, last_served, coverage);
                let mut debt = former.map_or(Debt::default(), |former| former.debt.after(growth, update.now));
                let mut value = self.next_value(series, group, growth.on_time, coverage);
                let was_just_served =
                    self.last_served(series).is_some_and(|round| update.now.round - round <= 1);
                if let Some((floor, owed)) = bucket_below
                    && group.is_served
                    && !was_just_served
                {
                    coverage.count_if(value.hull().1 < floor.0, Event::BucketRaised);
                    value
                        .0
                        .iter_mut()
                        .for_each(|range| *range = (range.0.max(floor.0), range.1.max(floor.1)));
                    debt.owed.0 = 0.0;
                    if owed > 0.0 {
                        debt.may_take_over(owed, update.now);
                    }
                }
                let unpaid = value.hull();
                let mut is_judged = !update.not_judged.contains(&histogram);
                if debt.owed.1 > 0.0 {
                    // Buckets pay the share that the highest pays.
                    let (least, most) = if is_histogram {
                        (0.0, debt.owed.1)
                    } else {
                        debt.payment(growth.on_time, update.now)
                    };
                    coverage.count_if(
                        least > 0.0 && least == most && most < debt.owed.0,
                        Event::CaughtUpByATenth,
                    );
                    value = Expected(vec![add(unpaid, (least - ROUNDING, most + ROUNDING))]);
                    if former.map_or(0.0, |former| former.value.1).max(unpaid.1) + debt.owed.1 > LARGE {
                        value = Expected(vec![ANY_NUMBER]);
                        is_judged = false;
                    }
                }
                let served = update.served.get(series);
                let unserved = if is_judged { value.hull() } else { ANY_NUMBER };
                let shown = served.map_or(unserved, |&served| (served, served));
                if is_judged {
                    let left = add(add(unpaid, debt.owed), (-shown.1, -shown.0));
                    debt.owed = (left.0.max(0.0).min(debt.owed.0), left.1.max(0.0).min(debt.owed.1));
                } else {
                    debt.owed.0 = 0.0;
                }
                let served_in = served.map(|_| update.now.round).or(self.last_served(series));
                if group.is_served {
                    bucket_below = Some((shown, debt.owed.1));
                    expected.insert(series.clone(), value);
                }
                self.0
                    .insert(series.clone(), Total { value: shown, last_member: update.now, served_in, debt });
            }
        }
        self.pass_on_debts(update.now);
        expected
    }

    /// What a series owes when it loses its name under a `top` goes to `__other__`.
    fn pass_on_debts(&mut self, now: Moment) {
        let is_left = |total: &Total| total.last_member != now && total.debt.owed.1 > 0.0;
        let left: Vec<Series> =
            self.0.iter().filter(|(_, total)| is_left(total)).map(|(series, _)| series.clone()).collect();
        for series @ (name, labels) in &left {
            let owed = self.0[series].debt.owed;
            let mut is_taken = false;
            for ((other_name, other_labels), other) in &mut self.0 {
                let is_its_other = other_labels.iter().any(|(_, value)| value == "__other__")
                    && other_labels
                        .iter()
                        .all(|(label, value)| ["__other__", labels.get(label)].contains(&value));
                if other_name == name && is_its_other && other.last_member == now {
                    other.debt.may_take_over(owed.1, now);
                    is_taken = true;
                }
            }
            if is_taken {
                self.0.get_mut(series).unwrap().debt.owed.0 = 0.0;
            }
        }
    }

    /// What the series shows if it adds nothing of a debt.
    fn next_value(
        &self,
        series: &Series,
        group: &Group,
        increase: Range,
        coverage: &mut Coverage,
    ) -> Expected {
        let Some(Total { value: former, .. }) = self.0.get(series) else {
            // What `top` folds was counted elsewhere until now, so its increase is not lost.
            let takes_it = group.members.iter().any(|member| member.is_folded);
            return Expected(vec![if takes_it { increase } else { (0.0, 0.0) }]);
        };
        let sum = add(*former, increase);
        let is_known = former.0 == former.1 && increase.0 == increase.1;
        let lost = (sum.0 - former.0 - increase.0).abs();
        if former.1 <= LARGE || (is_known && lost == 0.0 && increase.0 < LARGE) {
            Expected(vec![sum])
        } else if is_known && lost > increase.0.abs() / 1000.0 {
            coverage.count(Event::TotalRestarted);
            Expected(vec![increase])
        } else {
            Expected(vec![sum, increase])
        }
    }
}
