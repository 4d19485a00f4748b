//! The order in which a round's metrics are taken, and the output names that wait for more of them.

use std::sync::Arc;

use foldhash::HashMap;
use typed_index_collections::TiVec;

use super::contributions::{Contribution, Membership};
use super::families::FinishedName;
use super::inputs::{InputId, Inputs, ScrapedId};
use crate::engine::budget::{Folds, NameFolds};
use crate::model::{MetricType, id_type};

/// Targets are taken name by name, so that each output name is soon complete and its contributions can go. With
/// fewer series than this for each name, it is faster to take one target after another.
const FEW_SERIES: usize = 16;

id_type!(OutputId);

struct PendingOutput<'a> {
    name: &'a Arc<str>,
    /// `Some` while there are contributions.
    finished: Option<FinishedName>,
    contributions: Vec<Contribution>,
    folds: NameFolds,
    /// If not, it is only reached by metrics that other names need.
    is_wanted: bool,
    /// The last metric in the schedule that reaches it.
    last_metric: ScrapedId,
}

pub struct Schedule<'a> {
    inputs: &'a Inputs<'a>,
    order: Vec<ScrapedId>,
    outputs: TiVec<OutputId, PendingOutput<'a>>,
    output_of: TiVec<InputId, OutputId>,
    /// Empty lists of finished outputs, to be used again.
    spare: Vec<Vec<Contribution>>,
}

impl<'a> Schedule<'a> {
    /// For the output names that `is_wanted` accepts.
    pub fn new(inputs: &'a Inputs<'a>, folds: &Folds, is_wanted: impl Fn(&str) -> bool) -> Schedule<'a> {
        let mut order: Vec<ScrapedId> = inputs.scraped.keys().collect();
        let series: usize = inputs.scraped.iter().map(|scraped| scraped.samples.values().len()).sum();
        if inputs.target_count() > 1 && series >= FEW_SERIES * order.len() {
            let mut first_with_name: HashMap<&str, ScrapedId> = HashMap::default();
            order.sort_by_cached_key(|&id| {
                *first_with_name.entry(inputs.scraped[id].described.name()).or_insert(id)
            });
        }
        // A weight that the rules drop has no output, and is still counted.
        order.retain(|&id| {
            let mut names = inputs.scraped[id].inputs().map(|input| &inputs.output(input).name).peekable();
            names.peek().is_none() || names.any(|name| is_wanted(name))
        });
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
                        folds: folds.of_name(name),
                        is_wanted: is_wanted(name),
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

    #[inline(always)]
    pub fn folds_of(&mut self, input: InputId) -> &mut NameFolds {
        &mut self.outputs[self.output_of[input]].folds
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
    pub fn add(&mut self, new: Contribution) {
        let (_, list) = self.output(new.input);
        match list.last_mut() {
            Some(last) if last.is_followed_by(&new) => last.extend_over(&new),
            _ => list.push(new),
        }
    }

    #[inline(always)]
    pub fn add_as_is(&mut self, mut sample: Contribution, raw_value: &[u8], kind: MetricType) {
        let (output, list) = self.output(sample.input);
        let line = output.add_raw_value(raw_value);
        sample.membership = Membership::AsIs { line, kind };
        list.push(sample);
    }

    /// Calls `finish` for each wanted name that is complete once `metric` is collected. A name has no `FinishedName`
    /// if nothing of it is left to serve.
    pub fn finish_after(
        &mut self,
        metric: ScrapedId,
        mut finish: impl FnMut(Option<FinishedName>, &[Contribution], NameFolds),
    ) {
        for input in self.inputs.scraped[metric].inputs() {
            let output = &mut self.outputs[self.output_of[input]];
            if output.last_metric != metric {
                continue;
            }
            let finished = output.finished.take();
            let has_contributions = finished.is_some();
            if std::mem::take(&mut output.is_wanted) {
                finish(finished, &output.contributions, std::mem::take(&mut output.folds));
            }
            if has_contributions {
                output.contributions.clear();
                self.spare.push(std::mem::take(&mut output.contributions));
            }
        }
    }
}
