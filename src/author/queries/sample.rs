//! Scrapes of one or more targets, held so that their series can be looked up by name. Applies no rules.
//!
//! A broker prints dozens of metrics for the same topics in the same order. So each text, each label set and
//! each list of series is held once, and what is worked out for one list holds for all metrics that share it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::promql::QueryMatcher;
use crate::engine::{Engine, Framing, Options, ReadError, StagedScrape, TargetLabels, TargetReader, Time};
use crate::model::{Labels, MetricType, id_type};
use crate::rules::{Plan, Rule};
use crate::sync::lock;

id_type!(
/// A label's name or value.
pub TextId);
id_type!(
/// A set of labels.
pub LabelsId);
id_type!(
/// The series that one target has of a metric.
pub ListId);

#[derive(Default)]
pub struct Sample {
    metrics: BTreeMap<String, Metric>,
    label_names: BTreeSet<String>,
    texts: Interner<str>,
    label_sets: Interner<[(TextId, TextId)]>,
    lists: Interner<[Series]>,
    counts: Mutex<HashMap<CountKey, usize>>,
}

/// Some series, and the labels whose combinations are counted.
type CountKey = (Vec<ListId>, Vec<String>);

/// The series of one name.
pub struct Metric {
    /// For `x_bucket` of a histogram, `x`.
    pub family: String,
    pub metric_type: MetricType,
    /// The labels that any of its series has.
    pub labels: BTreeSet<String>,
    /// One for each target that has the metric.
    pub lists: Vec<ListId>,
}

impl Metric {
    /// Whether a selector of the rule matches the metric's name, or that of its family.
    pub(super) fn is_named_by(&self, name: &str, rule: &Rule) -> bool {
        rule.selectors
            .iter()
            .any(|selector| selector.matches_name(name) || selector.matches_name(&self.family))
    }
}

/// Values change, so all that is kept of one is whether a sum would skip it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Series {
    pub labels: LabelsId,
    pub is_nan: bool,
}

impl Sample {
    /// The sample of one target.
    pub fn parse(text: &str) -> Result<Sample, ReadError> {
        let mut sample = Sample::default();
        sample.read(|reader| reader.read(text.as_bytes(), Framing::Text))?;
        Ok(sample)
    }

    /// Adds one target. `stage` reads its scrape.
    pub fn read<E>(&mut self, stage: impl FnOnce(TargetReader) -> Result<StagedScrape, E>) -> Result<(), E> {
        // With no output to prepare, the engine does nothing but read.
        static DROP_ALL: LazyLock<Arc<Plan>> =
            LazyLock::new(|| Arc::new(crate::rules::parse("sample", "rules: [drop: '*']").expect("valid")));
        let mut engine =
            Engine::new(Arc::clone(&DROP_ALL), Options { stage_dropped: true, ..Options::default() });
        let round = engine.start_round(Time::starting_at(SystemTime::UNIX_EPOCH));
        self.add(&stage(round.reader("", &TargetLabels::default()))?);
        Ok(())
    }

    /// Adds one target. The scrape must have been read with [`Options::stage_dropped`].
    pub fn add(&mut self, scrape: &StagedScrape) {
        let mut ids = vec![None; scrape.label_set_count()];
        let mut names_by_list = HashMap::<ListId, BTreeSet<String>>::default();
        let mut series = Vec::new();
        for staged in scrape.metrics() {
            series.clear();
            for (set, value) in staged.samples() {
                let labels = *ids[set.index()].get_or_insert_with(|| self.intern(&scrape.labels(set)));
                series.push(Series { labels, is_nan: value.is_nan() });
            }
            if series.is_empty() {
                continue;
            }
            let list = ListId::from(self.lists.index_of(&series));
            let names = names_by_list.entry(list).or_insert_with(|| self.names_in(&series));
            let metric = self.metrics.entry(staged.name().to_owned()).or_insert_with(|| Metric {
                family: staged.family().to_owned(),
                metric_type: staged.metric_type(),
                labels: BTreeSet::new(),
                lists: Vec::new(),
            });
            metric.labels.extend(names.iter().cloned());
            metric.lists.push(list);
        }
        self.label_names.extend(names_by_list.into_values().flatten());
    }

    fn intern(&mut self, labels: &Labels<'_>) -> LabelsId {
        let mut id = |text| TextId::from(self.texts.index_of(text));
        let pairs: Vec<_> = labels.iter().map(|(name, value)| (id(name), id(value))).collect();
        LabelsId::from(self.label_sets.index_of(&pairs))
    }

    fn names_in(&self, series: &[Series]) -> BTreeSet<String> {
        let pairs = series.iter().flat_map(|series| self.pairs(series.labels));
        let names: HashSet<TextId> = pairs.map(|(name, _)| *name).collect();
        names.into_iter().map(|name| self.text(name).to_owned()).collect()
    }

    fn pairs(&self, labels: LabelsId) -> &[(TextId, TextId)] {
        &self.label_sets.values[labels.index()]
    }

    fn text(&self, text: TextId) -> &str {
        &self.texts.values[text.index()]
    }

    pub fn labels(&self, labels: LabelsId) -> Labels<'_> {
        // They were sorted when they were interned.
        let pair = |&(name, value)| (self.text(name).into(), self.text(value).into());
        Labels { pairs: self.pairs(labels).iter().map(pair).collect() }
    }

    /// Whether no matcher rules the series out.
    pub fn selects(&self, matchers: &[&QueryMatcher], series: Series) -> bool {
        matchers.iter().all(|matcher| {
            let found = self.pairs(series.labels).iter().find(|(name, _)| self.text(*name) == matcher.label);
            matcher.may_give(found.map_or("", |(_, value)| self.text(*value)), true)
        })
    }

    /// Every [`LabelsId`]'s index is below this.
    pub fn label_set_count(&self) -> usize {
        self.label_sets.values.len()
    }

    pub fn metrics(&self) -> impl Iterator<Item = (&str, &Metric)> {
        self.metrics.iter().map(|(name, metric)| (name.as_str(), metric))
    }

    pub fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics.get(name)
    }

    pub fn list(&self, list: ListId) -> &[Series] {
        &self.lists.values[list.index()]
    }

    /// The metric's series, target after target.
    pub fn series<'a>(&'a self, metric: &'a Metric) -> impl Iterator<Item = Series> {
        metric.lists.iter().flat_map(|list| self.list(*list)).copied()
    }

    pub fn series_count(&self, metric: &Metric) -> usize {
        metric.lists.iter().map(|list| self.list(*list).len()).sum()
    }

    /// The distinct combinations of these labels' values among the series.
    pub fn combinations(
        &self,
        series: impl Iterator<Item = Series>,
        labels: &[&str],
    ) -> HashSet<Vec<TextId>> {
        let names: Vec<usize> =
            labels.iter().filter_map(|label| self.texts.indices.get(*label).copied()).collect();
        let (mut all, mut one) = (HashSet::default(), Vec::new());
        for series in series {
            one.clear();
            let pairs = self.pairs(series.labels).iter().filter(|(name, _)| names.contains(&name.index()));
            one.extend(pairs.flat_map(|&(name, value)| [name, value]));
            if !all.contains(&one) {
                all.insert(one.clone());
            }
        }
        all
    }

    /// How many [`combinations`](Self::combinations) the metric's series have. It is worked out once.
    pub fn count_combinations(&self, metric: &Metric, labels: &[&str]) -> usize {
        let key = (metric.lists.clone(), labels.iter().map(ToString::to_string).collect());
        *lock(&self.counts).entry(key).or_insert_with(|| self.combinations(self.series(metric), labels).len())
    }

    /// The labels that any series has.
    pub fn label_names(&self) -> &BTreeSet<String> {
        &self.label_names
    }

    pub fn has_label(&self, label: &str) -> bool {
        self.label_names.contains(label)
    }

    /// Whether the name starts with the same word as one in the sample, as `pulsar_a` and `pulsar_b` do.
    pub fn has_relative_of(&self, name: &str) -> bool {
        let next = self.metrics.range(first_word(name).to_owned()..).next();
        next.is_some_and(|(own, _)| own.starts_with(first_word(name)))
    }
}

/// Up to and including the first underscore.
pub(super) fn first_word(name: &str) -> &str {
    name.split_inclusive('_').next().unwrap_or(name)
}

/// Holds each distinct value once, and numbers them.
struct Interner<T: ?Sized> {
    values: Vec<Arc<T>>,
    indices: HashMap<Arc<T>, usize>,
}

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Interner { values: Vec::new(), indices: HashMap::default() }
    }
}

impl<T: ?Sized + Hash + Eq> Interner<T>
where
    for<'a> Arc<T>: From<&'a T>,
{
    fn index_of(&mut self, value: &T) -> usize {
        self.indices.get(value).copied().unwrap_or_else(|| {
            let shared = Arc::from(value);
            self.indices.insert(Arc::clone(&shared), self.values.len());
            self.values.push(shared);
            self.values.len() - 1
        })
    }
}
