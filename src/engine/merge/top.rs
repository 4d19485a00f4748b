//! Chooses which values of a label keep their own series.
//!
//! Rankings are taken from in turn. A value that is named already competes with a lead and with its
//! recent peak, so that noise does not churn series. The leaders of each ranking, by their plain value,
//! are always named.

use std::sync::Arc;

use foldhash::HashMap;

use super::accumulator::{Accumulator, Operation};
use super::feed::OpenSink;
use crate::engine::out_sets::OutSet;
use crate::engine::routing::Effect;
use crate::engine::source::Source;
use crate::rules::Top;

/// By how much a challenger must beat a value that is named.
const LEAD: f64 = 0.5;
/// What is left of a named value's peak after each round.
const PEAK_DECAY: f64 = 0.8;
/// This share of the places goes by plain value, whoever holds them.
const LEADERS_ONE_IN: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Unnamed,
    NewlyNamed,
    Named,
}

#[derive(Default)]
pub struct Selection {
    /// By the id of the set that holds the label alone.
    named: HashMap<u32, Named>,
}

struct Named {
    /// Keeps the id in use.
    set: Arc<OutSet>,
    is_new: bool,
    /// One for each ranking.
    peaks: Vec<f64>,
}

struct Candidate<'a> {
    set: &'a Arc<OutSet>,
    value: f64,
    peak: f64,
    is_named: bool,
}

impl Selection {
    /// The sets that hold each named value's label alone, in no order.
    pub fn named(&self) -> impl Iterator<Item = &OutSet> {
        self.named.values().map(|named| &*named.set)
    }

    #[inline]
    pub fn standing(&self, candidate: &OutSet) -> Standing {
        match self.named.get(&candidate.id) {
            None => Standing::Unnamed,
            Some(named) if named.is_new => Standing::NewlyNamed,
            Some(_) => Standing::Named,
        }
    }

    /// `number` is the top's among those of the router that the sources were read with.
    pub fn update(&mut self, top: &Top, number: u32, sources: &[&Source]) {
        let mut rankings: Vec<Vec<Candidate>> = top
            .rank_by
            .iter()
            .enumerate()
            .map(|(at, name)| self.candidates(at, merged_values(name, number, sources)))
            .collect();
        // A round in which every target failed says nothing about who leads.
        if sources.is_empty() {
            return;
        }
        let mut named: HashMap<u32, Named> = HashMap::default();
        let leaders = (top.count / LEADERS_ONE_IN).max(rankings.len()).min(top.count);
        let with_lead = |it: &Candidate| if it.is_named { it.peak + it.peak.abs() * LEAD } else { it.value };
        self.take_in_turn(&mut rankings, |it| it.value, leaders, &mut named);
        self.take_in_turn(&mut rankings, with_lead, top.count, &mut named);
        for (at, ranking) in rankings.iter().enumerate() {
            for candidate in ranking {
                if let Some(named) = named.get_mut(&candidate.set.id) {
                    named.peaks[at] = candidate.peak;
                }
            }
        }
        self.named = named;
    }

    fn candidates<'a>(
        &self,
        ranking: usize,
        values: impl Iterator<Item = (&'a Arc<OutSet>, f64)>,
    ) -> Vec<Candidate<'a>> {
        let candidate = |(set, value): (&'a Arc<OutSet>, f64)| {
            let former = self.named.get(&set.id).map(|named| named.peaks[ranking]);
            let decayed = former.filter(|peak| peak.is_finite() && *peak > 0.0).map(|peak| peak * PEAK_DECAY);
            Candidate {
                set,
                value,
                peak: decayed.map_or(value, |peak| peak.max(value)),
                is_named: former.is_some(),
            }
        };
        values.map(candidate).collect()
    }

    /// Fills `named` up to `count`, with the best of each ranking that is not in it yet.
    fn take_in_turn(
        &self,
        rankings: &mut [Vec<Candidate>],
        score: impl Fn(&Candidate) -> f64,
        count: usize,
        named: &mut HashMap<u32, Named>,
    ) {
        let best_first = |a: &Candidate, b: &Candidate| {
            (score(b).total_cmp(&score(a)))
                .then(b.is_named.cmp(&a.is_named))
                .then_with(|| a.set.text.cmp(&b.set.text))
        };
        let ranking_count = rankings.len();
        let mut queues = Vec::new();
        for ranking in rankings {
            let reach = count.min(ranking.len());
            if reach < ranking.len() {
                ranking.select_nth_unstable_by(reach, best_first);
            }
            ranking[..reach].sort_unstable_by(best_first);
            queues.push(ranking[..reach].iter());
        }
        while named.len() < count && !queues.is_empty() {
            queues.retain_mut(|queue| {
                let Some(best) = queue.find(|it| !named.contains_key(&it.set.id)) else { return false };
                if named.len() < count {
                    let is_new = !self.named.contains_key(&best.set.id);
                    named.insert(
                        best.set.id,
                        Named { set: best.set.clone(), is_new, peaks: vec![0.0; ranking_count] },
                    );
                }
                true
            });
        }
    }
}

/// The merged value of the metric `name` for each candidate. One with no known value comes last.
fn merged_values<'a>(
    name: &str,
    top: u32,
    sources: &[&'a Source],
) -> impl Iterator<Item = (&'a Arc<OutSet>, f64)> + use<'a> {
    let mut merged: HashMap<u32, (&Arc<OutSet>, Operation, Accumulator, bool)> = HashMap::default();
    for source in sources {
        for (column, ways) in source.staged_columns().filter(|(column, _)| *column.name == *name) {
            let mut open: Vec<Option<OpenSink>> = column.sinks.iter().map(|_| None).collect();
            for (run, known, sets) in column.runs(ways) {
                for step in &known.route.steps {
                    let Effect::Rank(number, target) = &step.effect else { break };
                    if *number != top {
                        continue;
                    }
                    let lane = target.lane as usize;
                    let sink = open[lane].get_or_insert_with(|| OpenSink::new(&column.sinks[lane], source));
                    let operation =
                        if sink.operation == Operation::None { Operation::Max } else { sink.operation };
                    let set = &sets[target.slot].set;
                    let (_, operation, accumulator, known) =
                        merged.entry(set.id).or_insert((set, operation, Accumulator::default(), false));
                    for member in sink.members(source, column, run.clone()) {
                        accumulator.add(*operation, member);
                        *known |= !member.skipped;
                    }
                }
            }
        }
    }
    merged.into_values().map(|(set, operation, accumulator, known)| {
        let value = accumulator.result(operation);
        // Adding 0 makes -0 equal to 0.
        (set, if known && !value.is_nan() { value + 0.0 } else { f64::MIN })
    })
}
