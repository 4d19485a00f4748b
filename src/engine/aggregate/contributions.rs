//! Follows each staged sample's route, and files the sample under the output names that it reaches.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use typed_index_collections::{TiSlice, TiVec};

use super::accumulator::Operation;
use super::families::FinishedName;
use super::inputs::{InputId, Inputs, Scraped, ScrapedId};
use super::top::Selections;
use crate::engine::counters::MetricTotals;
use crate::engine::output_labels::{LabelTable, OutputLabels};
use crate::engine::report::Tally;
use crate::engine::routing::{Effect, Slot, unfolded};
use crate::engine::snapshot::RawLine;
use crate::model::{MetricType, id_type};
use crate::rules::{Claim, Plan, Writer};

/// Targets are taken name by name, so that each output name is soon complete and its contributions can go. With
/// fewer series than this for each name, it is faster to take one target after another.
const FEW_SERIES: usize = 16;

id_type!(OutputId);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Membership {
    /// One sample that is served as it is, unless it collides.
    AsIs {
        line: RawLine,
        kind: MetricType,
    },
    Member,
    /// `top` has sent the samples to `__other__`, whose total takes their increases even if it is new.
    Folded,
    /// `top` has only just named the samples. Their own total takes no increase yet.
    NewlyNamed,
}

/// Neighbouring samples of one input that go to one series.
#[derive(Clone, Copy)]
pub struct Contribution {
    pub labels: OutputLabels,
    pub input: InputId,
    pub writer: Writer,
    pub membership: Membership,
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
}

struct PendingOutput<'a> {
    name: &'a Arc<str>,
    /// `Some` while there are contributions.
    finished: Option<FinishedName>,
    contributions: Vec<Contribution>,
    /// The last metric in the schedule that reaches it.
    last_metric: ScrapedId,
}

/// The order in which metrics are taken, and the output names that wait for more of them.
pub struct Schedule<'a> {
    inputs: &'a Inputs<'a>,
    order: Vec<ScrapedId>,
    outputs: TiVec<OutputId, PendingOutput<'a>>,
    output_of: TiVec<InputId, OutputId>,
    /// Empty lists of finished outputs, to be used again.
    spare: Vec<Vec<Contribution>>,
}

impl<'a> Schedule<'a> {
    pub fn new(inputs: &'a Inputs<'a>) -> Schedule<'a> {
        let mut order: Vec<ScrapedId> = inputs.scraped.keys().collect();
        let series: usize = inputs.scraped.iter().map(|scraped| scraped.samples.values().len()).sum();
        if inputs.target_count() > 1 && series >= FEW_SERIES * order.len() {
            let mut first_with_name: HashMap<&str, ScrapedId> = HashMap::default();
            order.sort_by_cached_key(|&id| {
                *first_with_name.entry(inputs.scraped[id].described.name()).or_insert(id)
            });
        }
        let mut outputs = TiVec::new();
        let mut by_name = HashMap::default();
        let mut output_of: TiVec<InputId, OutputId> = vec![0.into(); inputs.count()].into();
        for &metric in &order {
            for input in inputs.scraped[metric].inputs() {
                let name = &inputs.output(input).name;
                let new = || {
                    outputs.push_and_get_key(PendingOutput {
                        name,
                        finished: None,
                        contributions: Vec::new(),
                        last_metric: metric,
                    })
                };
                output_of[input] = *by_name.entry(name).or_insert_with(new);
                outputs[output_of[input]].last_metric = metric;
            }
        }
        Schedule { inputs, order, outputs, output_of, spare: Vec::new() }
    }

    pub fn metrics(&mut self) -> Vec<ScrapedId> {
        std::mem::take(&mut self.order)
    }

    /// The output name that an input reaches, ready for the input's next contribution.
    #[inline(always)]
    fn output(&mut self, input: InputId) -> (&mut FinishedName, &mut Vec<Contribution>) {
        let PendingOutput { name, finished, contributions, .. } = &mut self.outputs[self.output_of[input]];
        let scraped = || self.inputs.scraped_of(input).described;
        let finished = finished.get_or_insert_with(|| {
            *contributions = self.spare.pop().unwrap_or_default();
            FinishedName::new(name, scraped().name())
        });
        if contributions.last().is_none_or(|last| last.input != input) {
            finished.describe(scraped().help(), self.inputs.output(input));
        }
        (finished, contributions)
    }

    #[inline(always)]
    fn add(&mut self, new: Contribution) {
        let (_, list) = self.output(new.input);
        match list.last_mut() {
            Some(last)
                if (last.labels, last.end, last.input) == (new.labels, new.start, new.input)
                    && (last.writer, last.membership) == (new.writer, new.membership) =>
            {
                last.end = new.end;
            }
            _ => list.push(new),
        }
    }

    #[inline(always)]
    fn add_as_is(&mut self, sample: Contribution, raw_value: &[u8], kind: MetricType) {
        let (output, list) = self.output(sample.input);
        let line = output.add_raw_value(raw_value);
        list.push(Contribution { membership: Membership::AsIs { line, kind }, ..sample });
    }

    /// Calls `finish` for each output name that has all of its contributions once `metric` is collected.
    pub fn finish_after(&mut self, metric: ScrapedId, mut finish: impl FnMut(FinishedName, &[Contribution])) {
        for input in self.inputs.scraped[metric].inputs() {
            let output = &mut self.outputs[self.output_of[input]];
            if output.last_metric == metric
                && let Some(finished) = output.finished.take()
            {
                finish(finished, &output.contributions);
                output.contributions.clear();
                self.spare.push(std::mem::take(&mut output.contributions));
            }
        }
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
        let contribution = Contribution { labels, input, writer, membership: Membership::Member, start, end };
        let metric = stretch.scraped.output(output.key);
        if let Effect::Serve(_) = effect {
            return schedule.add_as_is(contribution, stretch.raw_value, metric.role.kind);
        }
        if self.inputs.operation(input).is_none() {
            return self.tally.count_unmergeable(writer, stretch.samples.len());
        }
        let rolls_up = metric.rolls_up;
        let member = Contribution { labels: labels.rolled_up_if(rolls_up), ..contribution };
        let Effect::AccumulateTop { top, candidate, folded, is_always_named, .. } = effect else {
            return schedule.add(member);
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
            return schedule.add(other);
        };
        self.add_named(
            Contribution { labels: own.rolled_up_if(rolls_up), ..member },
            other,
            is_new,
            schedule,
        );
    }

    /// A counter that Prometheus has not seen in the last scrape would lose its first increase. That goes to
    /// `__other__`, so that every increase is counted exactly once.
    fn add_named(&mut self, own: Contribution, other: Contribution, is_new: bool, schedule: &mut Schedule) {
        if self.inputs.operation(own.input) != Some(Operation::Increase) {
            return schedule.add(own);
        }
        let key = self.table.series_key(own.labels);
        let total =
            self.totals.get(&self.inputs.output(own.input).name).and_then(|totals| totals.series.get(&key));
        let gaps = self.inputs.gaps(own.input, own.samples());
        if gaps.is_some() {
            self.others.insert(key, self.table.series_key(other.labels));
        }
        if !is_new && total.is_some() {
            return schedule.add(own);
        }
        let last_served = total.and_then(|total| total.last_served);
        for (position, operand) in self.inputs.operands(own.input, own.samples()).enumerate() {
            let start = own.start + position as u32;
            let sample = |contribution| Contribution { start, end: start + 1, ..contribution };
            // A value that had its name when its member went absent gets what that member has counted since.
            let gap = gaps.and_then(|gaps| gaps[position]);
            if operand.increase.amount().is_some() && gap.is_some_and(|gap| last_served >= Some(gap.after)) {
                schedule.add(sample(own));
                continue;
            }
            schedule.add(Contribution { membership: Membership::NewlyNamed, ..sample(own) });
            if operand.is_skipped || operand.increase.amount().is_some() {
                schedule.add(sample(other));
            }
        }
    }
}
