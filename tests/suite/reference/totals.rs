//! Merged counters: each grows by the increases seen in its members, and never by more.

use std::collections::{BTreeMap, BTreeSet};

use promprune::rules::Merge;

use super::coverage::{Coverage, Event};
use super::expected::{ANY_NUMBER, Expected, Range, add};
use super::groups::Group;
use super::increases::Increases;
use super::retention::Moment;
use super::series::{Series, without_le};

/// Only a total above this may start again.
const LARGE: f64 = (1_u64 << 40) as f64;

struct Total {
    value: Range,
    last_member: Moment,
    /// The round of the last commit that had the group, if that commit served it.
    served_in: Option<u64>,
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
            let mut bucket_below: Option<Range> = None;
            for (series, group) in buckets {
                let mut value = self.next_value(series, group, update, coverage);
                let was_just_served = self
                    .0
                    .get(series)
                    .and_then(|it| it.served_in)
                    .is_some_and(|round| update.now.round - round <= 1);
                if let Some(floor) = bucket_below.filter(|_| group.is_served && !was_just_served) {
                    coverage.count_if(value.hull().1 < floor.0, Event::BucketRaised);
                    value
                        .0
                        .iter_mut()
                        .for_each(|range| *range = (range.0.max(floor.0), range.1.max(floor.1)));
                }
                let served = update.served.get(series);
                let is_judged = !update.not_judged.contains(&histogram);
                let unserved = if is_judged { value.hull() } else { ANY_NUMBER };
                let total = Total {
                    value: served.map_or(unserved, |&served| (served, served)),
                    last_member: update.now,
                    served_in: served.map(|_| update.now.round),
                };
                if group.is_served {
                    bucket_below = Some(total.value);
                    expected.insert(series.clone(), value);
                }
                self.0.insert(series.clone(), total);
            }
        }
        expected
    }

    fn next_value(
        &self,
        series: &Series,
        group: &Group,
        update: &Update,
        coverage: &mut Coverage,
    ) -> Expected {
        let counted = group.members.iter().filter(|member| !member.is_newly_named);
        let increase = counted.map(|member| update.increases.of(member).range()).fold((0.0, 0.0), add);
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
