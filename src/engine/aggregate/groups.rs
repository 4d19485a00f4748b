//! Turns the contributions to one output name into its series: settles collisions, merges, and adds to totals.
//!
//! The unit of work is one series, or all buckets of one histogram.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::accumulator::{Accumulator, Operand, Operation};
use super::contributions::{Contribution, Membership};
use super::families::FinishedName;
use super::inputs::Inputs;
use super::order::Order;
use crate::engine::counters::{Growth, Increase, MetricTotals, Missed, Update};
use crate::engine::output_labels::{LabelTable, OutputLabels};
use crate::engine::report::Tally;
use crate::engine::retention::{Gap, Moment, RoundNumber};
use crate::engine::snapshot::SeriesValue;
use crate::model::MetricType;
use crate::rules::{Claim, Writer};

/// The members of one series.
struct Group {
    /// Of the earliest rule.
    first: Contribution,
    members: usize,
    /// `None` if they cannot be merged.
    accumulator: Option<Accumulator>,
    has_folded: bool,
    /// In [`Buffers::returns`]. The accumulator lacks their increases.
    returns: Range<usize>,
    /// What of those increases is added at once, and the others in [`Buffers::missed`].
    unseen: f64,
    missed: Range<usize>,
}

/// What the groups of one unit need beside themselves.
#[derive(Default)]
struct Buffers {
    /// The increases of the members that are back from a gap.
    returns: Vec<(Gap, f64)>,
    missed: Vec<Missed>,
    served: Vec<(OutputLabels, f64)>,
}

/// Buffers that all output names share.
pub struct Grouper<'a> {
    inputs: &'a Inputs<'a>,
    now: Moment,
    /// A series that this round or a later one has served has had no gap.
    gapless_since: RoundNumber,
    unit: Vec<Contribution>,
    groups: Vec<Group>,
    buffers: Buffers,
    /// In a round in which members return: the series of `__other__` for each that `top` names, by their keys.
    pub others: HashMap<OutputLabels, OutputLabels>,
}

impl<'a> Grouper<'a> {
    pub fn new(inputs: &'a Inputs<'a>, now: Moment, gapless_since: RoundNumber) -> Grouper<'a> {
        Grouper {
            inputs,
            now,
            gapless_since,
            unit: Vec::new(),
            groups: Vec::new(),
            buffers: Buffers::default(),
            others: HashMap::default(),
        }
    }

    /// `None` if no series is left to serve.
    pub fn merge(
        &mut self,
        mut output: FinishedName,
        contributions: &[Contribution],
        order: &Order,
        totals: &mut MetricTotals,
        table: &LabelTable,
        tally: &mut Tally,
    ) -> Option<FinishedName> {
        let Grouper { inputs, now, gapless_since, unit, groups, buffers, others } = self;
        output.reserve(order.series_count());
        let name = &output.name().clone();
        let mut merger = Merger {
            name,
            inputs,
            now: *now,
            gapless_since: *gapless_since,
            totals,
            table,
            tally,
            groups,
            buffers,
            others,
            output,
        };

        for places in order.units() {
            if let [place] = places
                && merger.serve_alone(&contributions[place.index()])
            {
                continue;
            }
            let members = places.iter().map(|place| &contributions[place.index()]);
            if merger.serve_plain_sum(&contributions[places[0].index()], members.clone()) {
                continue;
            }
            unit.clear();
            unit.extend(members);
            unit.sort_by_key(|member| member.labels.is_rolled_up());
            let (plain, rolled_up) =
                unit.split_at(unit.partition_point(|member| !member.labels.is_rolled_up()));
            // Colliding counters gain the rollup label, and must not take over a series that has it already.
            let rival = Claim::winner(rolled_up.iter().map(Contribution::claim));
            merger.merge_unit(plain, rival.map(|claim| claim.writer));
            merger.merge_unit(rolled_up, None);
        }
        merger.totals.pass_on_debts(*now);
        Some(merger.output).filter(FinishedName::has_series)
    }
}

struct Merger<'a> {
    name: &'a Arc<str>,
    inputs: &'a Inputs<'a>,
    now: Moment,
    gapless_since: RoundNumber,
    totals: &'a mut MetricTotals,
    table: &'a LabelTable,
    tally: &'a mut Tally,
    groups: &'a mut Vec<Group>,
    buffers: &'a mut Buffers,
    others: &'a HashMap<OutputLabels, OutputLabels>,
    output: FinishedName,
}

impl Merger<'_> {
    /// The fast path: a series that passes through, of a name that has no merged counter.
    #[inline(always)]
    fn serve_alone(&mut self, contribution: &Contribution) -> bool {
        let is_it = !contribution.claim().aggregated && self.totals.is_empty();
        if is_it {
            self.serve_as_is(contribution);
        }
        is_it
    }

    /// The fast path of a merge: gauges that one rule sums into one series, such as a topic's partitions.
    #[inline(always)]
    fn serve_plain_sum<'c>(
        &mut self,
        first: &Contribution,
        mut members: impl Iterator<Item = &'c Contribution>,
    ) -> bool {
        let mut sum = Accumulator::new(Operation::Sum);
        let adds = |member: &Contribution| {
            (member.labels, member.claim()) == (first.labels, first.claim())
                && self
                    .inputs
                    .plain_values(member.input, member.samples())
                    .is_some_and(|values| sum.add_to_sum(values))
        };
        let is_it = first.claim().aggregated && self.totals.is_empty() && members.all(adds);
        if is_it {
            let kind = self.inputs.output(first.input).role.kind;
            self.output.push_merged(first.labels, first.writer, kind, sum.result(), false);
            self.tally.count_out(first.writer);
        }
        is_it
    }

    #[inline(always)]
    fn serve_as_is(&mut self, contribution: &Contribution) {
        if let Membership::AsIs { line, kind } = contribution.membership {
            self.output.push(contribution.labels, contribution.writer, kind, SeriesValue::Raw(line));
            self.tally.count_out(contribution.writer);
        }
    }

    /// `rival` writes the same unit with the rollup label.
    #[inline]
    fn merge_unit(&mut self, unit: &[Contribution], rival: Option<Writer>) {
        let Some(winner) = Claim::winner(unit.iter().map(Contribution::claim)) else { return };
        let mut groups = std::mem::take(self.groups);
        groups.clear();
        self.buffers.returns.clear();
        let table = self.table;
        for series in unit.chunk_by(|a, b| table.position(a.labels) == table.position(b.labels)) {
            groups.extend(self.group(series, winner));
        }
        let members = groups.iter().map(|group| group.members).max().unwrap_or(0);
        if winner.aggregated {
            self.serve_merged(&mut groups, members, false);
        } else if self.collides(&groups, members) {
            let rolls_up = self.inputs.output(groups[0].first.input).rolls_up;
            match rival {
                Some(rival) if rolls_up => groups.iter().for_each(|group| {
                    self.tally.count_conflict(rival, group.first.writer, self.name, group.members)
                }),
                _ => self.serve_merged(&mut groups, members, rolls_up),
            }
        } else {
            for group in &groups {
                self.forget_total(group.first.labels);
                self.serve_as_is(&group.first);
            }
        }
        *self.groups = groups;
    }

    /// Accumulates the contributions to one series that `winner` admits, and counts the others as conflicts.
    #[inline]
    fn group(&mut self, series: &[Contribution], winner: Claim) -> Option<Group> {
        let inputs = self.inputs;
        let admitted = || series.iter().filter(|member| member.is_admitted_by(winner));
        // Of members with different merges, counters win: a plain sum in their place would be a spike.
        let rank = |member: &&Contribution| {
            (inputs.operation(member.input) != Some(Operation::Increase), member.writer)
        };
        let first =
            if let [only] = series { admitted().next().map(|_| only) } else { admitted().min_by_key(rank) };
        let merges = winner.aggregated
            || winner.merges(admitted().any(|member| inputs.output(member.input).key.relabelled));
        let operation = first.and_then(|first| inputs.operation(first.input));
        let mut accumulator = operation.map(Accumulator::new);
        let mut members = 0;
        let mut has_folded = false;
        let first_return = self.buffers.returns.len();
        for contribution in series {
            let is_first = first.is_some_and(|first| std::ptr::eq(first, contribution));
            let joins = merges
                && contribution.is_admitted_by(winner)
                && inputs.operation(contribution.input) == operation;
            if !is_first && !joins {
                let winner = first.map_or(winner.writer, |first| first.writer);
                self.tally.count_conflict(
                    winner,
                    contribution.writer,
                    self.name,
                    contribution.samples().len(),
                );
                continue;
            }
            members += contribution.samples().len();
            has_folded |= contribution.membership == Membership::Folded;
            let Some(accumulator) = &mut accumulator else { continue };
            let operands = || inputs.operands(contribution.input, contribution.samples());
            if contribution.membership == Membership::NewlyNamed {
                operands()
                    .for_each(|operand| accumulator.add(Operand { increase: Increase::ZERO, ..operand }));
            } else if operation == Some(Operation::Increase)
                && let Some(gaps) = inputs.gaps(contribution.input, contribution.samples())
            {
                for (mut operand, gap) in operands().zip(gaps) {
                    if let (Some(gap), Some(amount), false) =
                        (*gap, operand.increase.amount(), operand.is_skipped)
                    {
                        self.buffers.returns.push((gap, amount));
                        operand.increase = Increase::ZERO;
                    }
                    accumulator.add(operand);
                }
            } else if !inputs
                .plain_values(contribution.input, contribution.samples())
                .is_some_and(|values| accumulator.add_to_sum(values))
            {
                operands().for_each(|operand| accumulator.add(operand));
            }
        }
        let returns = first_return..self.buffers.returns.len();
        Some(Group { first: *first?, members, accumulator, has_folded, returns, unseen: 0.0, missed: 0..0 })
    }

    /// Whether series that are served as they are must be merged: several have met, or counters did so lately.
    fn collides(&mut self, groups: &[Group], members: usize) -> bool {
        let labels = groups[0].first.labels;
        if !groups.iter().any(Group::is_counter) {
            return members > 1;
        }
        let unit = self.table.histogram(labels).unwrap_or(self.table.series_key(labels)).rolled_up_if(true);
        let collides = members > 1 || self.totals.collisions.contains_key(&unit);
        self.totals.collisions.extend(collides.then_some((unit, self.now.round)));
        collides
    }

    /// A total must not come back after its series has shown other numbers.
    fn forget_total(&mut self, labels: OutputLabels) {
        if !self.totals.series.is_empty() {
            self.totals.forget(self.table.series_key(labels));
        }
    }

    /// `members` is the most that any group has. A bucket with fewer is not served: it would not be cumulative.
    #[inline]
    fn serve_merged(&mut self, groups: &mut [Group], members: usize, rolls_up: bool) {
        for groups in groups.chunk_by_mut(|a, b| a.is_counter() == b.is_counter()) {
            if groups[0].is_counter() {
                self.update_totals(groups, members, rolls_up);
            }
            for (position, group) in groups.iter().enumerate() {
                let Some(accumulator) = &group.accumulator else { continue };
                let (labels, value) = if group.is_counter() {
                    self.buffers.served[position]
                } else {
                    let labels = group.first.labels.rolled_up_if(rolls_up);
                    self.forget_total(labels);
                    (labels, accumulator.result())
                };
                if group.members == members {
                    let kind = if rolls_up {
                        MetricType::Counter
                    } else {
                        self.inputs.output(group.first.input).role.kind
                    };
                    self.output.push_merged(labels, group.first.writer, kind, value, group.is_counter());
                    self.tally.count_out(group.first.writer);
                }
            }
        }
    }

    /// Leaves what each of these counters shows in [`Buffers::served`].
    #[inline]
    fn update_totals(&mut self, groups: &mut [Group], members: usize, rolls_up: bool) {
        let table = self.table;
        let labels = |group: &Group| group.first.labels.rolled_up_if(rolls_up);
        let Buffers { returns, missed, served } = &mut *self.buffers;
        if let (false, Some(highest)) = (returns.is_empty(), groups.last()) {
            let last_served = self.totals.last_served(table.series_key(labels(highest)));
            missed.clear();
            for group in groups.iter_mut() {
                let first_missed = missed.len();
                for &(gap, amount) in &returns[group.returns.clone()] {
                    // If the series had the same gap, Prometheus spreads the step over it, as with a raw series.
                    if last_served > Some(gap.after) && amount > 0.0 {
                        missed.push(Missed { amount, gap_seconds: gap.seconds });
                    } else {
                        group.unseen += amount;
                    }
                }
                group.missed = first_missed..missed.len();
            }
        }
        // Prometheus sees no increase in a series' first sample, and the members' own series have just ended.
        let holds_back = groups.last().is_some_and(|highest| {
            highest.first.is_over_budget
                && self.totals.last_served(table.series_key(labels(highest))) < Some(self.gapless_since)
        });
        let others = self.others;
        let updates = groups.iter().map(|group| {
            let key = table.series_key(labels(group));
            let increase = group.accumulator.map_or(0.0, |accumulator| accumulator.result());
            Update {
                key,
                labels: labels(group),
                growth: Growth {
                    on_time: increase + group.unseen,
                    missed: &missed[group.missed.clone()],
                    members: group.members as u32,
                },
                is_served: group.members == members,
                has_folded: group.has_folded,
                held_back: if holds_back { increase } else { 0.0 },
                other: if group.missed.is_empty() { None } else { others.get(&key).copied() },
            }
        });
        self.totals.update(updates, self.now, served);
    }
}

impl Group {
    #[inline]
    fn is_counter(&self) -> bool {
        self.accumulator.is_some_and(|accumulator| accumulator.operation == Operation::Increase)
    }
}
