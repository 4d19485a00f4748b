//! A target's samples, and the labels and types with which they reach the rules.

use std::collections::{BTreeMap, BTreeSet};

use promprune::engine::TargetLabels;
use promprune::model::MetricType;

use super::series::{Series, without_le};

/// One target's response.
#[derive(Clone, Debug, Default)]
pub struct Scrape {
    /// Stands for the target's address.
    pub target: usize,
    pub labels: TargetLabels,
    /// By family.
    pub types: BTreeMap<String, MetricType>,
    pub samples: Vec<(Series, f64)>,
}

/// What a TYPE line says about the samples of one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub of_family: MetricType,
    /// `_bucket`, `_sum` or `_count` for those series of a histogram or a summary, and otherwise empty.
    pub suffix: &'static str,
}

impl Type {
    pub fn is_counter(self, name: &str) -> bool {
        !self.suffix.is_empty()
            || self.of_family == MetricType::Counter
            || (self.of_family == MetricType::Untyped && name.ends_with("_total"))
    }
}

/// One sample, and what its scrape says about it.
#[derive(Debug)]
pub struct Input<'a> {
    pub scrape: &'a Scrape,
    pub scraped: &'a Series,
    /// With the target's labels and the implied `job`, as the first rule sees it.
    pub series: Series,
    pub has_implied_job: bool,
    pub value: f64,
    /// As its own target has it.
    pub declared: Type,
    /// As it is merged, once the targets' disagreements are settled.
    pub agreed: Type,
    /// An earlier line of the scrape has the same series.
    pub is_repeated: bool,
}

/// A target, and a series of it as scraped.
pub type MemberKey = (usize, Series);

impl Input<'_> {
    pub fn name(&self) -> &str {
        &self.scraped.0
    }

    pub fn key(&self) -> MemberKey {
        (self.scrape.target, self.scraped.clone())
    }

    /// What the series of one histogram or summary have in common. `None` for any other series.
    pub fn histogram(&self) -> Option<MemberKey> {
        if self.agreed.suffix.is_empty() {
            return None;
        }
        let family = self.name().strip_suffix(self.agreed.suffix)?;
        Some((self.scrape.target, (family.to_owned(), without_le(self.scraped).1)))
    }

    pub fn has_from_target(&self, label: &str) -> bool {
        let TargetLabels { labels, honor_labels, .. } = &self.scrape.labels;
        !labels.get(label).is_empty() && (!honor_labels || self.scraped.1.get(label).is_empty())
    }
}

impl Scrape {
    pub fn inputs(&self) -> impl Iterator<Item = Input<'_>> {
        let mut seen = BTreeSet::new();
        self.samples.iter().map(move |(scraped, value)| {
            let mut series = self.with_target_labels(scraped);
            let declared = self.type_of(&scraped.0);
            let has_implied_job = series.1.get("job").is_empty();
            if has_implied_job {
                series.1.set("job", self.labels.implied.get("job").to_owned());
            }
            let value = *value;
            let is_repeated = !seen.insert(scraped);
            Input {
                scrape: self,
                scraped,
                series,
                has_implied_job,
                value,
                declared,
                agreed: declared,
                is_repeated,
            }
        })
    }

    fn with_target_labels(&self, scraped: &Series) -> Series {
        let mut series = scraped.clone();
        for (name, value) in self.labels.labels.iter() {
            let own = scraped.1.get(name).to_owned();
            if own.is_empty() || !self.labels.honor_labels {
                series.1.set(format!("exported_{name}"), own);
                series.1.set(name.to_owned(), value.to_owned());
            }
        }
        series
    }

    fn type_of(&self, name: &str) -> Type {
        if let Some(&of_family) = self.types.get(name) {
            return Type { of_family, suffix: "" };
        }
        for suffix in ["_bucket", "_sum", "_count"] {
            match (name.strip_suffix(suffix).and_then(|family| self.types.get(family)), suffix) {
                (Some(&of_family @ MetricType::Histogram), _)
                | (Some(&of_family @ MetricType::Summary), "_sum" | "_count") => {
                    return Type { of_family, suffix };
                }
                _ => {}
            }
        }
        Type { of_family: MetricType::Untyped, suffix: "" }
    }
}
