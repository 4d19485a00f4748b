//! The end of a round for one output name: books increases, and decides which groups are exposed.

use super::{Description, Group, Output};
use crate::engine::merge::accumulator::Operation;
use crate::engine::merge::families::Finished;
use crate::engine::merge::report::Tally;
use crate::engine::out_sets::Place;
use crate::engine::rounds::Round;
use crate::engine::routing::Router;
use crate::engine::snapshot::{NOT_SPELLED, Series, SeriesName};
use crate::model::{MetricType, Part, Role};

impl Output {
    /// Books the round's increases, and gives the series to expose.
    pub fn finish(
        &mut self,
        round: Round,
        router: &Router,
        places: &[Place],
        tally: &mut Tally,
    ) -> Option<Finished> {
        if self.description.round != round.number {
            return None;
        }
        let place = |group: &Group| places[group.key as usize];
        if self.order.len() != self.groups.len() {
            self.order = (0..self.groups.len() as u32).collect();
            self.order.sort_by_cached_key(|&at| place(&self.groups[at as usize]).own);
        }
        let mut exposed = Exposed {
            series: Vec::with_capacity(self.order.len()),
            kind: None,
            merged: false,
            counting: false,
        };
        let (mut run, mut all_fed) = (Vec::new(), true);

        for position in 0..self.order.len() {
            let at = self.order[position];
            let group = &self.groups[at as usize];
            if group.fed != round.number {
                all_fed = false;
                continue;
            }
            let base = place(group).base;
            if run.last().is_some_and(|&(last, _)| last != base) {
                self.finish_run(&run, round, router, tally, &mut exposed);
                run.clear();
            }
            run.push((base, at));
        }
        self.finish_run(&run, round, router, tally, &mut exposed);
        if all_fed && !self.groups.is_empty() {
            self.all_alive = round.number;
        }
        let Description { origin, help, part_of, merge, .. } = &self.description;
        let room = self.spellings.len();
        let spellings = std::mem::replace(&mut self.spellings, Vec::with_capacity(room));
        Some(Finished {
            role: part_of.unwrap_or(Role { kind: exposed.kind?, part: Part::Whole }),
            help: help.clone(),
            merge: merge.clone().filter(|_| exposed.merged),
            counts_from_start: exposed.counting,
            name: SeriesName { name: self.name.clone(), origin: origin.clone(), spellings },
            series: Some(exposed.series).filter(|series| !series.is_empty())?,
        })
    }

    /// `run` is the groups that differ only in their bound: most often a single one.
    #[inline]
    fn finish_run(
        &mut self,
        run: &[(u32, u32)],
        round: Round,
        router: &Router,
        tally: &mut Tally,
        exposed: &mut Exposed,
    ) {
        // Fast path: a series that passes through alone.
        if let &[(base, at)] = run
            && let group = &mut self.groups[at as usize]
            && group.is_served()
            && !group.collides()
        {
            (group.collided, group.total, group.counting, group.exposed) = (false, 0.0, false, round.number);
            let Group { spelling, rule, kind, .. } = *group;
            return exposed.push(
                Series { set: group.set.clone(), value: 0.0, spelling, rule, base, name: 0 },
                kind,
                tally,
            );
        }
        let is_bucket =
            |group: &Group| run.len() > 1 && group.set.bound.as_ref().is_some_and(|bound| bound.is_le);
        // Buckets from two rules would not be cumulative, so the earlier rule gets the whole histogram.
        let all = || run.iter().map(|&(_, at)| &self.groups[at as usize]).filter(|group| is_bucket(group));
        let owner = all().min_by_key(|group| group.rule).map(|group| (group.rule, group.is_served()));
        let rival_of = |group: &Group| {
            owner.filter(|&(rule, served)| rule != group.rule && !(served && group.is_served()))
        };
        let buckets = || all().filter(|group| rival_of(group).is_none());
        let histograms = buckets().map(|group| group.accumulator.members).max().unwrap_or(0);
        let histogram_collides = buckets().any(Group::collides);
        // So does an aggregate that writes any of the series which a collision would become.
        let aggregate_of = |group: &Group| {
            let key = router.out_sets.rolled_up(&group.set).key;
            let other = &self.groups[*self.by_key.get(&key).filter(|_| key != group.key)? as usize];
            (other.fed == round.number).then_some(other.rule)
        };
        let rolled_up = buckets().filter(|group| histogram_collides && group.is_served() && group.rolls_up);
        let aggregate = rolled_up.filter_map(aggregate_of).min();

        let mut below = 0.0_f64;
        for &(base, at) in run {
            let group = &mut self.groups[at as usize];
            let is_bucket = is_bucket(group);
            if is_bucket && let Some((rule, _)) = rival_of(group) {
                tally.conflict(rule, group.rule, &self.name, group.accumulator.members);
                continue;
            }
            group.collided = group.collides() || (is_bucket && histogram_collides && group.is_served());
            let merged = group.collided || !group.is_served();
            let Group { accumulator, operation, rule, mut kind, .. } = *group;
            let mut set = group.set.clone();
            let spelling = if merged { NOT_SPELLED } else { group.spelling };

            // A total belongs to the series that is served, whether a collision or an aggregate feeds it.
            let mut keeper = at as usize;
            if group.collided && group.rolls_up {
                (set, kind) = (router.out_sets.rolled_up(&set).clone(), MetricType::Counter);
                keeper = self.find_or_add(set.key, &set);
            }
            let group = &mut self.groups[keeper];
            let winner =
                aggregate.filter(|_| is_bucket).or((group.fed == round.number).then_some(group.rule));
            if let Some(winner) = winner.filter(|_| keeper != at as usize) {
                tally.conflict(winner, rule, &self.name, accumulator.members);
                continue;
            }
            group.alive = round.number;
            let mut value = accumulator.result(operation);
            if merged && operation == Operation::Increase {
                group.total += if group.counting { value } else { 0.0 };
                group.counting = true;
            } else {
                (group.total, group.counting) = (0.0, false);
            }
            let unshared = is_bucket && accumulator.members < histograms;
            if merged && (unshared || operation == Operation::None) {
                continue;
            }
            if group.counting {
                // A bound that was not served has missed increases, which the bound below has seen.
                if is_bucket && group.exposed + 1 != round.number {
                    group.total = group.total.max(below);
                }
                value = group.total;
                below = if is_bucket { value } else { below };
                exposed.counting = true;
            }
            group.exposed = round.number;

            exposed.merged |= merged;
            exposed.push(Series { set, value, spelling, rule, base, name: 0 }, kind, tally);
        }
    }
}

struct Exposed {
    series: Vec<Series>,
    /// Untyped if the series disagree.
    kind: Option<MetricType>,
    merged: bool,
    counting: bool,
}

impl Exposed {
    #[inline(always)]
    fn push(&mut self, series: Series, kind: MetricType, tally: &mut Tally) {
        tally.flow(series.rule).series_out += 1;
        self.kind =
            Some(if self.kind.is_none_or(|known| known == kind) { kind } else { MetricType::Untyped });
        self.series.push(series);
    }
}
