//! What only the evaluator can answer, in the form in which it travels from an exporter to the command.

use serde::{Deserialize, Serialize};

use crate::history::query::{QueryError, Rankable, Ranking, Reader, TypedQuery};
use crate::history::series::{Metric, Sample, Series};
use crate::history::time::{TimeRange, Timestamp};
use crate::model::MetricType;
use crate::rules::Plan;
use crate::text::printable;

#[derive(Serialize, Deserialize)]
pub struct Evaluated {
    pub answer: Answer,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Ranking(Box<Ranking>),
    Graph(Vec<SentSeries>),
}

#[derive(Serialize, Deserialize)]
pub struct SentSeries {
    name: String,
    labels: String,
    /// Each value as its bits, since JSON has no NaN.
    samples: Vec<(Timestamp, u64)>,
}

impl Evaluated {
    pub fn graph(reader: &mut Reader, query: &str, range: TimeRange) -> Result<Evaluated, QueryError> {
        let steps = reader.resolution(range)?.steps;
        let all = reader.graph(query, steps)?.into_iter().map(SentSeries::from).collect();
        Ok(Evaluated { answer: Answer::Graph(all), warnings: reader.warnings() })
    }

    /// `plan` tells what a total is made of.
    pub fn ranking(
        reader: &mut Reader,
        query: &str,
        label: &str,
        range: TimeRange,
        plan: &Plan,
    ) -> Result<Evaluated, QueryError> {
        let resolution = reader.resolution(range)?;
        let ranking = match TypedQuery::new(query, range)? {
            TypedQuery::Expression(text) => reader.rank(&Rankable::Expression(&text), label, resolution)?,
            TypedQuery::Selector(selector) => {
                let total = reader.total(&selector, plan)?.ok_or_else(|| {
                    let query = printable(query);
                    QueryError::Invalid(format!(
                        "{query} is not one metric with series in this range of time"
                    ))
                })?;
                reader.rank(&Rankable::Total(&total), label, resolution)?
            }
        };
        Ok(Evaluated { answer: Answer::Ranking(ranking.into()), warnings: reader.warnings() })
    }
}

impl From<Series> for SentSeries {
    fn from(series: Series) -> SentSeries {
        SentSeries {
            name: series.metric.name.to_string(),
            labels: series.label_text.to_string(),
            samples: series.samples.iter().map(|sample| (sample.time, sample.encoded().to_bits())).collect(),
        }
    }
}

impl From<SentSeries> for Series {
    fn from(SentSeries { name, labels, samples }: SentSeries) -> Series {
        Series {
            metric: Metric { name: name.into(), metric_type: MetricType::Untyped },
            label_text: labels.into(),
            samples: samples
                .into_iter()
                .map(|(time, bits)| Sample::new(time, f64::from_bits(bits)))
                .collect(),
        }
    }
}
