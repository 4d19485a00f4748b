//! Proposes, for each metric of a sample, the least that its queries need.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::{Action, Step};
use crate::author::queries::promql::{self, Combine, Read, Test, View};
use crate::author::queries::{Metric, Query, Sample};
use crate::model::{Labels, MetricType};
use crate::rules::Merge;

/// The metrics for which the check has refused a step.
#[derive(Default)]
pub(super) struct Spared {
    pub merging: BTreeSet<String>,
    pub dropping: BTreeSet<String>,
}

pub(super) struct Proposer<'a> {
    sample: &'a Sample,
    reads: Vec<Read>,
    /// The words of queries that cannot be read. A metric that may be named there is left alone.
    unread_words: BTreeSet<&'a str>,
}

impl<'a> Proposer<'a> {
    pub fn new(sample: &'a Sample, queries: &'a [Query]) -> Self {
        let mut proposer = Proposer { sample, reads: Vec::new(), unread_words: BTreeSet::new() };
        for query in queries {
            match promql::reads(query) {
                Ok(reads) => proposer.reads.extend(reads),
                Err(_) => {
                    let separates = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':';
                    proposer.unread_words.extend(query.text.iter().flat_map(|text| text.split(separates)));
                }
            }
        }
        proposer.reads.retain(|read| !read.lists_targets(|label| sample.has_label(label)));
        proposer
    }

    /// In the order in which they must apply: the drops come last.
    pub fn steps(&self, spared: &Spared) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut drops: BTreeMap<String, Step> = BTreeMap::new();
        for (name, metric) in self.sample.metrics().filter(|(name, _)| !self.unread_words.contains(name)) {
            let reads: Vec<_> = self.reads_of(name).collect();
            let may_drop = !spared.dropping.contains(name);
            let filters = self.filters(metric, &reads).filter(|_| may_drop && !spared.merging.contains(name));
            let is_read = |labels: &Labels<'_>| match &filters {
                Some(filters) => filters.iter().any(|tests| accepts(tests, labels)),
                None => !reads.is_empty(),
            };
            let read: Vec<_> =
                self.sample.series(metric).map(|(labels, _)| labels).filter(|it| is_read(it)).collect();
            let unread = metric.series_count() - read.len();
            let filters = filters.as_ref().filter(|_| unread > 0);

            let aggregate = self.aggregate(metric, &reads, &read).filter(|_| !spared.merging.contains(name));
            let kept = filters.map(|_| (Action::Keep, read.len()));
            if let Some((action, series_out)) = aggregate.or(kept).filter(|_| !read.is_empty()) {
                let selectors = match filters {
                    Some(filters) => filters.iter().map(|tests| selector(name, metric, tests)).collect(),
                    None => BTreeSet::from([selector(name, metric, &[])]),
                };
                let (selectors, names) = (Vec::from_iter(selectors), vec![name.to_owned()]);
                steps.push(Step { selectors, action, names, series_in: read.len(), series_out });
            }
            if unread > 0 && may_drop {
                let selector = self.unread_glob(name, spared).unwrap_or_else(|| selector(name, metric, &[]));
                let step = drops.entry(selector.clone()).or_insert_with(|| Step {
                    selectors: vec![selector],
                    action: Action::Drop,
                    names: Vec::new(),
                    series_in: 0,
                    series_out: 0,
                });
                step.names.push(name.to_owned());
                step.series_in += unread;
            }
        }
        steps.extend(drops.into_values());
        steps
    }

    fn reads_of(&self, name: &str) -> impl Iterator<Item = &Read> {
        self.reads.iter().filter(move |read| read.selection.matches_name(name))
    }

    /// Each read's fixed matchers on the metric's own labels, if every read has some and they find series.
    fn filters<'r>(&self, metric: &Metric, reads: &[&'r Read]) -> Option<Vec<Vec<&'r Test>>> {
        let own = |test: &&Test| {
            let of_target = matches!(test.label.as_str(), "job" | "instance" | "le");
            metric.labels.contains(&test.label) && !of_target && test.accepts("").is_some()
        };
        let filter = |read: &&'r Read| {
            let tests: Vec<_> = read.selection.tests.iter().filter(own).collect();
            // With `exported_x` about, the query's `x` is the target's and not the metric's.
            let renamed = tests.iter().any(|test| read.names(&format!("exported_{}", test.label)));
            let finds = self.sample.series(metric).any(|(labels, _)| accepts(&tests, labels));
            (!tests.is_empty() && !renamed && finds).then_some(tests)
        };
        reads.iter().map(filter).collect::<Option<Vec<_>>>().filter(|filters| !filters.is_empty())
    }

    /// The aggregate that no read can notice, and its number of series, if it saves any.
    fn aggregate(&self, metric: &Metric, reads: &[&Read], series: &[&Labels<'_>]) -> Option<(Action, usize)> {
        let mut merges = reads.iter().filter(|read| read.need.combine != Combine::Exists).map(merge_for);
        let merge = merges.next().unwrap_or(Some(None))?;
        if merges.any(|other| other.as_ref() != Some(&merge)) {
            return None;
        }
        // The parts of a histogram keep the same labels, so that it stays one histogram.
        let parts = self.sample.metrics().filter(|(_, other)| other.family == metric.family);
        let family_reads: Vec<_> = parts.flat_map(|(name, _)| self.reads_of(name)).collect();
        let unused = |label: &&String| {
            !matches!(label.as_str(), "le" | "quantile")
                && !family_reads.iter().any(|read| read.depends_on(label) || read.names(label))
        };
        let without: Vec<_> = metric.labels.iter().filter(unused).cloned().collect();
        let kept: Vec<_> = metric.labels.iter().filter(|label| !without.contains(label)).collect();
        let groups = series.iter().map(|labels| Vec::from_iter(kept.iter().map(|label| labels.get(label))));
        let groups = groups.collect::<HashSet<_>>().len();
        (groups < series.len()).then_some((Action::Aggregate { without, merge }, groups))
    }

    /// The widest `prefix_*` that covers this and another metric, and none that a query can read.
    fn unread_glob(&self, name: &str, spared: &Spared) -> Option<String> {
        let is_free = |prefix: &str| {
            let within = |name: &str| name.starts_with(prefix);
            let is_read = |read: &Read| match read.selection.listed_names() {
                Some(names) => names.into_iter().any(within),
                None => {
                    within(read.selection.name_prefix()) || prefix.starts_with(read.selection.name_prefix())
                }
            };
            !self.reads.iter().any(is_read)
                && !self.unread_words.iter().any(|word| within(word))
                && !spared.dropping.iter().any(|name| within(name))
                && self.sample.metrics().filter(|(name, _)| within(name)).count() > 1
        };
        let mut prefixes = name.match_indices('_').map(|(at, _)| &name[..=at]);
        prefixes.find(|prefix| is_free(prefix)).map(|prefix| format!("{prefix}*"))
    }
}

/// The merge that the read cannot notice. `Some(None)` leaves it to the metric's meaning, so that a
/// counter or an age is never summed as if it were an amount.
fn merge_for(read: &&Read) -> Option<Option<Merge>> {
    match (&read.need.combine, read.need.view) {
        (Combine::Sum, View::Value) => Some(None),
        (Combine::Sum, View::Increase) => Some(Some(Merge::Counter)),
        (Combine::Min, View::Value) => Some(Some(Merge::Min)),
        (Combine::Max, View::Value) => Some(Some(Merge::Max)),
        _ => None,
    }
}

fn accepts(tests: &[&Test], labels: &Labels<'_>) -> bool {
    tests.iter().all(|test| test.accepts(labels.get(&test.label)) == Some(true))
}

fn selector(name: &str, metric: &Metric, tests: &[&Test]) -> String {
    let mut matchers: Vec<_> = tests.iter().map(|test| test.to_string()).collect();
    // A summary's own name would select its `_sum` and `_count` too.
    let only_quantiles = tests.iter().any(|test| test.label == "quantile" && test.accepts("") == Some(false));
    if metric.kind == MetricType::Summary && metric.family == name && !only_quantiles {
        matchers.push(r#"quantile!="""#.into());
    }
    if matchers.is_empty() { name.to_owned() } else { format!("{name}{{{}}}", matchers.join(", ")) }
}
