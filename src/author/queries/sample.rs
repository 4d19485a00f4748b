//! One scrape, held so that its series can be looked up by name. Knows no queries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use crate::engine::{Engine, Framing, Options, ReadError, StagedScrape, TargetLabels, TargetReader, Time};
use crate::model::{Labels, MetricType};

pub struct Sample {
    metrics: BTreeMap<String, Metric>,
    label_sets: Vec<Labels<'static>>,
    labels: BTreeSet<String>,
}

/// The series of one name.
pub struct Metric {
    /// For `x_bucket` of a histogram, `x`.
    pub family: String,
    pub kind: MetricType,
    /// The labels that any of its series has.
    pub labels: BTreeSet<String>,
    /// An index into the sample's label sets, and the value.
    series: Vec<(usize, f64)>,
}

impl Sample {
    pub fn parse(text: &str) -> Result<Sample, ReadError> {
        Sample::read(|reader| reader.read(text.as_bytes(), Framing::Text))
    }

    /// `stage` reads the scrape.
    pub fn read<E>(stage: impl FnOnce(TargetReader) -> Result<StagedScrape, E>) -> Result<Sample, E> {
        let no_rules = crate::rules::parse("no rules", "rules: []").expect("an empty rule file is valid");
        let round = Engine::new(Arc::new(no_rules), Options::default()).start_round(Time::now());
        let scrape = stage(round.reader("", &TargetLabels::default()))?;

        let mut sample = Sample { metrics: BTreeMap::new(), label_sets: Vec::new(), labels: BTreeSet::new() };
        let mut known_sets = HashMap::default();
        for column in scrape.metrics() {
            let mut labels = BTreeSet::new();
            let mut series = Vec::new();
            for (set, value) in column.samples() {
                let at = *known_sets.entry(set).or_insert_with(|| {
                    sample.label_sets.push(scrape.labels(set));
                    sample.label_sets.len() - 1
                });
                for (label, _) in sample.label_sets[at].iter() {
                    if !labels.contains(label) {
                        labels.insert(label.to_owned());
                    }
                }
                series.push((at, value));
            }
            sample.labels.extend(labels.iter().cloned());
            let metric =
                Metric { family: column.family().to_owned(), kind: column.metric_type(), labels, series };
            sample.metrics.insert(column.name().to_owned(), metric);
        }
        Ok(sample)
    }

    pub fn metrics(&self) -> impl Iterator<Item = (&str, &Metric)> {
        self.metrics.iter().map(|(name, metric)| (name.as_str(), metric))
    }

    pub fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics.get(name)
    }

    pub fn series<'a>(&'a self, metric: &'a Metric) -> impl Iterator<Item = (&'a Labels<'static>, f64)> {
        metric.series.iter().map(|&(set, value)| (&self.label_sets[set], value))
    }

    /// Whether any series has the label.
    pub fn has_label(&self, label: &str) -> bool {
        self.labels.contains(label)
    }

    /// Whether the name starts with the same word as one in the sample, as `pulsar_a` and `pulsar_b` do.
    pub fn has_relative_of(&self, name: &str) -> bool {
        let first_word = name.split_inclusive('_').next().unwrap_or(name);
        let next = self.metrics.range(first_word.to_owned()..).next();
        next.is_some_and(|(own, _)| own.starts_with(first_word))
    }
}

impl Metric {
    pub fn series_count(&self) -> usize {
        self.series.len()
    }
}
