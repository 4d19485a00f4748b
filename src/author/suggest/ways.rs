//! The ways to serve what some reads need of a metric, with rules that stand before others and take nothing from
//! what those serve. Knows nothing of those rules, and so not which way will do.

use super::propose::Proposer;
use super::step::{Action, Step};
use crate::model::BOUND_LABELS;
use crate::query_check::needs::Read;
use crate::query_check::{INSTANCE, Metric, Sample};
use crate::rules::TARGET_LABELS;

#[derive(Clone, PartialEq)]
pub struct Way(pub(super) Vec<Step>);

impl Way {
    /// How many series it serves of the sample, at most.
    pub fn series(&self) -> usize {
        self.0.iter().map(|step| step.series_out).sum()
    }
}

/// The cheapest first. A total gets the metric's own name only if `is_dropped` says that the name is free.
pub fn ways_to_serve(
    sample: &Sample,
    name: &str,
    reads: &[&Read],
    is_dropped: bool,
    merges_targets: bool,
) -> Vec<Way> {
    let Some(metric) = sample.metric(name) else { return Vec::new() };
    let least = |reads: &[&Read]| Proposer::of_reads(sample, reads, merges_targets).least(name, metric);
    let mut for_each_read = Vec::new();
    for read in reads {
        let (total, kept) = least(&[read]);
        let step = total.map_or(kept, |total| under_another_name(total, metric));
        if !for_each_read.contains(&step) {
            for_each_read.push(step);
        }
    }
    let (total, kept) = least(reads);
    // Among ways of one cost, those come first that need no query to be rewritten.
    let mut ways = Vec::from_iter(total.filter(|_| is_dropped).map(|total| Way(vec![total])));
    ways.extend([Way(vec![kept]), Way(for_each_read), Way(vec![least(&[]).1])]);
    ways.sort_by_key(Way::series);
    ways.dedup();
    ways
}

/// Names a total by its labels and its merge, such as `namespace_max_*`.
fn under_another_name(mut total: Step, metric: &Metric) -> Step {
    if let Action::Aggregate { without, merge, rename } = &mut total.action {
        let stays = |label: &&str| !BOUND_LABELS.contains(label) && without.iter().all(|gone| gone != label);
        let mut words = Vec::from_iter(metric.labels.iter().map(String::as_str).filter(stays));
        if stays(&TARGET_LABELS) {
            words.push(INSTANCE);
        }
        let level = if words.is_empty() { "global".into() } else { words.join("_") };
        let level = level.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        *rename = Some(format!("{level}_{}_*", merge.as_ref().map_or("sum".into(), ToString::to_string)));
    }
    total
}
