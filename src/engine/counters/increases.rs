//! Turns the values of one target's counters into increases. This is where a reset is detected.
//!
//! A histogram or a summary is one member with several series. Its `_count` and its buckets decide for all of them.

use foldhash::{HashMap, HashSet};

use super::baselines::{Advance, Baseline, Baselines};
use super::shrink::shrink;
use crate::engine::retention::{Moment, RoundNumber};
use crate::model::Part;

/// What a sample adds to a merged counter. It is as small as a number, since each member has one.
#[derive(Clone, Copy, Debug)]
pub struct Increase(f64);

impl Increase {
    /// A first value is a baseline. It adds nothing, since nobody saw it grow.
    pub const NEW_MEMBER: Increase = Increase(f64::NAN);
    pub const ZERO: Increase = Increase(0.0);

    /// `None` for a new member.
    #[inline]
    pub fn amount(self) -> Option<f64> {
        Some(self.0).filter(|amount| !amount.is_nan())
    }
}

/// One series of a counter, with a finite value.
#[derive(Clone, Copy)]
pub struct CounterSample {
    pub fingerprint: u64,
    /// The fingerprint without `le`, which all series of one histogram share.
    pub histogram: u64,
    pub part: Part,
    pub value: f64,
}

/// A sample beside its baseline.
#[derive(Clone, Copy)]
pub struct Observed {
    histogram: u64,
    part: Part,
    value: f64,
    baseline: Option<Baseline>,
}

impl Observed {
    /// Pairs the sample with its baseline, and makes its value the next baseline.
    #[inline]
    pub fn against(
        CounterSample { fingerprint, histogram, part, value }: CounterSample,
        baselines: &mut Advance,
    ) -> Observed {
        Observed { histogram, part, value, baseline: baselines.replace(fingerprint, value) }
    }

    /// The last round that saw the member before this one.
    pub fn last_seen(&self) -> Option<RoundNumber> {
        self.baseline.map(|baseline| baseline.round)
    }

    /// The value, if the member is new.
    pub fn first_value(&self) -> Option<f64> {
        self.baseline.is_none().then_some(self.value)
    }

    fn fell(&self) -> bool {
        self.baseline.is_some_and(|baseline| self.value < baseline.value)
    }

    /// A `_sum` may fall without a reset, as observations can be negative.
    fn shows_resets(&self) -> bool {
        matches!(self.part, Part::Bucket | Part::Count)
    }

    #[inline]
    fn increase(&self, was_reset: bool) -> Increase {
        match self.baseline {
            None => Increase::NEW_MEMBER,
            Some(_) if was_reset => Increase(self.value.max(0.0)),
            Some(baseline) => Increase(self.value - baseline.value),
        }
    }
}

#[derive(Default)]
pub struct TargetBaselines {
    pub by_name: HashMap<Box<str>, Baselines>,
    /// By family and member, the last round in which a histogram was reset. A series that was absent then still
    /// has its baseline from before, and must not be taken for a second reset when it is back.
    pub histogram_resets: HashMap<Box<str>, HashMap<u64, RoundNumber>>,
}

impl TargetBaselines {
    pub fn bytes(&self) -> usize {
        let resets: usize = self.histogram_resets.values().map(|members| 100 + 24 * members.len()).sum();
        resets
            + self.by_name.iter().map(|(name, baselines)| 200 + name.len() + baselines.bytes()).sum::<usize>()
    }

    pub fn absent_members(&self, now: Moment) -> usize {
        self.by_name.values().map(|baselines| baselines.absent_members(now)).sum()
    }

    /// The last round in which the target had a member.
    pub fn last_round(&self) -> Option<RoundNumber> {
        self.by_name.values().map(|baselines| baselines.present_in).max()
    }

    /// For a round whose scrape of the target is older than the last one. Its members are not absent.
    pub fn stay(&mut self, now: Moment) {
        let last_round = self.last_round();
        for baselines in
            self.by_name.values_mut().filter(|baselines| Some(baselines.present_in) == last_round)
        {
            baselines.present_in = now.round;
        }
    }

    /// How many members each name had when it was last scraped, in all.
    pub fn members(&self) -> usize {
        self.by_name.values().map(|baselines| baselines.present.len()).sum()
    }

    /// Keeps the members whose last round `keeps` accepts. False if none is left.
    pub fn retain(&mut self, keeps: impl Fn(RoundNumber) -> bool) -> bool {
        self.by_name.retain(|_, baselines| baselines.retain(&keeps));
        shrink(&mut self.by_name);
        !self.by_name.is_empty()
    }

    /// Forgets the resets that are older than any baseline can be.
    pub fn expire_resets(&mut self, now: Moment) {
        self.histogram_resets.retain(|_, members| {
            members.retain(|_, round| now.remembers(*round));
            shrink(members);
            !members.is_empty()
        });
    }

    /// Starts to move the baselines of one name on to the values of this round.
    pub fn advance(&mut self, name: &str, now: Moment) -> Advance<'_> {
        if !self.by_name.contains_key(name) {
            self.by_name.insert(name.into(), Baselines::default());
        }
        self.by_name.get_mut(name).expect("the name was just added").advance(now)
    }

    /// Adds an increase for each sample of a plain counter, and gives the number of resets. A `None` is a
    /// sample that tells nothing, such as NaN.
    pub fn counter_increases(observed: &[Option<Observed>], increases: &mut Vec<Increase>) -> u64 {
        increases.extend(
            observed.iter().map(|series| series.map_or(Increase::ZERO, |seen| seen.increase(seen.fell()))),
        );
        observed.iter().flatten().filter(|series| series.fell()).count() as u64
    }

    /// As [`counter_increases`](Self::counter_increases), for all series of a histogram or a summary.
    pub fn histogram_increases(
        &mut self,
        family: &str,
        observed: &mut [Option<Observed>],
        now: Moment,
        increases: &mut Vec<Increase>,
    ) -> u64 {
        if let Some(resets) = self.histogram_resets.get(family) {
            for series in observed.iter_mut().flatten() {
                series.baseline.take_if(|baseline| {
                    resets.get(&series.histogram).is_some_and(|&reset| baseline.round < reset)
                });
            }
        }
        let histograms_with = |is_it: &dyn Fn(&Observed) -> bool| -> HashSet<u64> {
            observed.iter().flatten().filter(|series| is_it(series)).map(|series| series.histogram).collect()
        };
        let new = histograms_with(&|series| series.shows_resets() && series.baseline.is_none());
        let mut reset = histograms_with(&|series| series.shows_resets() && series.fell());
        let fallen_sums = histograms_with(&|series| !series.shows_resets() && series.fell());
        if !fallen_sums.is_empty() {
            // A `_sum` that stands alone is a plain counter.
            reset.extend(fallen_sums.difference(&histograms_with(&Observed::shows_resets)));
        }
        increases.extend(observed.iter().map(|series| match series {
            None => Increase::ZERO,
            Some(series) if new.contains(&series.histogram) => Increase::NEW_MEMBER,
            Some(series) => series.increase(reset.contains(&series.histogram)),
        }));
        if !reset.is_empty() {
            let resets = self.histogram_resets.entry(family.into()).or_default();
            resets.extend(reset.iter().map(|&member| (member, now.round)));
        }
        reset.difference(&new).count() as u64
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::engine::retention::Timeline;

    struct Target {
        baselines: TargetBaselines,
        timeline: Timeline,
        now: Instant,
    }

    impl Target {
        fn new() -> Target {
            Target {
                baselines: TargetBaselines::default(),
                timeline: Timeline::default(),
                now: Instant::now(),
            }
        }

        /// A round a minute later. Each name has pairs of a fingerprint and a value, all of one histogram.
        fn scrape(&mut self, names: &[(Part, &[(u64, f64)])]) -> Vec<Option<f64>> {
            self.now += Duration::from_secs(60);
            let now = self.timeline.next(self.now, false);
            let mut observed = Vec::new();
            let mut increases = Vec::new();
            self.baselines.retain(|round| now.remembers(round));
            for &(part, members) in names {
                let mut advance = self.baselines.advance(part.suffix(), now);
                for &(fingerprint, value) in members {
                    observed.push(Some(Observed::against(
                        CounterSample { fingerprint, histogram: 0, part, value },
                        &mut advance,
                    )));
                }
            }
            match names {
                [(Part::Whole, _)] => TargetBaselines::counter_increases(&observed, &mut increases),
                _ => self.baselines.histogram_increases("h", &mut observed, now, &mut increases),
            };
            increases.into_iter().map(Increase::amount).collect()
        }

        fn counter(&mut self, members: &[(u64, f64)]) -> Vec<Option<f64>> {
            self.scrape(&[(Part::Whole, members)])
        }
    }

    #[test]
    fn members_keep_their_baselines_in_any_order_and_through_a_gap() {
        let mut target = Target::new();
        assert_eq!(target.counter(&[(1, 10.0), (2, 20.0), (3, 30.0)]), [None; 3]);
        assert_eq!(target.counter(&[(3, 33.0), (4, 1.0), (1, 2.0)]), [Some(3.0), None, Some(2.0)]);
        assert_eq!(target.counter(&[(2, 25.0)]), [Some(5.0)]);
        for _ in 0..63 {
            target.counter(&[(2, 25.0)]);
        }
        assert_eq!(target.counter(&[(3, 40.0)]), [None], "it was absent for over an hour");
    }

    #[test]
    fn a_sum_may_fall_unless_it_stands_alone() {
        let mut target = Target::new();
        target.scrape(&[(Part::Sum, &[(1, 10.0)]), (Part::Count, &[(1, 1.0)])]);
        assert_eq!(
            target.scrape(&[(Part::Sum, &[(1, 8.0)]), (Part::Count, &[(1, 2.0)])]),
            [Some(-2.0), Some(1.0)]
        );
        assert_eq!(target.scrape(&[(Part::Sum, &[(1, 3.0)])]), [Some(3.0)]);
    }

    #[test]
    fn a_bucket_that_returns_after_a_reset_is_not_a_second_reset() {
        let mut target = Target::new();
        target.scrape(&[(Part::Bucket, &[(1, 500.0)]), (Part::Count, &[(2, 1000.0)])]);
        assert_eq!(target.scrape(&[(Part::Count, &[(2, 100.0)])]), [Some(100.0)]);
        assert_eq!(target.scrape(&[(Part::Bucket, &[(1, 1.0)]), (Part::Count, &[(2, 110.0)])]), [None, None]);
    }
}
