//! Where a scrape's series come from, by family and by label. Knows no rules.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::label_index::{LabelIndex, LabelUse};
use crate::engine::{StagedMetric, StagedScrape, TargetLabels};
use crate::model::Labels;

/// How many of a label's values are named.
const COMMON_VALUES: usize = 3;

/// The scraped series, counted.
#[derive(Clone, Debug, Serialize)]
pub struct Census {
    /// The largest first.
    pub families: Vec<Family>,
    /// The costliest first.
    pub labels: Vec<Label>,
}

/// A metric, with the `_bucket`, `_sum` and `_count` series that belong to it.
#[derive(Clone, Debug, Serialize)]
pub struct Family {
    pub name: String,
    #[serde(rename = "type")]
    pub metric_type: &'static str,
    #[serde(flatten)]
    pub count: Count,
    /// The costliest first.
    pub labels: Vec<LabelUse>,
    /// The names that its series have.
    #[serde(skip)]
    pub names: Vec<String>,
}

/// Some series, and how many of them are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Count {
    pub series: u64,
    pub zero: u64,
}

/// A label's part in the whole scrape.
#[derive(Clone, Debug, Serialize)]
pub struct Label {
    #[serde(flatten)]
    pub used: LabelUse,
    pub families: u64,
    /// The values that most series have.
    pub common_values: Vec<Value>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Value {
    pub value: String,
    pub series: u64,
}

/// Each metric with the number of its target.
type MetricsByName<'a> = BTreeMap<&'a str, Vec<(usize, StagedMetric<'a>)>>;

impl Count {
    pub(super) fn add(&mut self, value: f64) {
        self.series += 1;
        self.zero += u64::from(value == 0.0);
    }
}

impl Census {
    /// Counts the staged series, with the labels that each gets from its target.
    pub fn take(scrapes: &[(TargetLabels, &StagedScrape)]) -> Census {
        let mut by_family: BTreeMap<&str, MetricsByName> = BTreeMap::new();
        // The index numbers the label sets of all targets, one target after the other.
        let mut first_sets = vec![0];
        for (target, (_, scrape)) in scrapes.iter().enumerate() {
            first_sets.push(first_sets[target] + scrape.label_set_count());
            for metric in scrape.metrics() {
                by_family
                    .entry(metric.family())
                    .or_default()
                    .entry(metric.name())
                    .or_default()
                    .push((target, metric));
            }
        }
        let mut index = LabelIndex::default();
        // A broker gives dozens of families the very same label sets, so their labels are weighed once.
        let mut weighed: HashMap<Vec<Vec<u32>>, Vec<LabelUse>> = HashMap::default();
        let mut families = Vec::new();
        for (name, by_name) in by_family {
            let mut count = Count::default();
            let mut metric_type = None;
            let mut sets = vec![Vec::new(); by_name.len()];
            for (sets, metrics) in sets.iter_mut().zip(by_name.values()) {
                for &(target, metric) in metrics {
                    let (labels, scrape) = &scrapes[target];
                    metric_type.get_or_insert(metric.metric_type());
                    sets.extend(metric.samples().map(|(id, value)| {
                        let set = (first_sets[target] + id.index()) as u32;
                        index.count(set, || with_target_labels(scrape.labels(id), labels));
                        count.add(value);
                        set
                    }));
                }
            }
            families.push(Family {
                name: name.to_owned(),
                metric_type: metric_type.unwrap_or_default().as_str(),
                count,
                labels: weighed.entry(sets).or_insert_with_key(|sets| index.uses(sets)).clone(),
                names: by_name.into_keys().map(str::to_owned).collect(),
            });
        }
        families.sort_by_key(|family| Reverse(family.count.series));
        Census { labels: labels(&index, &families), families }
    }

    pub fn total(&self) -> Count {
        let counts = || self.families.iter().map(|family| family.count);
        Count {
            series: counts().map(|count| count.series).sum(),
            zero: counts().map(|count| count.zero).sum(),
        }
    }
}

fn with_target_labels(scraped: Labels<'static>, target: &TargetLabels) -> Labels<'static> {
    if target.labels.is_empty() { scraped } else { target.attach(&scraped).to_static() }
}

fn labels(index: &LabelIndex, families: &[Family]) -> Vec<Label> {
    let mut uses: HashMap<&str, Vec<&LabelUse>> = HashMap::default();
    for used in families.iter().flat_map(|family| &family.labels) {
        uses.entry(&used.name).or_default().push(used);
    }
    let mut labels = Vec::new();
    for (name, mut values) in index.values() {
        let uses = uses.remove(name).unwrap_or_default();
        let used = LabelUse {
            name: name.to_owned(),
            values: values.len() as u64,
            series: uses.iter().map(|used| used.series).sum(),
            adds: uses.iter().map(|used| used.adds).sum(),
        };
        if values.len() > COMMON_VALUES {
            values.select_nth_unstable_by_key(COMMON_VALUES, |&(value, series)| (Reverse(series), value));
            values.truncate(COMMON_VALUES);
        }
        values.sort_by_key(|&(value, series)| (Reverse(series), value));
        let named = |(value, series): (&str, u64)| Value { value: value.to_owned(), series };
        labels.push(Label {
            used,
            families: uses.len() as u64,
            common_values: values.into_iter().map(named).collect(),
        });
    }
    labels.sort_by(|a, b| LabelUse::costliest_first(&a.used, &b.used));
    labels
}
