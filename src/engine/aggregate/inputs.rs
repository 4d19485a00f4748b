//! A round's staged metrics, each with what merging it needs: its output metrics, increases and weights.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use typed_index_collections::TiVec;

use super::accumulator::{Operand, Operation};
use super::members::{Increases, Observer};
use crate::engine::counters::{CounterState, Increase};
use crate::engine::ingest::{ReadContext, RouteCache, StagedMetric, StagedSamples, StagedScrape};
use crate::engine::options::Counters;
use crate::engine::retention::{Gap, Moment};
use crate::engine::routing::{OutputKeyId, OutputMetric, OutputMetrics};
use crate::exposition::reader::MetricName;
use crate::model::{Role, id_type};
use crate::rules::Merge;

id_type!(
    /// One staged name of one target.
    pub ScrapedId
);
id_type!(
    /// A [`Scraped`] as one of its output metrics takes it.
    pub InputId
);

pub struct Scraped<'a> {
    pub described: &'a MetricName,
    pub samples: &'a StagedSamples,
    pub routes: &'a RouteCache,
    outputs: Cow<'a, Arc<OutputMetrics>>,
    /// As all targets agree on it.
    pub role: Role,
    /// A position in the round's scrapes.
    pub source: usize,
    /// It has an input for each output metric, in their order.
    first_input: InputId,
}

impl Scraped<'_> {
    #[inline]
    pub fn input(&self, key: OutputKeyId) -> InputId {
        (self.first_input.index() + key.index()).into()
    }

    #[inline]
    pub fn output(&self, key: OutputKeyId) -> &OutputMetric {
        &self.outputs[key]
    }

    pub fn inputs(&self) -> impl Iterator<Item = InputId> {
        self.outputs.keys().map(|key| self.input(key))
    }
}

struct Input<'a> {
    scraped: ScrapedId,
    key: OutputKeyId,
    operation: Option<Operation>,
    /// One for each sample, if the merge is a weighted mean.
    weights: Option<Box<Cow<'a, [f64]>>>,
    /// The samples' values, if the merge is a sum that ignores none.
    summed_values: Option<&'a [f64]>,
}

pub struct Inputs<'a> {
    pub scrapes: &'a [&'a StagedScrape],
    pub scraped: TiVec<ScrapedId, Scraped<'a>>,
    list: TiVec<InputId, Input<'a>>,
    pub increases: Increases,
}

impl<'a> Inputs<'a> {
    /// Lists the scrapes' metrics. Their counters have no increases until [`take_increases`](Self::take_increases).
    pub fn new(
        scrapes: &'a [&'a StagedScrape],
        context: &ReadContext,
        counters: &mut CounterState,
        now: Moment,
    ) -> Self {
        let names = |&scrape: &&'a StagedScrape| {
            scrape.names().map(|metric| (&**scrape.address(), &**metric.name(), metric.role()))
        };
        counters.types.observe(|| scrapes.iter().flat_map(names), now);

        let name_count = scrapes.iter().map(|scrape| scrape.names().len()).sum();
        let mut inputs = Inputs {
            scrapes,
            scraped: TiVec::with_capacity(name_count),
            list: TiVec::with_capacity(name_count),
            increases: Increases::default(),
        };
        for (position, scrape) in scrapes.iter().enumerate() {
            scrape.metrics().for_each(|metric| inputs.add(position, metric, context, counters));
        }
        inputs
    }

    /// Moves the baselines of the counters on.
    pub fn take_increases(&mut self, observer: Observer, counters: &mut CounterState) {
        self.increases = observer.take_increases(self, counters);
    }

    fn add(
        &mut self,
        position: usize,
        metric: StagedMetric<'a>,
        context: &ReadContext,
        counters: &CounterState,
    ) {
        let (router, described, (routes, outputs)) = (&*context.router, metric.described(), metric.routes());
        // A weight that the rules drop has no output, but the read has not counted it.
        if outputs.is_empty() && !metric.is_weight() {
            return;
        }
        // A budget may fold a counter in any round, and needs its last value then.
        let may_merge_any = router.relabels || context.budget().is_some();
        let merges = router.aggregates || may_merge_any;
        let overriding = counters.types.overriding_role(described.name(), described.role());
        let outputs = match overriding {
            Some(role) if merges => Cow::Owned(router.output_metrics_as(described, role, &routes.keys)),
            _ => Cow::Borrowed(outputs),
        };
        let first_input = self.list.next_key();
        for (key, output) in outputs.iter_enumerated() {
            let may_merge = output.key.aggregate.is_some() || output.key.ranks || may_merge_any;
            let takes_increases = may_merge && context.options.counters == Counters::Increases;
            let weights = match &output.merge {
                Some(Merge::Mean { weight: Some(name) }) if may_merge => {
                    weights(self.scrapes[position], metric.staged(), name).map(Box::new)
                }
                _ => None,
            };
            let operation = output.merge.as_ref().map(|merge| Operation::of(merge, takes_increases));
            let is_plain_sum = operation == Some(Operation::Sum) && output.ignore.is_empty();
            let summed_values = is_plain_sum.then(|| metric.staged().values());
            self.list.push(Input {
                scraped: self.scraped.next_key(),
                key,
                operation,
                weights,
                summed_values,
            });
        }
        self.scraped.push(Scraped {
            described,
            samples: metric.staged(),
            routes,
            outputs,
            role: overriding.unwrap_or(described.role()),
            source: position,
            first_input,
        });
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    pub fn target_count(&self) -> usize {
        self.scrapes.len()
    }

    #[inline]
    pub fn scraped_of(&self, id: InputId) -> &Scraped<'a> {
        &self.scraped[self.list[id].scraped]
    }

    #[inline]
    pub fn output(&self, id: InputId) -> &OutputMetric {
        &self.scraped_of(id).outputs[self.list[id].key]
    }

    /// `None` if the series cannot be merged.
    #[inline]
    pub fn operation(&self, id: InputId) -> Option<Operation> {
        self.list[id].operation
    }

    /// For each of these samples, the gap that it is back from. `None` if no sample of its name is back from one.
    #[inline]
    pub fn gaps(&self, id: InputId, samples: Range<usize>) -> Option<&[Option<Gap>]> {
        self.increases.gaps(self.list[id].scraped).map(|gaps| &gaps[samples])
    }

    /// The values at these positions, if they are summed and `ignore` names none.
    #[inline(always)]
    pub fn plain_values(&self, id: InputId, samples: Range<usize>) -> Option<&[f64]> {
        self.list[id].summed_values.map(|values| &values[samples])
    }

    /// What the samples at these positions bring to a merge.
    #[inline(always)]
    pub fn operands(&self, id: InputId, samples: Range<usize>) -> impl Iterator<Item = Operand> {
        let increases = self.increases.of(self.list[id].scraped);
        let output = self.output(id);
        let weights = self.list[id].weights.as_deref();
        let values = &self.scraped_of(id).samples.values()[samples.clone()];
        values.iter().zip(samples).map(move |(&value, at)| Operand {
            value,
            increase: increases.get(at).copied().unwrap_or(Increase::ZERO),
            weight: weights.map(|weights| weights[at]).filter(|weight| weight.is_finite()).unwrap_or(0.0),
            is_skipped: output.skips(value),
        })
    }
}

/// For each of `samples`, the value of the metric `name` with the same labels, or 0.
fn weights<'a>(scrape: &'a StagedScrape, samples: &StagedSamples, name: &str) -> Option<Cow<'a, [f64]>> {
    let weights = scrape.samples_of(name)?;
    let interner = scrape.interner();
    if weights.has_the_ids_of(samples) {
        return Some(weights.values().into());
    }
    let by_label_set: HashMap<_, f64> =
        weights.ids().map(|id| interner.label_set(id)).zip(weights.values().iter().copied()).collect();
    Some(samples.ids().map(|id| by_label_set.get(&interner.label_set(id)).copied().unwrap_or(0.0)).collect())
}
