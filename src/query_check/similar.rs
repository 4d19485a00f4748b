//! Sums up the sampled series on each path, so that no query has to look at each of them. Knows no queries.
//!
//! Series are similar if they have the same label names, and the rules change the same labels of them. A million
//! series of one metric typically come to two or three such sets.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::job::INSTANCE;
use super::metric::MetricFacts;
use super::path::{Output, Path};
use super::sample::{Metric, Sample};
use super::scenario::Scenario;
use super::values::{Rewrites, SharedValues, Values, hash};
use crate::model::Labels;
use crate::rules::{Claim, is_part_label};

pub(super) struct SimilarSeries {
    /// The values of each label, as the first rule sees them.
    pub labels: BTreeMap<String, Arc<Values>>,
    pub is_nan: bool,
    /// One for each output of the path.
    pub outputs: Vec<SampledOutput>,
}

pub(super) struct SampledOutput {
    pub shape: OutputShape,
    /// The old and the new values of each label that is rewritten or gained.
    pub rewrites: BTreeMap<String, Arc<Rewrites>>,
}

/// What is the same for all similar series, in one output.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct OutputShape {
    pub removed: Vec<String>,
    /// The labels that are rewritten or gained.
    written: Vec<String>,
    /// Series that differ as scraped may come out as one.
    pub joins: bool,
    /// A rule that writes the same series, so that one of the two loses it.
    pub rival: Option<usize>,
    /// A bucket that not all members of its merged histogram have, and which is therefore left out.
    pub is_unshared_bound: bool,
}

/// A sampled series. Targets that have the same one count as one.
pub(super) struct Scraped<'s> {
    labels: Labels<'s>,
    is_nan: bool,
}

impl<'s> Scraped<'s> {
    pub fn all(sample: &'s Sample, metric: &'s Metric) -> Vec<Scraped<'s>> {
        let mut is_nan = BTreeMap::new();
        for series in sample.series(metric) {
            *is_nan.entry(series.labels).or_insert(false) |= series.is_nan;
        }
        is_nan.into_iter().map(|(labels, is_nan)| Scraped { labels: sample.labels(labels), is_nan }).collect()
    }
}

/// A sampled series on its way through the rules.
#[derive(Clone)]
pub(super) struct Tracked<'s> {
    scraped: &'s Scraped<'s>,
    /// As the first rule sees them: with those of the target.
    first_labels: Rc<Labels<'s>>,
    /// As the next rule sees them.
    pub labels: Rc<Labels<'s>>,
    /// What the steps of the current rule have made of `labels`.
    pub after_steps: Option<Rc<Labels<'s>>>,
    /// For each output of its path, the labels before grouping.
    pub outputs: Vec<Rc<Labels<'s>>>,
}

impl<'s> Tracked<'s> {
    pub fn all(scenario: &'s Scenario<'_>, scraped: &'s [Scraped<'s>]) -> Vec<Tracked<'s>> {
        let track = |scraped: &'s Scraped<'s>| {
            let labels = Rc::new(scenario.target.attach(&scraped.labels).into_owned());
            Tracked {
                scraped,
                first_labels: Rc::clone(&labels),
                labels,
                after_steps: None,
                outputs: Vec::new(),
            }
        };
        scraped.iter().map(track).collect()
    }

    /// The labels after the current rule's steps. It ends that rule.
    pub fn relabelled(&mut self) -> Rc<Labels<'s>> {
        self.after_steps.take().unwrap_or_else(|| Rc::clone(&self.labels))
    }

    /// The labels of the path's output of this number.
    fn served(&self, scenario: &Scenario<'_>, path: &Path<'_>, output: usize) -> Vec<(&str, &str)> {
        let aggregate = scenario.aggregate_of(&path.outputs[output]);
        let stays = |&(label, value): &(&str, &str)| {
            aggregate
                .is_none_or(|aggregate| scenario.target.stays(aggregate, label, value, &self.scraped.labels))
        };
        self.outputs[output].iter().filter(stays).collect()
    }
}

type WalkedPath<'a, 's> = (Path<'a>, Option<Vec<Tracked<'s>>>);

/// The paths, each with its sets of similar series.
pub(super) fn summarize<'a>(
    scenario: &Scenario<'a>,
    metric: &MetricFacts<'_>,
    walked: Vec<WalkedPath<'a, '_>>,
    shared: &SharedValues,
) -> Vec<Path<'a>> {
    let served = Served::count(scenario, metric, &walked);
    let with_series = |(path, series): WalkedPath<'a, '_>| {
        let sampled = series.map(|series| served.similar_sets(&path, &series, shared));
        Path { sampled, ..path }
    };
    walked.into_iter().map(with_series).collect()
}

/// All that is served for one metric, by the hash of each series' name and labels.
struct Served<'w> {
    scenario: &'w Scenario<'w>,
    metric: &'w MetricFacts<'w>,
    series: HashMap<u64, ServedSeries>,
    /// For each histogram, the most members that any of its buckets has.
    bucket_members: HashMap<u64, usize>,
    /// Relabelling alone makes some series identical.
    collides: bool,
}

struct ServedSeries {
    claim: Claim,
    rule: Option<usize>,
    rival: Option<usize>,
    members: usize,
}

impl<'w> Served<'w> {
    fn count(scenario: &'w Scenario<'w>, metric: &'w MetricFacts<'w>, walked: &[WalkedPath<'_, '_>]) -> Self {
        let mut served = Served {
            scenario,
            metric,
            series: HashMap::default(),
            bucket_members: HashMap::default(),
            collides: false,
        };
        // A series counts once, on however many paths it gets there.
        let mut counted = HashSet::default();
        for (path, series) in walked {
            for (at, output) in path.outputs.iter().enumerate() {
                let name = metric.output_name(scenario, output, None).name;
                for tracked in series.iter().flatten() {
                    let labels = tracked.served(scenario, path, at);
                    let is_new =
                        counted.insert((hash((&name, &labels)), std::ptr::from_ref(tracked.scraped)));
                    served.add(&name, &labels, output, is_new);
                }
            }
        }
        served
    }

    fn add(&mut self, name: &str, labels: &[(&str, &str)], output: &Output<'_>, is_new_member: bool) {
        let first = ServedSeries { claim: output.claim, rule: output.rule(), rival: None, members: 0 };
        let series = self.series.entry(hash((name, labels))).or_insert(first);
        series.members += usize::from(is_new_member);
        if !series.claim.admits(output.claim) {
            series.rival = series.rival.or(output.rule()).or(series.rule);
        }
        self.collides |= !output.claim.aggregated && series.members > 1;
        if let Some(histogram) = histogram_of(name, labels) {
            let most = self.bucket_members.entry(histogram).or_default();
            *most = series.members.max(*most);
        }
    }

    fn similar_sets(
        &self,
        path: &Path<'_>,
        series: &[Tracked<'_>],
        shared: &SharedValues,
    ) -> Vec<Arc<SimilarSeries>> {
        let name = |output| self.metric.output_name(self.scenario, output, None).name;
        let names: Vec<String> = path.outputs.iter().map(name).collect();
        let mut numbers = HashMap::default();
        let mut sets: Vec<(Vec<OutputShape>, Vec<&Tracked>)> = Vec::new();
        for tracked in series {
            let shapes: Vec<_> =
                (0..names.len()).map(|at| self.shape(path, at, &names[at], tracked)).collect();
            let label_names: Vec<&str> = tracked.first_labels.iter().map(|(label, _)| label).collect();
            let number =
                *numbers.entry(hash((label_names, tracked.scraped.is_nan, &shapes))).or_insert_with(|| {
                    sets.push((shapes, Vec::new()));
                    sets.len() - 1
                });
            sets[number].1.push(tracked);
        }
        sets.into_iter()
            .map(|(shapes, members)| Arc::new(SimilarSeries::new(shapes, &members, shared)))
            .collect()
    }

    fn shape(&self, path: &Path<'_>, output: usize, name: &str, tracked: &Tracked<'_>) -> OutputShape {
        let before = &tracked.first_labels;
        let after = tracked.served(self.scenario, path, output);
        let series = &self.series[&hash((name, &after))];
        let is_gone = |(label, _): &(&str, &str)| after.iter().all(|(kept, _)| kept != label);
        let removed: Vec<String> = before.iter().filter(is_gone).map(|(label, _)| label.into()).collect();
        let written = after.iter().filter(|(label, value)| before.get(label) != *value);
        let written: Vec<String> = written.map(|(label, _)| (*label).into()).collect();

        // A group of one may be larger on another target or tomorrow, so it is enough that the rule could join two.
        let claim = path.outputs[output].claim;
        let loses_a_part = removed.iter().any(|label| is_part_label(label));
        let joins = loses_a_part
            || removed.iter().chain(&written).any(|label| match label.as_str() {
                INSTANCE if self.scenario.merges_targets => true,
                _ => !Scenario::is_from_target(before.get(label)) && (claim.aggregated || self.collides),
            });
        let most_members = histogram_of(name, &after).map(|histogram| self.bucket_members[&histogram]);
        let is_unshared_bound = most_members.is_some_and(|most| series.members < most);
        OutputShape { removed, written, joins, rival: series.rival, is_unshared_bound }
    }
}

impl SimilarSeries {
    fn new(shapes: Vec<OutputShape>, members: &[&Tracked<'_>], shared: &SharedValues) -> SimilarSeries {
        let values = |label: &str| {
            let distinct: HashSet<&str> =
                members.iter().map(|member| member.first_labels.get(label)).collect();
            (label.to_owned(), shared.values(distinct))
        };
        let output = |(at, shape): (usize, OutputShape)| {
            let rewrites = |label: &String| {
                let pairs = members
                    .iter()
                    .map(|member| (member.first_labels.get(label), member.outputs[at].get(label)));
                (label.clone(), shared.rewrites(pairs.collect()))
            };
            SampledOutput { rewrites: shape.written.iter().map(rewrites).collect(), shape }
        };
        SimilarSeries {
            labels: members[0].first_labels.iter().map(|(label, _)| values(label)).collect(),
            is_nan: members[0].scraped.is_nan,
            outputs: shapes.into_iter().enumerate().map(output).collect(),
        }
    }
}

/// The hash that all buckets of a histogram share. `None` for a series that is no bucket.
fn histogram_of(name: &str, labels: &[(&str, &str)]) -> Option<u64> {
    let bound = labels.iter().position(|(label, _)| *label == "le")?;
    Some(hash((name, &labels[..bound], &labels[bound + 1..])))
}
