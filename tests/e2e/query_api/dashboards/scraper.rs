//! Turns bodies into what a store keeps of them. The test scrapes in the store's place, so that the raw store
//! and history have the same samples at the same times, however busy the machine is.

use std::collections::{BTreeMap, HashMap, HashSet};

use promprune::exposition::{Line, parse_line};
use promprune::model::{MetricType, normalized_bound, parse_bound};
use promprune::promql::STALE;

use crate::query_api::store::Kind;
use crate::support::promql::Series;

pub type Labels = BTreeMap<String, String>;

/// The scrapes of one target, with `honor_labels`.
pub struct Scraper {
    kind: Kind,
    target_labels: Labels,
    /// By the series' text in the body.
    series: HashMap<String, Scraped>,
}

struct Scraped {
    series: Series,
    /// The time of its last sample, unless it has gone stale.
    last_seen: Option<i64>,
}

impl Scraper {
    pub fn new(kind: Kind, target_labels: Labels) -> Scraper {
        Scraper { kind, target_labels, series: HashMap::new() }
    }

    pub fn scrape(&mut self, body: &str, time: i64) {
        let mut families_with_bounds = HashSet::new();
        for line in body.lines().chain(["up 1"]) {
            let (text, value) = match parse_line(line.as_bytes()).unwrap() {
                Line::Sample(sample) => (format!("{}{}", sample.name, sample.labels), sample.value),
                Line::Type { name, kind: MetricType::Histogram | MetricType::Summary } => {
                    families_with_bounds.insert(name.into_owned());
                    continue;
                }
                _ => continue,
            };
            if !self.series.contains_key(&text) {
                let series = Series { labels: self.labels(line, &families_with_bounds), samples: Vec::new() };
                self.series.insert(text.clone(), Scraped { series, last_seen: None });
            }
            let scraped = self.series.get_mut(&text).unwrap();
            // Of a series that stands twice, the first counts.
            if scraped.last_seen.replace(time) != Some(time) {
                scraped.series.samples.push((time, value));
            }
        }
        self.end_missing_series(time);
    }

    /// Gives a stale marker to each series that was not scraped at this time.
    pub fn end_missing_series(&mut self, time: i64) {
        for scraped in self.series.values_mut() {
            if scraped.last_seen.take_if(|seen| *seen < time).is_some() {
                scraped.series.samples.push((time, STALE));
            }
        }
    }

    /// The samples since the last call.
    pub fn take(&mut self) -> Vec<Series> {
        let with_samples = self.series.values_mut().filter(|scraped| !scraped.series.samples.is_empty());
        let take = |Scraped { series, .. }: &mut Scraped| Series {
            labels: series.labels.clone(),
            samples: std::mem::take(&mut series.samples),
        };
        with_samples.map(take).collect()
    }

    fn labels(&self, line: &str, families_with_bounds: &HashSet<String>) -> Labels {
        let Ok(Line::Sample(sample)) = parse_line(line.as_bytes()) else { panic!("{line}") };
        let normalizes_bounds = self.kind == Kind::Prometheus
            && families_with_bounds.contains(sample.name.trim_end_matches("_bucket"));
        let mut labels = self.target_labels.clone();
        labels.insert("__name__".to_owned(), sample.name.to_string());
        for (name, value) in sample.labels.iter().filter(|(_, value)| !value.is_empty()) {
            let value = match parse_bound(value) {
                Some(bound) if normalizes_bounds && matches!(name, "le" | "quantile") => {
                    normalized_bound(bound)
                }
                _ => value.to_owned(),
            };
            labels.insert(name.to_owned(), value);
        }
        labels
    }
}
