//! What only the evaluator can answer, in the form in which it travels from an exporter to the command.

use serde::{Deserialize, Serialize};

use crate::history::query::{QueryError, Question, Ranking, Reader};
use crate::history::series::{Metric, Sample, Series};
use crate::history::time::{TimeRange, Timestamp};
use crate::model::MetricType;

#[derive(Default, Serialize, Deserialize)]
pub struct Evaluated {
    pub ranking: Option<Ranking>,
    graph: Vec<Line>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    name: String,
    labels: String,
    /// Each value as its bits, since JSON has no NaN.
    samples: Vec<(Timestamp, u64)>,
}

impl Evaluated {
    /// The ranking by a label, or without one the graph of `query`.
    pub fn new(
        reader: &mut Reader,
        query: &str,
        by: Option<&str>,
        range: TimeRange,
    ) -> Result<Evaluated, QueryError> {
        let mut evaluated = Evaluated::default();
        if let Some(label) = by {
            evaluated.ranking = Some(reader.rank(&Question::new(query, range)?, label, range)?);
        } else {
            let steps = reader.resolution(range)?.ok_or(QueryError::NoRounds(range))?.steps;
            let line = |series: Series| Line {
                name: series.metric.name.to_string(),
                labels: series.label_text.to_string(),
                samples: series
                    .samples
                    .iter()
                    .map(|sample| (sample.time, sample.encoded().to_bits()))
                    .collect(),
            };
            evaluated.graph = reader.graph(query, steps)?.into_iter().map(line).collect();
        }
        Ok(Evaluated { warnings: reader.warnings(), ..evaluated })
    }

    pub fn into_series(self) -> Vec<Series> {
        let series = |Line { name, labels, samples }| Series {
            metric: Metric { name: name.into(), metric_type: MetricType::Untyped },
            label_text: labels.into(),
            samples: samples
                .into_iter()
                .map(|(time, bits)| Sample::new(time, f64::from_bits(bits)))
                .collect(),
        };
        self.graph.into_iter().map(series).collect()
    }
}
