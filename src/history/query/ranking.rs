//! What changed? Ranks the values of a label by how much of a total's change each explains.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::evaluate::Resolution;
use super::reader::Reader;
use super::request::QueryError;
use super::search::Found;
use super::total::{Aggregation, Total};
use crate::history::series::Series;
use crate::history::time::Timestamp;
use crate::promql::{Steps, label_name};
use crate::rules::PartitionNaming;
use crate::text::printable;

const MAX_ROWS: usize = 20;

/// The change is from the total's first value in the range to the one that is furthest from that.
#[derive(Serialize, Deserialize)]
pub struct Ranking {
    /// The PromQL of the total.
    pub query: String,
    pub label: String,
    pub from: Timestamp,
    pub to: Timestamp,
    pub total: ValueChange,
    /// Those that moved the way that the total did, the largest first.
    pub rows: Vec<Ranked>,
    /// What the rows leave of the total. `None` for a maximum or a minimum, whose rows do not add up.
    pub rest: Option<ValueChange>,
    #[serde(skip)]
    pub graph: Vec<Series>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ValueChange {
    pub before: f64,
    pub after: f64,
}

impl ValueChange {
    pub fn amount(self) -> f64 {
        self.after - self.before
    }
}

#[derive(Serialize, Deserialize)]
pub struct Ranked {
    pub found: Found,
    pub change: ValueChange,
}

impl Ranking {
    /// How much of the total's change this is, such as `97%`. Empty if the rows do not add up.
    pub fn share(&self, change: &ValueChange) -> String {
        let percent = 100.0 * change.amount() / self.total.amount();
        let has_share = percent.is_finite() && self.rest.is_some();
        if has_share { format!("{}%", percent.round() as i64) } else { String::new() }
    }
}

/// What a ranking can be of.
pub enum Rankable<'a> {
    Total(&'a Total),
    /// PromQL, whose series are summed.
    Expression(&'a str),
}

/// The values of one row, with a topic's partitions joined.
#[derive(Default)]
struct Row {
    before: Option<f64>,
    after: Option<f64>,
    is_partitioned: bool,
}

fn invalid(message: String) -> QueryError {
    QueryError::Invalid(printable(&message).into_owned())
}

impl Rankable<'_> {
    /// The operator, and the PromQL that it takes.
    fn operand(&self, label: &str, resolution: Resolution) -> Result<(Aggregation, String), QueryError> {
        match *self {
            // The line break ends any comment.
            Rankable::Expression(text) if text.contains('#') => Ok((Aggregation::Sum, format!("{text}\n"))),
            Rankable::Expression(text) => Ok((Aggregation::Sum, text.to_owned())),
            Rankable::Total(total) if total.labels.is_empty() => {
                Err(invalid(format!("no series of {} matches in this range of time", total.name)))
            }
            Rankable::Total(total) if !total.labels.contains(label) => {
                let labels = Vec::from_iter(total.labels.iter().map(String::as_str)).join(", ");
                Err(invalid(format!("these series have no label {label}. Rank by one of {labels}")))
            }
            Rankable::Total(total) => {
                let aggregation = total.aggregation().ok_or_else(|| {
                    invalid(format!(
                        "{0} is a mean or a quantile, so its series do not add up to a total. topk(10, {0}) shows \
                         the largest",
                        total.name
                    ))
                })?;
                Ok((aggregation, total.series_with(label, resolution)))
            }
        }
    }
}

impl Reader {
    /// A topic's partitions count together.
    pub fn rank(
        &mut self,
        subject: &Rankable,
        label: &str,
        resolution: Resolution,
    ) -> Result<Ranking, QueryError> {
        let (aggregation, operand) = subject.operand(label, resolution)?;
        let query = format!("{}({operand})", aggregation.operator());
        let graph = self.graph(&query, resolution.steps)?;
        let mut points = graph.iter().flat_map(Series::values).filter(|(_, value)| value.is_finite());
        let (from, before) =
            points.next().ok_or_else(|| invalid(format!("{query} has no value in this range of time")))?;
        let further = |furthest: (Timestamp, f64), point: (Timestamp, f64)| {
            if (point.1 - before).abs() > (furthest.1 - before).abs() { point } else { furthest }
        };
        let (to, after) = points.fold((from, before), further);
        let total = ValueChange { before, after };

        let mut rows = Vec::new();
        for (value, row) in self.rows(aggregation, &operand, label, from, to)? {
            let Some(weight) = row.weight(aggregation, total) else { continue };
            let found = Found { label: label.to_owned(), value, is_partitioned: row.is_partitioned };
            rows.push((weight, Ranked { found, change: row.change() }));
        }
        rows.sort_by(|a, b| b.0.total_cmp(&a.0));
        let rows = Vec::from_iter(rows.into_iter().take(MAX_ROWS).map(|(_, ranked)| ranked));
        let rest = rows.iter().fold(total, |rest, Ranked { change, .. }| ValueChange {
            before: rest.before - change.before,
            after: rest.after - change.after,
        });
        let rest = matches!(aggregation, Aggregation::Sum | Aggregation::Count).then_some(rest);
        Ok(Ranking { query, label: label.to_owned(), from, to, total, rows, rest, graph })
    }

    fn rows(
        &mut self,
        aggregation: Aggregation,
        operand: &str,
        label: &str,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<BTreeMap<String, Row>, QueryError> {
        let query = format!("{} by ({}) ({operand})", aggregation.operator(), label_name(label));
        let naming = PartitionNaming::built_in();
        let mut rows = BTreeMap::<String, Row>::new();
        for series in self.evaluate(&query, Steps::range(from.0, to.0, (to.0 - from.0).max(1))?)? {
            let whole = series.labels.get(label);
            let topic = naming.split(whole).filter(|_| label == naming.topic_label).map(|(topic, _)| topic);
            let row = rows.entry(topic.unwrap_or(whole).to_owned()).or_default();
            row.is_partitioned |= topic.is_some();
            for (time, value) in series.samples {
                let joined = if time == from.0 { &mut row.before } else { &mut row.after };
                *joined = Some(joined.map_or(value, |other| aggregation.join(other, value)));
            }
        }
        Ok(rows)
    }
}

impl Row {
    /// A value that has no series at one of the two times counts as 0 there.
    fn change(&self) -> ValueChange {
        ValueChange { before: self.before.unwrap_or(0.0), after: self.after.unwrap_or(0.0) }
    }

    /// The greatest weight explains most. `None` if the row did not move the way that the total did.
    fn weight(&self, aggregation: Aggregation, total: ValueChange) -> Option<f64> {
        let has_risen = total.amount() > 0.0;
        let along = self.change().amount() * total.amount().signum();
        match aggregation {
            _ if total.amount() == 0.0 => None,
            Aggregation::Sum | Aggregation::Count => (along > 0.0).then_some(along),
            _ if self.before.is_some() && self.after.is_some() && along <= 0.0 => None,
            // A maximum is explained by the highest rows at the time when it was higher, and a minimum likewise.
            Aggregation::Max if has_risen => self.after,
            Aggregation::Max => self.before,
            Aggregation::Min if has_risen => self.before.map(|value| -value),
            Aggregation::Min => self.after.map(|value| -value),
        }
    }
}
