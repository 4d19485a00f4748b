//! What changed? Ranks the values of a label by how much of a total's change each explains.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::evaluate::Resolution;
use super::listing::Listing;
use super::question::Question;
use super::reader::Reader;
use super::request::{Query, QueryError};
use super::search::Found;
use super::store_labels::StoreLabels;
use crate::history::series::{Metric, Series};
use crate::history::time::{TimeRange, Timestamp};
use crate::model::{NAME_LABEL, Role};
use crate::promql::{Matcher, Steps, label_name, selector_text};
use crate::rules::{Merge, PartitionNaming, ROLLUP, merge_by_type};
use crate::text::printable;

/// The packs give the total of a metric this prefix. History has only the metric.
const TOTAL_PREFIX: &str = "global_";
const MAX_ROWS: usize = 20;

/// The change is from the total's first value in the range to the one that is furthest from that.
#[derive(Serialize, Deserialize)]
pub struct Ranking {
    /// The PromQL of the total.
    pub query: String,
    pub label: String,
    pub from: Timestamp,
    pub to: Timestamp,
    pub total: Change,
    /// Those that moved the way that the total did, the largest first.
    pub rows: Vec<Ranked>,
    /// What the rows leave of the total.
    pub rest: Change,
    #[serde(skip)]
    pub graph: Vec<Series>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Change {
    pub before: f64,
    pub after: f64,
}

impl Change {
    pub fn amount(self) -> f64 {
        self.after - self.before
    }
}

#[derive(Serialize, Deserialize)]
pub struct Ranked {
    pub found: Found,
    pub change: Change,
}

impl Ranking {
    /// How much of the total's change this is, such as `97%`.
    pub fn share(&self, change: &Change) -> String {
        let percent = 100.0 * change.amount() / self.total.amount();
        if percent.is_finite() { format!("{}%", percent.round() as i64) } else { String::new() }
    }
}

/// A metric of history, with the matchers that it was asked for with.
pub struct RankedMetric {
    metric: Metric,
    matchers: Vec<Matcher>,
    /// The names of its labels.
    pub labels: BTreeSet<String>,
}

impl RankedMetric {
    fn expression(&self, label: &str, resolution: Resolution) -> String {
        let Metric { name, metric_type } = &self.metric;
        // A broker may print a total of its own under the same name.
        let has_label = format!("{}!=\"\"", label_name(label));
        let selector = selector_text(name, self.matchers.iter().map(Matcher::to_string).chain([has_label]));
        // Pulsar declares its counters as gauges.
        let is_counter = name.ends_with("_total")
            || merge_by_type(name, Role::of(name, *metric_type), false) == Some(Merge::Counter);
        if is_counter { resolution.rate_of(&selector) } else { selector }
    }
}

impl Reader {
    /// `None` unless the selector names one metric that history has, or the total of one.
    pub fn ranked_metric(&mut self, asked: &Query) -> Result<Option<RankedMetric>, QueryError> {
        if !asked.has_one_name() {
            return Ok(None);
        }
        let name = asked.selector().name_prefix();
        let of_total = name.strip_prefix(TOTAL_PREFIX).map(|name| (name, Some(ROLLUP.0)));
        for (name, added_label) in [(name, None)].into_iter().chain(of_total) {
            let matchers = asked.label_matchers().filter(|matcher| Some(matcher.label()) != added_label);
            let matchers = Vec::from_iter(matchers.cloned());
            let with_name = [&matchers[..], &[Matcher::equal(NAME_LABEL, name)]].concat();
            let query = Query::of_matchers(&with_name, asked.range);
            let Some(metric) = self.metric(&query)? else { continue };
            let mut labels = BTreeSet::new();
            self.list(&query, Listing::LabelNames, &StoreLabels::default(), &mut |series| {
                labels.extend(series.iter().map(|(label, _)| label.to_owned()));
                true
            })?;
            labels.remove(NAME_LABEL);
            return Ok(Some(RankedMetric { metric, matchers, labels }));
        }
        Ok(None)
    }

    /// A topic's partitions count together.
    pub fn rank(
        &mut self,
        question: &Question,
        label: &str,
        range: TimeRange,
    ) -> Result<Ranking, QueryError> {
        let invalid = |message: String| QueryError::Invalid(printable(&message).into_owned());
        let resolution = self.resolution(range)?.ok_or(QueryError::NoRounds(range))?;
        let expression = match question {
            Question::Expression(text) => text.clone(),
            Question::Selector(query) => match self.ranked_metric(query)? {
                Some(metric) if metric.labels.contains(label) => metric.expression(label, resolution),
                Some(metric) if !metric.labels.is_empty() => {
                    let labels = Vec::from_iter(metric.labels).join(", ");
                    return Err(invalid(format!(
                        "these series have no label {label}. Rank by one of {labels}"
                    )));
                }
                _ => {
                    let selector = query.selector();
                    return Err(invalid(format!(
                        "{selector} is not one metric with series in this range of time"
                    )));
                }
            },
        };
        // The line break ends any comment in the expression.
        let enclosed = if expression.contains('#') { format!("{expression}\n") } else { expression };
        let query = format!("sum({enclosed})");
        let graph = self.graph(&query, resolution.steps)?;
        let mut points = graph.iter().flat_map(Series::values).filter(|(_, value)| value.is_finite());
        let (from, before) =
            points.next().ok_or_else(|| invalid(format!("{query} has no value in this range of time")))?;
        let further = |furthest: (Timestamp, f64), point: (Timestamp, f64)| {
            if (point.1 - before).abs() > (furthest.1 - before).abs() { point } else { furthest }
        };
        let (to, after) = points.fold((from, before), further);
        let total = Change { before, after };

        let mut rows =
            self.changes(&format!("sum by ({}) ({enclosed})", label_name(label)), label, from, to)?;
        let along = |row: &Ranked| row.change.amount() * total.amount().signum();
        rows.retain(|row| along(row) > 0.0);
        rows.sort_by(|a, b| along(b).total_cmp(&along(a)));
        rows.truncate(MAX_ROWS);
        let rest = rows.iter().fold(total, |rest, Ranked { change, .. }| Change {
            before: rest.before - change.before,
            after: rest.after - change.after,
        });
        Ok(Ranking { query, label: label.to_owned(), from, to, total, rows, rest, graph })
    }

    /// A value that has no series at one of the two times counts as 0 there.
    fn changes(
        &mut self,
        query: &str,
        label: &str,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Vec<Ranked>, QueryError> {
        let naming = PartitionNaming::built_in();
        let mut rows = BTreeMap::<String, Ranked>::new();
        for series in self.evaluate(query, Steps::range(from.0, to.0, (to.0 - from.0).max(1))?)? {
            let whole = series.labels.get(label);
            let topic = naming.split(whole).filter(|_| label == naming.topic_label).map(|(topic, _)| topic);
            let row = rows.entry(topic.unwrap_or(whole).to_owned()).or_insert_with_key(|value| Ranked {
                found: Found { label: label.to_owned(), value: value.clone(), is_partitioned: false },
                change: Change::default(),
            });
            row.found.is_partitioned |= topic.is_some();
            for (time, value) in series.samples {
                row.change.before += if time == from.0 { value } else { 0.0 };
                row.change.after += if time == to.0 { value } else { 0.0 };
            }
        }
        Ok(rows.into_values().collect())
    }
}
