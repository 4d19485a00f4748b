//! What each member of a merged counter adds in one commit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use promprune::model::Labels;

use super::coverage::{Coverage, Event};
use super::expected::Range;
use super::input::{Input, MemberKey};
use super::retention::Moment;
use super::route::Contribution;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Increase {
    /// The member is new.
    Baseline,
    Exactly(f64),
    /// The member was in no merged counter for a while. The engine need not have looked at it then, so it may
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

/// A value that a series has had.
struct Sighting {
    value: f64,
    moment: Moment,
    /// The series was in a merged counter, so the engine must have this as its baseline.
    is_certain: bool,
    target_labels: Labels<'static>,
}

#[derive(Default)]
pub struct Increases {
    /// Those that are remembered, oldest first.
    sightings: BTreeMap<MemberKey, Vec<Sighting>>,
    /// Every series that each histogram or summary has had.
    histograms: BTreeMap<MemberKey, BTreeSet<MemberKey>>,
    /// The series that were missing when their histogram was reset, and have not returned.
    missed_a_reset: BTreeSet<MemberKey>,
    in_this_commit: BTreeMap<MemberKey, Increase>,
    /// The members of this commit that the one before lacked, with the last round that had them.
    back_from_a_gap: BTreeMap<MemberKey, u64>,
    targets: BTreeSet<usize>,
}

impl Increases {
    pub fn of(&self, contribution: &Contribution) -> Increase {
        let increase =
            if contribution.is_skipped { None } else { self.in_this_commit.get(&contribution.input.key()) };
        increase.copied().unwrap_or(Increase::Exactly(0.0))
    }

    /// For a member that is back from a gap, the last round before it.
    pub fn last_seen(&self, contribution: &Contribution) -> Option<u64> {
        if contribution.is_skipped {
            None
        } else {
            self.back_from_a_gap.get(&contribution.input.key()).copied()
        }
    }

    /// Starts a commit. `usable` are its inputs whose value is finite and not ignored.
    pub fn observe(
        &mut self,
        usable: &[&Input],
        routed: &[Contribution],
        now: Moment,
        coverage: &mut Coverage,
    ) {
        self.in_this_commit.clear();
        self.back_from_a_gap.clear();
        self.sightings.values_mut().for_each(|list| list.retain(|sighting| now.remembers(sighting.moment)));
        let is_merged =
            |member: &&Contribution| member.is_counter() && (member.is_aggregated || member.is_relabelled);
        let merged: BTreeSet<MemberKey> =
            routed.iter().filter(is_merged).map(|member| member.input.key()).collect();
        let mut histograms: BTreeMap<MemberKey, Vec<&Input>> = BTreeMap::new();
        for &input in usable {
            match input.histogram() {
                Some(histogram) => histograms.entry(histogram).or_default().push(input),
                None => self.observe_member(&[input], &merged, now, coverage),
            }
        }
        for member in histograms.values() {
            self.observe_member(member, &merged, now, coverage);
        }
        self.doubt_moved_members(usable, now, coverage);
    }

    /// A member that is new on one target may have moved there, with its value, from another that now lacks it.
    fn doubt_moved_members(&mut self, usable: &[&Input], now: Moment, coverage: &mut Coverage) {
        self.targets.extend(usable.iter().map(|input| input.scrape.target));
        for input in usable {
            if let Increase::Exactly(_) = self.in_this_commit[&input.key()] {
                continue;
            }
            for &target in &self.targets {
                let Some(sightings) = self.sightings.get_mut(&(target, input.scraped.clone())) else {
                    continue;
                };
                let is_absent = sightings.last().is_some_and(|last| last.moment != now);
                if is_absent && sightings.iter().any(|sighting| sighting.value <= input.value) {
                    coverage.count(Event::MemberMayHaveMoved);
                    sightings.iter_mut().for_each(|sighting| sighting.is_certain = false);
                }
            }
        }
    }

    /// `inputs` are a plain counter, or the series of one histogram or summary.
    fn observe_member(
        &mut self,
        inputs: &[&Input],
        merged: &BTreeSet<MemberKey>,
        now: Moment,
        coverage: &mut Coverage,
    ) {
        let keys: Vec<MemberKey> = inputs.iter().map(|input| input.key()).collect();
        let baselines: Vec<_> =
            keys.iter().map(|key| self.sightings.get(key).and_then(|sightings| sightings.last())).collect();
        let deciding = || {
            inputs
                .iter()
                .zip(&baselines)
                .filter(|(input, _)| input.agreed.suffix != "_sum" || inputs.len() == 1)
        };
        let is_new = deciding().any(|(_, baseline)| baseline.is_none());
        let was_reset =
            deciding().any(|(input, baseline)| baseline.is_some_and(|baseline| input.value < baseline.value));
        let is_certain = keys.iter().all(|key| merged.contains(key))
            && baselines.iter().flatten().all(|baseline| baseline.is_certain);

        for ((input, key), baseline) in inputs.iter().zip(&keys).zip(baselines) {
            let increase = match baseline {
                None => Increase::Baseline,
                Some(_) if !is_certain => {
                    Increase::Uncertain(possible_increases(input, &self.sightings[key]))
                }
                Some(_) if is_new => Increase::Baseline,
                Some(_) if was_reset => Increase::Exactly(input.value.max(0.0)),
                Some(baseline) => Increase::Exactly(input.value - baseline.value),
            };
            let missed_a_reset = self.missed_a_reset.remove(key);
            if is_certain {
                coverage.count_if(was_reset, Event::MemberReset);
                coverage.count_if(missed_a_reset, Event::SeriesReturnedAfterHistogramReset);
                coverage
                    .count_if(baseline.is_none() && self.sightings.contains_key(key), Event::MemberForgotten);
                baseline.into_iter().for_each(|baseline| count_return(input, baseline, now, coverage));
            }
            self.in_this_commit.insert(key.clone(), increase);
            if let Some(baseline) = baseline.filter(|baseline| baseline.moment.round + 1 < now.round) {
                self.back_from_a_gap.insert(key.clone(), baseline.moment.round);
            }
        }

        if let Some(histogram) = inputs[0].histogram() {
            let known = self.histograms.entry(histogram).or_default();
            for missing in known.iter().filter(|key| !keys.contains(key)) {
                if !is_certain {
                    // Nobody can say whether the engine has seen a reset.
                    self.sightings
                        .get_mut(missing)
                        .into_iter()
                        .flatten()
                        .for_each(|sighting| sighting.is_certain = false);
                } else if was_reset
                    && self.sightings.remove(missing).is_some_and(|sightings| !sightings.is_empty())
                {
                    self.missed_a_reset.insert(missing.clone());
                }
            }
            known.extend(keys.iter().cloned());
        }
        for (input, key) in inputs.iter().zip(keys) {
            let is_certain = merged.contains(&key);
            let target_labels = input.scrape.labels.labels.clone();
            let sighting = Sighting { value: input.value, moment: now, is_certain, target_labels };
            self.sightings.entry(key).or_default().push(sighting);
        }
    }
}

/// From being new, to any baseline that is remembered, to a reset.
fn possible_increases(input: &Input, sightings: &[Sighting]) -> Range {
    let differences = sightings.iter().map(|sighting| input.value - sighting.value);
    let may_be_reset = !input.agreed.suffix.is_empty() || differences.clone().any(|increase| increase < 0.0);
    let possible = differences.chain(may_be_reset.then_some(input.value));
    let (low, high) =
        possible.fold((0.0, 0.0), |(low, high), increase| (increase.min(low), increase.max(high)));
    (if input.agreed.suffix == "_sum" { low } else { 0.0 }, high)
}

fn count_return(input: &Input, baseline: &Sighting, now: Moment, coverage: &mut Coverage) {
    let rounds = now.round - baseline.moment.round;
    let is_slow = now.since(baseline.moment) > Duration::from_secs(120);
    coverage.count_if(rounds > 1, Event::MemberReturned);
    coverage.count_if(rounds > 4 && is_slow, Event::MemberRememberedThroughFastRounds);
    let has_new_labels = baseline.target_labels != input.scrape.labels.labels;
    coverage.count_if(has_new_labels, Event::MemberKeptThroughNewTargetLabels);
}
