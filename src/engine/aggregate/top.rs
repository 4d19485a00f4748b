//! Chooses which values of a label keep their own series.
//!
//! Each ranking gives its best value, then its second best, and so on. A value that has its own series already
//! is scored by its recent peak plus a margin, so that noise does not churn series.
//! But the leaders of each ranking are always named, and so is a value that
//! has been in the true top for several rounds in a row.

use std::cmp::Ordering;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use typed_index_collections::TiVec;

use super::accumulator::{Accumulator, Operation};
use super::inputs::{InputId, Inputs};
use crate::engine::output_labels::{LabelTable, LabelTexts, OutputLabels};
use crate::engine::routing::{Router, TopId, unfolded};
use crate::model::Labels;
use crate::rules::Top;

/// By how much a challenger must beat a value that is named.
const LEAD: f64 = 0.5;
/// What is left of a named value's peak after each round.
const PEAK_DECAY: f64 = 0.8;
/// A value that has been in the true top for this many rounds in a row is named, whatever the lead of others.
const STEADY_ROUNDS: u8 = 10;

/// One for each `top` of the plan. A *candidate* is the label `of` alone, with one of its values.
#[derive(Default)]
pub struct Selections(TiVec<TopId, TopSelection>);

struct TopSelection {
    top: Top,
    named: HashMap<OutputLabels, NamedValue>,
    /// The true top of the last round in which no target was down, and for how many rounds each has been in it.
    rounds_in_top: HashMap<OutputLabels, u8>,
    /// By ranking and candidate, the increases of the rounds that were not ranked. They count in the next one.
    unranked_increases: HashMap<(usize, OutputLabels), f64>,
    /// Whether the last round was not ranked.
    is_unranked: bool,
    /// Values that have just lost their own series, right after a hasty round. Their counters grew in that round,
    /// and the clients of this one have not seen that increase, so they are served once more.
    leaving: HashSet<OutputLabels>,
}

pub struct NamedValue {
    /// It was not named in the round before.
    pub is_new: bool,
    /// One for each ranking.
    peaks: Vec<f64>,
    /// The labels of its own groups, by those of `__other__` and of what is folded.
    own_labels: HashMap<(OutputLabels, OutputLabels), OutputLabels>,
}

impl NamedValue {
    /// Past this many groups, as when subscriptions come and go, they are worked out afresh.
    const MAX_OWN_LABELS: usize = 1000;

    pub fn own_labels(
        &mut self,
        table: &mut LabelTable,
        other: OutputLabels,
        candidate: OutputLabels,
        folded: OutputLabels,
    ) -> OutputLabels {
        *self.own_labels.entry((other, folded)).or_insert_with(|| unfolded(table, other, candidate, folded))
    }
}

struct Candidate {
    labels: OutputLabels,
    /// `None` if all of its samples stand for "unknown". It then comes last.
    value: Option<f64>,
    peak: Option<f64>,
    is_named: bool,
}

impl Selections {
    /// Leaves a selection for each of the router's tops. One that the former rules had too carries on, also if its
    /// `always` has changed.
    pub fn follow(&mut self, router: &Router) {
        let mut former = std::mem::take(&mut self.0);
        for (top, _) in &router.tops {
            let known = former.position(|selection| selection.top.ranks_like(top));
            self.0.push(match known {
                Some(at) => TopSelection { top: top.clone(), ..former.remove(at) },
                None => TopSelection::new(top.clone()),
            });
        }
    }

    /// A round with targets down does not count towards a value's time in the top, nor does it end it.
    pub fn update(&mut self, inputs: &Inputs, table: &LabelTable, has_all_targets: bool, ranks: bool) {
        for (id, selection) in self.0.iter_mut_enumerated() {
            selection.leaving.clear();
            if ranks || selection.named.is_empty() {
                selection.update(id, inputs, table.texts(), has_all_targets);
            }
            if ranks {
                selection.unranked_increases = HashMap::default();
            } else {
                selection.skip_ranking(id, inputs);
            }
            selection.is_unranked = !ranks;
        }
    }

    #[inline]
    pub fn named_mut(&mut self, top: TopId, candidate: OutputLabels) -> Option<&mut NamedValue> {
        self.0[top].named.get_mut(&candidate)
    }

    #[inline]
    pub fn is_leaving(&self, top: TopId, candidate: OutputLabels) -> bool {
        self.0[top].leaving.contains(&candidate)
    }

    /// The candidates that this `top` names, in no order.
    pub fn named(&self, top: &Top) -> impl Iterator<Item = OutputLabels> {
        self.0
            .iter()
            .filter(move |selection| selection.top == *top)
            .flat_map(|selection| selection.named.keys().copied())
    }

    pub fn output_labels(&self) -> impl Iterator<Item = OutputLabels> {
        self.0.iter().flat_map(|selection| {
            let own = selection.named.values().flat_map(|named| &named.own_labels);
            let own = own.flat_map(|(&(other, folded), &own)| [other, folded, own]);
            let unranked = selection.unranked_increases.keys().map(|&(_, candidate)| candidate);
            selection.named.keys().chain(selection.rounds_in_top.keys()).copied().chain(own).chain(unranked)
        })
    }
}

impl TopSelection {
    fn new(top: Top) -> TopSelection {
        TopSelection {
            top,
            named: HashMap::default(),
            rounds_in_top: HashMap::default(),
            unranked_increases: HashMap::default(),
            is_unranked: false,
            leaving: HashSet::default(),
        }
    }

    fn skip_ranking(&mut self, id: TopId, inputs: &Inputs) {
        self.named.values_mut().for_each(|named| named.is_new = false);
        for (ranking, metric) in self.top.rank_by.iter().enumerate() {
            for_each_candidate(id, metric, inputs, |candidate, operation, merged| {
                if operation == Operation::Increase {
                    *self.unranked_increases.entry((ranking, candidate)).or_default() += merged.result();
                }
            });
        }
    }

    fn update(&mut self, id: TopId, inputs: &Inputs, texts: &LabelTexts, has_all_targets: bool) {
        let count = self.top.count;
        let mut rankings: Vec<Vec<Candidate>> =
            (0..self.top.rank_by.len()).map(|ranking| self.candidates(id, ranking, inputs, texts)).collect();
        let true_top = take_round_robin(&mut rankings, |candidate| candidate.value, Vec::new(), count, texts);
        if has_all_targets {
            // The first selection has no noise to wait out.
            let start = if self.rounds_in_top.is_empty() { STEADY_ROUNDS } else { 1 };
            let rounds =
                |labels| self.rounds_in_top.get(labels).map_or(start, |rounds| rounds.saturating_add(1));
            self.rounds_in_top = true_top.iter().map(|labels| (*labels, rounds(labels))).collect();
        }
        let leaders = true_top.iter().copied().take(self.top.leaders()).collect();
        let with_lead = |candidate: &Candidate| {
            if candidate.is_named {
                candidate.peak.map(|peak| peak + peak.abs() * LEAD)
            } else {
                candidate.value
            }
        };
        let mut chosen = take_round_robin(&mut rankings, with_lead, leaders, count, texts);
        self.admit_steady(&true_top, &mut chosen);

        let mut former = std::mem::take(&mut self.named);
        for labels in chosen {
            let own_labels = former.remove(&labels).map(|named| named.own_labels);
            let is_new = own_labels.is_none();
            let own_labels =
                own_labels.filter(|known| known.len() < NamedValue::MAX_OWN_LABELS).unwrap_or_default();
            self.named.insert(labels, NamedValue { is_new, peaks: vec![0.0; rankings.len()], own_labels });
        }
        if self.is_unranked {
            self.leaving.extend(former.into_keys());
        }
        for (ranking, candidates) in rankings.iter().enumerate() {
            for candidate in candidates {
                if let Some(named) = self.named.get_mut(&candidate.labels) {
                    named.peaks[ranking] = candidate.peak.unwrap_or(0.0);
                }
            }
        }
    }

    /// Gives each steady value that was not chosen the place of the last one that is not in the true top.
    fn admit_steady(&self, true_top: &[OutputLabels], chosen: &mut [OutputLabels]) {
        let [is_chosen, is_in_top] =
            [&*chosen, true_top].map(|list| list.iter().copied().collect::<HashSet<_>>());
        let is_steady =
            |labels| self.rounds_in_top.get(labels).is_some_and(|&rounds| rounds >= STEADY_ROUNDS);
        let waiting = true_top.iter().filter(|labels| is_steady(labels) && !is_chosen.contains(labels));
        for (place, steady) in
            chosen.iter_mut().rev().filter(|labels| !is_in_top.contains(labels)).zip(waiting)
        {
            *place = *steady;
        }
    }

    /// The candidates that one `rank_by` metric could choose: all that are named, and the best `count` of the others.
    fn candidates(&self, top: TopId, ranking: usize, inputs: &Inputs, texts: &LabelTexts) -> Vec<Candidate> {
        let keep_best = |others: &mut Vec<Candidate>| {
            if others.len() > self.top.count {
                others.select_nth_unstable_by(self.top.count, best_first(|candidate| candidate.value, texts));
                others.truncate(self.top.count);
            }
        };
        let mut named = Vec::new();
        let mut others = Vec::new();
        for_each_candidate(top, &self.top.rank_by[ranking], inputs, |labels, _, merged| {
            let candidate = self.candidate(labels, merged, ranking);
            if candidate.is_named { &mut named } else { &mut others }.push(candidate);
            if others.len() / 4 > self.top.count {
                keep_best(&mut others);
            }
        });
        keep_best(&mut others);
        named.append(&mut others);
        named
    }

    fn candidate(&self, labels: OutputLabels, merged: &Accumulator, ranking: usize) -> Candidate {
        // Adding 0 also makes -0 equal to 0.
        let unranked = self.unranked_increases.get(&(ranking, labels)).unwrap_or(&0.0);
        let value =
            Some(merged.result() + unranked).filter(|value| merged.has_known_value() && !value.is_nan());
        let named = self.named.get(&labels);
        let former =
            named.and_then(|named| named.peaks.get(ranking)).filter(|peak| peak.is_finite() && **peak > 0.0);
        let peak = former.map(|peak| peak * PEAK_DECAY).into_iter().chain(value).reduce(f64::max);
        Candidate { labels, value, peak, is_named: named.is_some() }
    }
}

/// Merges a `rank_by` metric for each candidate that has it.
fn for_each_candidate(
    top: TopId,
    metric: &str,
    inputs: &Inputs,
    mut visit: impl FnMut(OutputLabels, Operation, &Accumulator),
) {
    struct Member {
        candidate: OutputLabels,
        input: InputId,
        samples: Range<u32>,
    }
    let mut members = Vec::new();
    for scraped in inputs.scraped.iter().filter(|scraped| **scraped.described.name() == *metric) {
        scraped.samples.for_each_route(scraped.routes, |samples, route| {
            for (_, output) in scraped.routes.steps(route).steps.ranks.iter().filter(|(id, _)| *id == top) {
                let candidate = scraped.routes.labels(route)[output.labels];
                members.push(Member {
                    candidate,
                    input: scraped.input(output.key),
                    samples: samples.start as u32..samples.end as u32,
                });
            }
        });
    }
    members.sort_by_key(|member| member.candidate);

    for members in members.chunk_by(|a, b| a.candidate == b.candidate) {
        let first = &members[0];
        let operation = inputs.operation(first.input).unwrap_or(Operation::Max);
        let mut merged = Accumulator::new(operation);
        for Member { input, samples, .. } in members {
            let operands = inputs.operands(*input, samples.start as usize..samples.end as usize);
            operands.for_each(|operand| merged.add(operand));
        }
        visit(first.candidate, operation, &merged);
    }
}

/// Of two with one score, a candidate that is named comes first, and then the first in the alphabet.
fn best_first(
    score: impl Fn(&Candidate) -> Option<f64>,
    texts: &LabelTexts,
) -> impl Fn(&Candidate, &Candidate) -> Ordering {
    move |a, b| {
        let number = |candidate| score(candidate).filter(|score| !score.is_nan());
        (number(b).partial_cmp(&number(a)).unwrap_or(Ordering::Equal))
            .then(b.is_named.cmp(&a.is_named))
            .then_with(|| texts.compare(a.labels, b.labels))
    }
}

/// Fills `chosen` up to `count`: the best of the first ranking that is not in it yet, then of the second, and so on.
///
/// Scores above 0 go first, so that an idle value in one ranking takes no place from a busy one in another.
fn take_round_robin(
    rankings: &mut [Vec<Candidate>],
    score: impl Fn(&Candidate) -> Option<f64>,
    mut chosen: Vec<OutputLabels>,
    count: usize,
    texts: &LabelTexts,
) -> Vec<OutputLabels> {
    let best_first = &best_first(&score, texts);
    let mut busy = Vec::new();
    let mut idle = Vec::new();
    for ranking in rankings {
        let reach = count.min(ranking.len());
        if reach < ranking.len() {
            ranking.select_nth_unstable_by(reach, best_first);
        }
        let best = &mut ranking[..reach];
        best.sort_unstable_by(best_first);
        let (above_zero, rest) =
            best.split_at(best.partition_point(|candidate| score(candidate) > Some(0.0)));
        busy.push(above_zero.iter());
        idle.push(rest.iter());
    }
    let mut taken: HashSet<OutputLabels> = chosen.iter().copied().collect();
    for mut queues in [busy, idle] {
        while chosen.len() < count && !queues.is_empty() {
            queues.retain_mut(|queue| {
                let best = queue.find(|candidate| chosen.len() < count && taken.insert(candidate.labels));
                chosen.extend(best.map(|best| best.labels));
                best.is_some()
            });
        }
    }
    chosen
}

/// A selection with the values of `of` as text, on its way to or from a checkpoint.
pub struct SavedSelection {
    pub count: u64,
    pub of: String,
    pub rank_by: Vec<String>,
    pub fold: Vec<String>,
    /// Each with its peaks.
    pub named: Vec<(String, Vec<f64>)>,
    pub rounds_in_top: Vec<(String, u8)>,
}

impl Selections {
    pub fn save(&self, texts: &LabelTexts) -> Vec<SavedSelection> {
        let save = |TopSelection { top, named, rounds_in_top, .. }: &TopSelection| {
            let value = |candidate: &OutputLabels| texts.labels(*candidate).get(&top.of).to_owned();
            SavedSelection {
                named: named.iter().map(|(labels, named)| (value(labels), named.peaks.clone())).collect(),
                rounds_in_top: rounds_in_top
                    .iter()
                    .map(|(labels, &rounds)| (value(labels), rounds))
                    .collect(),
                count: top.count as u64,
                of: top.of.clone(),
                rank_by: top.rank_by.clone(),
                fold: top.fold.clone(),
            }
        };
        self.0.iter().map(save).collect()
    }

    pub fn restore(saved: Vec<SavedSelection>, table: &mut LabelTable) -> Selections {
        let restore = |SavedSelection { count, of, rank_by, fold, named, rounds_in_top }| {
            let mut candidate =
                |value: String| table.intern(&Labels::from_iter([(of.as_str(), value)]), |_| true);
            let carried_on = |peaks| NamedValue { is_new: false, peaks, own_labels: HashMap::default() };
            TopSelection {
                named: named
                    .into_iter()
                    .map(|(value, peaks)| (candidate(value), carried_on(peaks)))
                    .collect(),
                rounds_in_top: rounds_in_top
                    .into_iter()
                    .map(|(value, rounds)| (candidate(value), rounds))
                    .collect(),
                ..TopSelection::new(Top { count: count as usize, of, rank_by, fold, always: Vec::new() })
            }
        };
        Selections(saved.into_iter().map(restore).collect())
    }
}
