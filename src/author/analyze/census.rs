//! Where a scrape's series come from, by family and by label. Knows no rules.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::label_index::{LabelIndex, LabelUse};
use crate::engine::{LabelSetId, StagedScrape};

/// How many of a label's values are named.
const COMMON_VALUES: usize = 3;

/// The series of one scrape, counted.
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

impl Count {
    pub(super) fn add(&mut self, value: f64) {
        self.series += 1;
        self.zero += u64::from(value == 0.0);
    }
}

impl Census {
    /// Counts the staged series.
    pub fn take(scrape: &StagedScrape) -> Census {
        let mut by_family: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for metric in scrape.metrics() {
            by_family.entry(metric.family().to_owned()).or_default().push(metric);
        }
        let mut index = LabelIndex::default();
        // A broker gives dozens of families the very same label sets, so their labels are weighed once.
        let mut weighed: HashMap<Vec<Vec<u32>>, Vec<LabelUse>> = HashMap::default();
        let mut families = Vec::new();
        for (name, metrics) in by_family {
            let mut count = Count::default();
            let mut count_series = |(id, value): (LabelSetId, f64)| {
                let set = id.index() as u32;
                index.count(set, || scrape.labels(id));
                count.add(value);
                set
            };
            let sets =
                metrics.iter().map(|metric| metric.samples().map(&mut count_series).collect()).collect();
            families.push(Family {
                name,
                metric_type: metrics[0].metric_type().as_str(),
                count,
                labels: weighed.entry(sets).or_insert_with_key(|sets| index.uses(sets)).clone(),
                names: metrics.iter().map(|metric| metric.name().to_owned()).collect(),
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
