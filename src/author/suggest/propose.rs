//! Proposes, for each metric of a sample, the least that its queries need.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::step::{Action, Step};
use crate::author::queries::{Query, grafana};
use crate::model::{BOUND_LABELS, MetricType};
use crate::promql::regex::Patterns;
use crate::promql::{Matcher, Operator, selector_text};
use crate::query_check::needs::{Combine, Quantity, Read};
use crate::query_check::{INSTANCE, JOB, ListId, Metric, Sample, SampledSeries, listed_values};
use crate::rules::{Merge, TARGET_LABELS};

/// The metrics for which the check has refused a step, each with the index of a query that noticed it.
#[derive(Default)]
pub(super) struct Spared {
    pub merging: BTreeMap<String, usize>,
    pub dropping: BTreeMap<String, usize>,
}

/// A series is read if it passes all matchers of any one filter. With no filters, every series is.
type Filters<'a> = [Vec<&'a Matcher>];

pub(super) struct Proposer<'a> {
    sample: &'a Sample,
    merges_targets: bool,
    /// Each with the index of its query.
    reads: Vec<(usize, Read)>,
    /// The words of queries that cannot be read. A metric that may be named there is left alone.
    unread_words: BTreeMap<&'a str, usize>,
}

/// Counts that are the same for many metrics and in each round, by the series and the question.
#[derive(Default)]
pub(super) struct Counts(HashMap<(Vec<ListId>, String), usize>);

impl<'a> Proposer<'a> {
    pub fn new(sample: &'a Sample, queries: &'a [Query], merges_targets: bool) -> Self {
        let mut proposer =
            Proposer { sample, merges_targets, reads: Vec::new(), unread_words: BTreeMap::new() };
        for (index, query) in queries.iter().enumerate() {
            match grafana::reads(query, sample.label_names()) {
                Ok(reads) => proposer.reads.extend(reads.into_iter().map(|read| (index, read))),
                Err(_) => {
                    let text = query.text.as_ref().unwrap_or_else(|unreadable| &unreadable.content);
                    let separates = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':';
                    proposer.unread_words.extend(text.split(separates).map(|word| (word, index)));
                }
            }
        }
        proposer.reads.retain(|(_, read)| {
            !read.lists_targets(|label| sample.has_label(label)) && !read.asks_for_history()
        });
        let (menus, others): (Vec<_>, _) =
            proposer.reads.drain(..).partition(|(_, read)| read.lists_values());
        proposer.reads = others;
        for (index, menu) in menus {
            let names = proposer.metrics_that_fill(&menu);
            proposer.reads.extend(names.iter().map(|name| (index, menu.of_one_metric(name))));
        }
        proposer
    }

    pub fn of_reads(sample: &'a Sample, reads: &[&Read], merges_targets: bool) -> Self {
        let reads = reads.iter().map(|read| (*read).clone()).enumerate().collect();
        Proposer { sample, merges_targets, reads, unread_words: BTreeMap::new() }
    }

    /// A menu such as `{cluster=~".+"}` needs only enough metrics to give all of its values.
    fn metrics_that_fill(&self, menu: &Read) -> Vec<&'a str> {
        let sample = self.sample;
        let mut metrics: Vec<_> =
            sample.metrics().filter(|(name, _)| menu.selection.matches_name(name)).collect();
        metrics.sort_by_cached_key(|(name, metric)| {
            (self.reads_of(name).next().is_none(), sample.series_count(metric))
        });
        let mut values = HashSet::default();
        let mut seen = HashSet::default();
        metrics.retain(|(_, metric)| {
            let known = values.len();
            if seen.insert(&metric.lists) {
                values.extend(listed_values(sample, metric, menu));
            }
            values.len() > known
        });
        metrics.into_iter().map(|(name, _)| name).collect()
    }

    /// In the order in which they must apply: the drops come last.
    pub fn steps(&self, spared: &Spared, counts: &mut Counts) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut drops: BTreeMap<String, Step> = BTreeMap::new();
        for (name, metric) in self.sample.metrics().filter(|(name, _)| !self.unread_words.contains_key(name))
        {
            let reads: Vec<_> = self.reads_of(name).collect();
            let may_drop = !spared.dropping.contains_key(name);
            let may_merge = !spared.merging.contains_key(name);
            let mut filters = if may_drop && may_merge { filters(metric, &reads) } else { Vec::new() };
            let finds_series = |matchers: &Vec<&Matcher>| {
                self.sample.series(metric).any(|series| self.sample.selects(matchers, series))
            };
            if !filters.iter().all(finds_series) {
                filters.clear();
            }
            let series_in = if reads.is_empty() { 0 } else { self.count(metric, &filters, None, counts) };
            let unread = self.sample.series_count(metric) - series_in;
            if unread == 0 {
                filters.clear();
            }
            let aggregate =
                (series_in > 0 && may_merge).then(|| self.aggregate(metric, &reads, &filters, counts));
            let aggregate = aggregate.flatten().filter(|(_, series_out)| *series_out < series_in);
            let kept = (!filters.is_empty()).then_some((Action::Keep, series_in));
            if let Some((action, series_out)) = aggregate.or(kept) {
                steps.push(step(name, metric, &filters, action, series_in, series_out));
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

    /// The aggregate that serves the metric's reads, if one saves anything, and the `keep` that does.
    pub fn least(&self, name: &str, metric: &Metric) -> (Option<Step>, Step) {
        let reads = Vec::from_iter(self.reads_of(name));
        let filters = filters(metric, &reads);
        let counts = &mut Counts::default();
        let series_in = self.count(metric, &filters, None, counts);
        let step = |(action, series_out)| step(name, metric, &filters, action, series_in, series_out);
        let aggregate = self.aggregate(metric, &reads, &filters, counts);
        (
            aggregate.filter(|(_, series_out)| *series_out < series_in).map(step),
            step((Action::Keep, series_in)),
        )
    }

    fn reads_of(&self, name: &str) -> impl Iterator<Item = &Read> {
        self.reads.iter().map(|(_, read)| read).filter(move |read| read.selection.matches_name(name))
    }

    /// The index of the query that keeps the most of the metric's series from being merged.
    pub fn most_demanding_query(&self, name: &str, metric: &Metric) -> Option<usize> {
        let demand = |(index, read): &&(usize, Read)| {
            let cannot_merge = read.need.combine != Combine::Exists && merge_for(read).is_none();
            let labels = metric.labels.iter().filter(|label| read.depends_on(label) || read.names(label));
            (
                cannot_merge,
                labels.map(|label| self.sample.count_combinations(metric, &[label])).max(),
                Reverse(*index),
            )
        };
        let reads = self.reads.iter().filter(|(_, read)| read.selection.matches_name(name));
        self.unread_words.get(name).copied().or_else(|| reads.max_by_key(demand).map(|(index, _)| *index))
    }

    /// How many series pass the filters, or with `by`, how many groups they form.
    fn count(
        &self,
        metric: &Metric,
        filters: &Filters<'_>,
        by: Option<&Groups<'_>>,
        counts: &mut Counts,
    ) -> usize {
        let sample = self.sample;
        let question = format!(
            "{:?} {by:?}",
            Vec::from_iter(filters.iter().map(|matchers| selector_text("", matchers)))
        );
        let passes = |series: &SampledSeries| {
            filters.is_empty() || filters.iter().any(|matchers| sample.selects(matchers, *series))
        };
        *counts.0.entry((metric.lists.clone(), question)).or_insert_with(|| match by {
            None => sample.series(metric).filter(passes).count(),
            Some(Groups { labels, across_targets: true }) => {
                sample.combinations(sample.series(metric).filter(passes), labels).len()
            }
            Some(Groups { labels, .. }) => {
                let groups = |list: &ListId| {
                    sample.combinations(sample.list(*list).iter().copied().filter(passes), labels)
                };
                metric.lists.iter().map(|list| groups(list).len()).sum()
            }
        })
    }

    /// The aggregate that no read can notice, and its number of series.
    fn aggregate(
        &self,
        metric: &Metric,
        reads: &[&Read],
        filters: &Filters<'_>,
        counts: &mut Counts,
    ) -> Option<(Action, usize)> {
        let mut merges =
            reads.iter().filter(|read| read.need.combine != Combine::Exists).map(|read| merge_for(read));
        let merge = merges.next().unwrap_or(Some(None))?;
        if merges.any(|other| other.as_ref() != Some(&merge)) {
            return None;
        }
        // The parts of a histogram keep the same labels, so that it stays one histogram.
        let parts = self.sample.metrics().filter(|(_, other)| other.family == metric.family);
        let family_reads: Vec<_> = parts.flat_map(|(name, _)| self.reads_of(name)).collect();
        let is_used = |label: &&str| {
            BOUND_LABELS.contains(label)
                || family_reads.iter().any(|read| read.depends_on(label) || read.names(label))
        };
        let (labels, mut without): (Vec<&str>, Vec<&str>) =
            metric.labels.iter().map(String::as_str).partition(is_used);
        let names_a_target =
            |read: &&Read| read.named_labels().any(|label| label != JOB && !metric.labels.contains(label));
        let across_targets =
            self.merges_targets && !is_used(&INSTANCE) && !family_reads.iter().any(names_a_target);
        without.extend(across_targets.then_some(TARGET_LABELS));
        let series = self.count(metric, filters, Some(&Groups { labels, across_targets }), counts);
        let without = without.into_iter().map(Into::into).collect();
        Some((Action::Aggregate { without, merge, rename: None }, series))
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
            !self.reads.iter().any(|(_, read)| is_read(read))
                && !self.unread_words.keys().any(|word| within(word))
                && !spared.dropping.keys().any(|name| within(name))
                && self.sample.metrics().filter(|(name, _)| within(name)).count() > 1
        };
        let is_plain = |prefix: &&str| prefix.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
        let mut prefixes = name.match_indices('_').map(|(at, _)| &name[..=at]).filter(is_plain);
        prefixes.find(|prefix| is_free(prefix)).map(|prefix| format!("{prefix}*"))
    }
}

/// Each read's fixed matchers on the metric's own labels, if every read has some.
fn filters<'r>(metric: &Metric, reads: &[&'r Read]) -> Vec<Vec<&'r Matcher>> {
    let is_own = |matcher: &&Matcher| {
        metric.labels.contains(matcher.label()) && ![JOB, INSTANCE, "le"].contains(&matcher.label())
    };
    let filter = |read: &&'r Read| {
        let matchers: Vec<_> = read.selection.matchers.iter().filter(is_own).collect();
        // With `exported_x` about, the query's `x` is the target's and not the metric's.
        let is_renamed = matchers.iter().any(|matcher| read.names(&format!("exported_{}", matcher.label())));
        (!matchers.is_empty() && !is_renamed).then_some(matchers)
    };
    reads.iter().map(filter).collect::<Option<_>>().unwrap_or_default()
}

fn step(
    name: &str,
    metric: &Metric,
    filters: &Filters<'_>,
    action: Action,
    series_in: usize,
    series_out: usize,
) -> Step {
    let mut selectors = BTreeSet::from_iter(filters.iter().map(|matchers| selector(name, metric, matchers)));
    selectors.extend(filters.is_empty().then(|| selector(name, metric, &[])));
    Step { selectors: Vec::from_iter(selectors), action, names: vec![name.to_owned()], series_in, series_out }
}

/// The merge that the read cannot notice. `Some(None)` leaves it to the metric's own merge, so that a
/// counter or an age is never summed as if it were an amount.
fn merge_for(read: &Read) -> Option<Option<Merge>> {
    match (&read.need.combine, read.need.quantity) {
        (Combine::Sum, Quantity::Value) => Some(None),
        (Combine::Sum, Quantity::Increase) => Some(Some(Merge::Counter)),
        (Combine::Min, Quantity::Value) => Some(Some(Merge::Min)),
        (Combine::Max, Quantity::Value) => Some(Some(Merge::Max)),
        _ => None,
    }
}

/// What tells the groups of an aggregate apart.
#[derive(Debug)]
struct Groups<'a> {
    labels: Vec<&'a str>,
    across_targets: bool,
}

fn selector(name: &str, metric: &Metric, matchers: &[&Matcher]) -> String {
    // A summary's own name would select its `_sum` and `_count` too.
    let only_quantiles = matchers.iter().any(|matcher| matcher.label() == "quantile" && !matcher.matches(""));
    let is_summary = metric.metric_type == MetricType::Summary && metric.family == name;
    let has_quantile = if is_summary && !only_quantiles {
        Matcher::new("quantile".into(), Operator::NotEqual, String::new(), &mut Patterns::default()).ok()
    } else {
        None
    };
    selector_text(name, matchers.iter().copied().chain(&has_quantile))
}
