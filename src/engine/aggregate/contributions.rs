//! Follows each staged sample's route, and files the sample under the output names that it reaches.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use typed_index_collections::TiSlice;

use super::accumulator::Operation;
use super::inputs::{InputId, Inputs, Scraped, ScrapedId};
use super::schedule::Schedule;
use super::top::Selections;
use crate::engine::budget::{Destination, Folds};
use crate::engine::counters::MetricTotals;
use crate::engine::output_labels::{LabelTable, OutputLabels};
use crate::engine::report::Tally;
use crate::engine::routing::{Effect, Slot, unfolded};
use crate::engine::snapshot::RawLine;
use crate::model::MetricType;
use crate::rules::{Claim, Plan, Writer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Membership {
    /// One sample that is served as it is, unless it collides.
    AsIs {
        line: RawLine,
        kind: MetricType,
    },
    Member,
    /// `top` or the budget has sent the samples to `__other__`, whose total takes their increases even if it is new.
    Folded,
    /// The samples have only just been named. Their own total takes no increase yet.
    NewlyNamed,
}

/// Neighbouring samples of one input that go to one series.
#[derive(Clone, Copy)]
pub struct Contribution {
    pub labels: OutputLabels,
    pub input: InputId,
    pub writer: Writer,
    pub membership: Membership,
    /// The budget has folded it.
    pub is_over_budget: bool,
    start: u32,
    end: u32,
}

impl Contribution {
    #[inline]
    pub fn samples(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn claim(&self) -> Claim {
        Claim { writer: self.writer, aggregated: !matches!(self.membership, Membership::AsIs { .. }) }
    }

    /// What the budget folds goes into one series, whichever rules wrote it.
    #[inline]
    pub fn is_admitted_by(&self, winner: Claim) -> bool {
        winner.admits(self.claim()) || (self.is_over_budget && winner.aggregated)
    }

    /// Whether `next` has the next samples, and is the same in all else.
    #[inline(always)]
    pub fn is_followed_by(&self, next: &Contribution) -> bool {
        (self.labels, self.end, self.input) == (next.labels, next.start, next.input)
            && (self.writer, self.membership) == (next.writer, next.membership)
            && self.is_over_budget == next.is_over_budget
    }

    #[inline(always)]
    pub fn extend_over(&mut self, next: &Contribution) {
        self.end = next.end;
    }
}

pub struct Collector<'a> {
    pub plan: &'a Plan,
    pub inputs: &'a Inputs<'a>,
    pub table: &'a mut LabelTable,
    pub totals: &'a HashMap<Arc<str>, MetricTotals>,
    pub selections: &'a mut Selections,
    /// See [`Grouper::others`](super::groups::Grouper::others).
    pub others: &'a mut HashMap<OutputLabels, OutputLabels>,
    pub folds: &'a mut Folds,
    pub tally: &'a mut Tally,
}

/// Samples of one metric to which the same rules apply.
struct Stretch<'a> {
    scraped: &'a Scraped<'a>,
    samples: Range<usize>,
    labels: &'a TiSlice<Slot, OutputLabels>,
    /// Its line, if it is one sample that may be served as it is.
    raw_value: &'a [u8],
}

impl Collector<'_> {
    pub fn collect(mut self, metric: ScrapedId, schedule: &mut Schedule) {
        let plan = self.plan;
        let scraped = &self.inputs.scraped[metric];
        let mut raw_values = scraped.samples.raw_values().split_inclusive(|&byte| byte == b'\n');
        scraped.samples.for_each_route(scraped.routes, |samples, route| {
            let steps = scraped.routes.steps(route);
            let labels = scraped.routes.labels(route);
            // The read has counted these, and staged them only to show them.
            if !steps.is_used {
                return;
            }
            let together = if steps.may_serve || steps.tests_values() { 1 } else { samples.len() };
            let mut start = samples.start;
            while start < samples.end {
                let raw_value = if steps.may_serve { raw_values.next().unwrap_or_default() } else { &[] };
                let stretch = Stretch { scraped, samples: start..start + together, labels, raw_value };
                steps.apply(plan, scraped.samples.values()[start], |applied| {
                    self.tally.count_in(
                        applied.writer,
                        applied.decides,
                        scraped.described.name(),
                        together as u64,
                    );
                    self.apply(&stretch, applied.writer, applied.effect, schedule);
                });
                start += together;
            }
        });
    }

    #[inline(always)]
    fn apply(&mut self, stretch: &Stretch, writer: Writer, effect: Effect, schedule: &mut Schedule) {
        let (Effect::Serve(output)
        | Effect::Accumulate(output)
        | Effect::AccumulateTop { other: output, .. }) = effect
        else {
            return;
        };
        let input = stretch.scraped.input(output.key);
        let start = stretch.samples.start as u32;
        let end = stretch.samples.end as u32;
        let labels = stretch.labels[output.labels];
        let membership = Membership::Member;
        let contribution =
            Contribution { labels, input, writer, membership, is_over_budget: false, start, end };
        let metric = stretch.scraped.output(output.key);
        if let Effect::Serve(_) = effect {
            if self.fold(contribution, schedule).is_some() {
                schedule.add_as_is(contribution, stretch.raw_value, metric.role.kind);
            }
            return;
        }
        if self.inputs.operation(input).is_none() {
            return self.tally.count_unmergeable(writer, stretch.samples.len());
        }
        let rolls_up = metric.rolls_up;
        let member = Contribution { labels: labels.rolled_up_if(rolls_up), ..contribution };
        let Effect::AccumulateTop { top, candidate, folded, is_always_named, .. } = effect else {
            return self.add(member, schedule);
        };
        let other = Contribution { membership: Membership::Folded, ..member };
        if is_always_named {
            let own = Contribution { labels: stretch.labels[candidate].rolled_up_if(rolls_up), ..member };
            return self.add_named(own, other, false, schedule);
        }
        let candidate = stretch.labels[candidate];
        let folded = stretch.labels[folded];
        let (own, is_new) = if let Some(named) = self.selections.named_mut(top, candidate) {
            (named.own_labels(self.table, labels, candidate, folded), named.is_new)
        } else if self.selections.is_leaving(top, candidate)
            && self.inputs.operation(input) == Some(Operation::Increase)
        {
            // As with a new name, the counter is served, and this round's increase goes to `__other__`.
            (unfolded(self.table, labels, candidate, folded), true)
        } else {
            return self.add(other, schedule);
        };
        self.add_named(
            Contribution { labels: own.rolled_up_if(rolls_up), ..member },
            other,
            is_new,
            schedule,
        );
    }

    #[inline(always)]
    fn add(&mut self, contribution: Contribution, schedule: &mut Schedule) {
        if let Some(named) = self.fold(contribution, schedule) {
            schedule.add(named);
        }
    }

    /// Files what the budget takes of a contribution, and gives what is left for the series' own name.
    #[inline(always)]
    fn fold(&mut self, own: Contribution, schedule: &mut Schedule) -> Option<Contribution> {
        if self.folds.list.is_empty() || schedule.folds_of(own.input).is_empty() {
            return Some(own);
        }
        let (destination, former) =
            self.folds.send(schedule.folds_of(own.input), own.labels, own.samples().len(), self.table);
        let operation = self.inputs.operation(own.input);
        let folded = |own: Contribution, labels: OutputLabels| Contribution {
            labels: labels.rolled_up_if(self.inputs.output(own.input).rolls_up),
            membership: if own.membership == Membership::NewlyNamed {
                own.membership
            } else {
                Membership::Folded
            },
            is_over_budget: true,
            ..own
        };
        let mut own = own;
        // As when `top` names a value, this round's increase still goes to `__other__`.
        if let Some(former) = former
            && operation == Some(Operation::Increase)
        {
            schedule.add(folded(own, former));
            own.membership = Membership::NewlyNamed;
        }
        match destination {
            Destination::Named => return Some(own),
            Destination::Folded(labels) if operation.is_some() => schedule.add(folded(own, labels)),
            Destination::Folded(_) | Destination::Dropped => {}
        }
        None
    }

    /// A counter that Prometheus has not seen in the last scrape would lose its first increase. That goes to
    /// `__other__`, so that every increase is counted exactly once.
    fn add_named(&mut self, own: Contribution, other: Contribution, is_new: bool, schedule: &mut Schedule) {
        if self.inputs.operation(own.input) != Some(Operation::Increase) {
            return self.add(own, schedule);
        }
        let served = match self.folds.send(schedule.folds_of(own.input), own.labels, 0, self.table).0 {
            Destination::Folded(labels) => labels,
            Destination::Named | Destination::Dropped => own.labels,
        };
        let key = self.table.series_key(served);
        let total =
            self.totals.get(&self.inputs.output(own.input).name).and_then(|totals| totals.series.get(&key));
        let gaps = self.inputs.gaps(own.input, own.samples());
        if gaps.is_some() {
            self.others.insert(key, self.table.series_key(other.labels));
        }
        if !is_new && total.is_some() {
            return self.add(own, schedule);
        }
        let last_served = total.and_then(|total| total.last_served);
        for (position, operand) in self.inputs.operands(own.input, own.samples()).enumerate() {
            let start = own.start + position as u32;
            let sample = |contribution| Contribution { start, end: start + 1, ..contribution };
            // A value that had its name when its member went absent gets what that member has counted since.
            let gap = gaps.and_then(|gaps| gaps[position]);
            if operand.increase.amount().is_some() && gap.is_some_and(|gap| last_served >= Some(gap.after)) {
                self.add(sample(own), schedule);
                continue;
            }
            self.add(Contribution { membership: Membership::NewlyNamed, ..sample(own) }, schedule);
            if operand.is_skipped || operand.increase.amount().is_some() {
                self.add(sample(other), schedule);
            }
        }
    }
}
