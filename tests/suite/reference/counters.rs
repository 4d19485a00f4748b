//! Merged counters: each grows by the increases seen in its members, and never by more.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use promprune::rules::{Merge, Plan};

use super::groups::Group;
use super::walk::{Feed, unmerged};
use super::{Expected, Input, Series, unit};

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub round: u64,
    pub time: SystemTime,
}

impl Moment {
    pub fn remembers(self, then: Moment) -> bool {
        self.round - then.round <= 4 || self.time <= then.time + Duration::from_secs(120)
    }
}

/// The least and the most that something may be.
pub type Range = (f64, f64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Increase {
    /// The member is new.
    Baseline,
    Exactly(f64),
    /// The member fed no merged counter for a while. The engine need not have looked at it then, so it may
    /// find it new, or measure from any value that it still remembers.
    Uncertain(Range),
}

impl Increase {
    pub fn range(self) -> Range {
        match self {
            Increase::Baseline => (0.0, 0.0),
            Increase::Exactly(increase) => (increase, increase),
            Increase::Uncertain(range) => range,
        }
    }
}

struct Sighting {
    value: f64,
    moment: Moment,
    /// It fed a merged counter.
    watched: bool,
}

struct Total {
    value: Range,
    /// When it last had a member.
    alive: Moment,
    served: Option<u64>,
}

#[derive(Default)]
pub struct History {
    sightings: BTreeMap<(usize, Series), Vec<Sighting>>,
    /// Those of this round. An input that is skipped has none.
    increases: BTreeMap<(usize, Series), Increase>,
    totals: BTreeMap<Series, Total>,
}

fn key(input: &Input) -> (usize, Series) {
    (input.target, input.series.clone())
}

impl History {
    pub fn increase(&self, feed: &Feed<'_>) -> Increase {
        self.increases
            .get(&key(feed.input))
            .filter(|_| !feed.skipped)
            .copied()
            .unwrap_or(Increase::Exactly(0.0))
    }

    pub fn has_total(&self, series: &Series) -> bool {
        self.totals.contains_key(series)
    }

    /// Keeps a total whose members are elsewhere for now.
    pub fn keep_alive(&mut self, series: &Series, now: Moment) {
        self.totals.entry(series.clone()).and_modify(|total| total.alive = now);
    }

    /// Starts a round: forgets what is too old, and works out each input's increase.
    pub fn observe(&mut self, plan: &Plan, inputs: &[Input], feeds: &[Feed<'_>], now: Moment) {
        self.totals.retain(|_, total| now.remembers(total.alive));
        self.sightings.values_mut().for_each(|list| list.retain(|it| now.remembers(it.moment)));
        let merged =
            |feed: &&Feed<'_>| feed.counts() && (feed.aggregated || feed.output != feed.input.series);
        let watched: BTreeSet<_> = feeds.iter().filter(merged).map(|feed| key(feed.input)).collect();
        let mut members: BTreeMap<_, Vec<&Input>> = BTreeMap::new();
        for input in
            inputs.iter().filter(|it| it.value.is_finite() && !unmerged(plan, it, &it.series, 0).skipped)
        {
            members.entry((input.member(), input.suffix.is_empty())).or_default().push(input);
        }

        self.increases.clear();
        for lines in members.into_values() {
            let sightings = |line: &Input| self.sightings.get(&key(line)).map_or(&[][..], |list| list);
            let judges = || lines.iter().filter(|line| line.suffix != "_sum" || lines.len() == 1);
            let is_new = judges().any(|line| sightings(line).is_empty());
            let was_reset =
                judges().any(|line| sightings(line).last().is_some_and(|it| line.value < it.value));
            let certain = lines.iter().all(|line| {
                watched.contains(&key(line)) && sightings(line).last().is_none_or(|it| it.watched)
            });
            for line in &lines {
                let increase = match sightings(line).last() {
                    None => Increase::Baseline,
                    Some(_) if !certain => {
                        let differences = sightings(line).iter().map(|it| line.value - it.value);
                        let may_reset = !line.suffix.is_empty() || differences.clone().any(|it| it < 0.0);
                        let possible = differences.chain(may_reset.then_some(line.value));
                        let (low, high) =
                            possible.fold((0.0, 0.0), |(low, high), it| (it.min(low), it.max(high)));
                        Increase::Uncertain((if line.suffix == "_sum" { low } else { 0.0 }, high))
                    }
                    Some(_) if is_new => Increase::Baseline,
                    Some(_) if was_reset => Increase::Exactly(line.value.max(0.0)),
                    Some(last) => Increase::Exactly(line.value - last.value),
                };
                self.increases.insert(key(line), increase);
            }
            for line in lines {
                let sighting =
                    Sighting { value: line.value, moment: now, watched: watched.contains(&key(line)) };
                self.sightings.entry(key(line)).or_default().push(sighting);
            }
        }
    }

    /// Ends a round: gives what each merged counter must show, and carries on from what was served.
    pub fn book(
        &mut self,
        groups: &BTreeMap<Series, Group<'_>>,
        served: &BTreeMap<Series, f64>,
        now: Moment,
    ) -> BTreeMap<Series, Expected> {
        let mut counters = Vec::new();
        for (series, group) in groups {
            match group.merge {
                Some(Merge::Counter) => counters.push((series, group)),
                _ => drop(self.totals.remove(series)),
            }
        }
        let bound = |series: &Series| series.1.get("le").parse::<f64>().unwrap_or(f64::NAN);
        let histogram = |series: &Series| unit(series, "_bucket");
        counters
            .sort_by(|(a, _), (b, _)| histogram(a).cmp(&histogram(b)).then(bound(a).total_cmp(&bound(b))));

        let mut expected = BTreeMap::new();
        let mut below: Option<(Series, Range)> = None;
        for (series, group) in counters {
            let former = self.totals.get(series);
            let mut value = former.map_or((0.0, 0.0), |total| total.value);
            if former.is_some() || group.feeds.iter().any(|feed| feed.folded) {
                for feed in group.feeds.iter().filter(|feed| !feed.held) {
                    let (low, high) = self.increase(feed).range();
                    value = (value.0 + low, value.1 + high);
                }
            }
            let mut last_served = former.and_then(|total| total.served);
            if group.shared {
                if let Some((_, floor)) =
                    below.filter(|(it, _)| group.is_bucket() && *it == histogram(series))
                    && last_served != Some(now.round - 1)
                {
                    value = (value.0.max(floor.0), value.1.max(floor.1));
                }
                expected.insert(series.clone(), Expected::Between(value.0, value.1));
                value = served.get(series).map_or(value, |served| (*served, *served));
                (below, last_served) = (Some((histogram(series), value)), Some(now.round));
            }

            self.totals.insert(series.clone(), Total { value, alive: now, served: last_served });
        }
        expected
    }
}
