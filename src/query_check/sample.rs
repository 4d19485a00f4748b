//! Scrapes of one or more targets, held so that their series can be looked up by name. Applies no rules.
//!
//! A broker prints dozens of metrics for the same label sets in the same order. So each text, each label set and
//! each list of series is held once, and what is worked out for one list holds for all metrics that share it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::needs::{MatcherFacts, Read};
use crate::engine::{Engine, Framing, Options, ReadError, StagedScrape, TargetLabels, TargetReader, Time};
use crate::model::{Labels, MetricType, Role, id_type};
use crate::promql::Matcher;
use crate::rules::Plan;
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
    lists: Interner<[SampledSeries]>,
    label_names_by_list: Vec<BTreeSet<String>>,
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
    /// Those of `labels` that every series has. Only for a metric that was [described](Sample::describe).
    pub required_labels: BTreeSet<String>,
    /// The target prints a timestamp after the value.
    pub has_timestamps: bool,
    /// One for each target that has the metric. None if it was only described.
    pub lists: Vec<ListId>,
}

/// Values change, so all that is kept of one is whether a sum would skip it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SampledSeries {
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
        for staged in scrape.metrics() {
            let series = staged.samples().map(|(set, value)| SampledSeries {
                labels: *ids[set.index()].get_or_insert_with(|| self.intern(&scrape.labels(set))),
                is_nan: value.is_nan(),
            });
            let series: Vec<_> = series.collect();
            if !series.is_empty() {
                let metric = self.add_series(staged.name(), staged.family(), staged.metric_type(), &series);
                metric.has_timestamps |= staged.has_timestamps();
            }
        }
    }

    /// Adds the series that one target has of a metric. Any list of series will do: it need not come from a scrape.
    pub fn add_series(
        &mut self,
        name: &str,
        family: &str,
        metric_type: MetricType,
        series: &[SampledSeries],
    ) -> &mut Metric {
        let list = self.lists.index_of(series);
        if list == self.label_names_by_list.len() {
            let names = self.names_in(series);
            self.label_names.extend(names.iter().cloned());
            self.label_names_by_list.push(names);
        }
        let metric = self.metrics.entry(name.to_owned()).or_insert_with(|| Metric {
            family: family.to_owned(),
            metric_type,
            labels: BTreeSet::new(),
            required_labels: BTreeSet::new(),
            has_timestamps: false,
            lists: Vec::new(),
        });
        metric.labels.extend(self.label_names_by_list[list].iter().cloned());
        metric.lists.push(ListId::from(list));
        metric
    }

    /// Adds a metric without its series. Verdicts on it then hold whatever values its labels have.
    pub fn describe(
        &mut self,
        name: &str,
        metric_type: MetricType,
        labels: BTreeSet<String>,
        required_labels: BTreeSet<String>,
    ) {
        self.label_names.extend(labels.iter().cloned());
        let family = Role::of(name, metric_type).family(name).to_owned();
        let lists = Vec::new();
        let metric = Metric { family, metric_type, labels, required_labels, has_timestamps: false, lists };
        self.metrics.insert(name.to_owned(), metric);
    }

    pub fn intern(&mut self, labels: &Labels<'_>) -> LabelsId {
        let mut id = |text| TextId::from(self.texts.index_of(text));
        let pairs: Vec<_> = labels.iter().map(|(name, value)| (id(name), id(value))).collect();
        LabelsId::from(self.label_sets.index_of(&pairs))
    }

    fn names_in(&self, series: &[SampledSeries]) -> BTreeSet<String> {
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
    pub fn selects(&self, matchers: &[&Matcher], series: SampledSeries) -> bool {
        matchers.iter().all(|matcher| {
            let found =
                self.pairs(series.labels).iter().find(|(name, _)| self.text(*name) == matcher.label());
            matcher.may_give(found.map_or("", |(_, value)| self.text(*value)), true)
        })
    }

    pub fn metrics(&self) -> impl Iterator<Item = (&str, &Metric)> {
        self.metrics.iter().map(|(name, metric)| (name.as_str(), metric))
    }

    pub fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics.get(name)
    }

    pub fn list(&self, list: ListId) -> &[SampledSeries] {
        &self.lists.values[list.index()]
    }

    /// The metric's series, target after target.
    pub fn series<'a>(&'a self, metric: &'a Metric) -> impl Iterator<Item = SampledSeries> {
        metric.lists.iter().flat_map(|list| self.list(*list)).copied()
    }

    pub fn series_count(&self, metric: &Metric) -> usize {
        metric.lists.iter().map(|list| self.list(*list).len()).sum()
    }

    /// The distinct combinations of these labels' values among the series.
    pub fn combinations(
        &self,
        series: impl Iterator<Item = SampledSeries>,
        labels: &[&str],
    ) -> HashSet<Vec<TextId>> {
        let names: Vec<usize> =
            labels.iter().filter_map(|label| self.texts.indices.get(*label).copied()).collect();
        let mut all = HashSet::default();
        let mut one = Vec::new();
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

    /// Whether the name starts with the same word as one in the sample, as `node_a` and `node_b` do.
    pub fn has_relative_of(&self, name: &str) -> bool {
        let next = self.metrics.range(first_word(name).to_owned()..).next();
        next.is_some_and(|(own, _)| own.starts_with(first_word(name)))
    }
}

/// The values that one metric gives a read that [lists values](Read::lists_values).
pub fn listed_values(sample: &Sample, metric: &Metric, read: &Read) -> HashSet<Vec<TextId>> {
    let matchers: Vec<_> =
        read.selection.matchers.iter().filter(|matcher| sample.has_label(matcher.label())).collect();
    let selected = sample.series(metric).filter(|series| sample.selects(&matchers, *series));
    sample.combinations(selected, &read.listed_labels())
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
