//! The outcome of a PromQL query in one plain form, whoever evaluated it, and how two of them are compared.

use std::collections::BTreeMap;

use promprune::model::Labels;
use promprune::promql::{self, EvalError, MemorySource, Options, ResultSeries, Steps, Value};

/// In milliseconds.
#[derive(Clone, Copy, Debug)]
pub enum Times {
    Instant(i64),
    Range { start: i64, end: i64, step: i64 },
}

#[derive(Clone, Debug, Default)]
pub struct Series {
    pub labels: BTreeMap<String, String>,
    pub samples: Vec<(i64, f64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// The API's `resultType`.
    pub result_type: String,
    /// A scalar is one series without labels.
    pub series: Vec<Series>,
    pub string: Option<String>,
    pub warnings: Vec<String>,
    pub infos: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// Bad syntax or types.
    Invalid(String),
    Unsupported(String),
    Failed(String),
}

pub type Outcome = Result<Answer, Refusal>;

pub fn add_series(source: &mut MemorySource, series: &Series) {
    let labels: Labels = series.labels.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    source.add(&labels, &series.samples);
}

/// Makes the evaluator take a range in as many slices as it can.
pub fn tiny_slices() -> Options {
    Options { slice_bytes: 1, ..Options::default() }
}

pub fn evaluate(text: &str, times: Times, source: &MemorySource, options: &Options) -> Outcome {
    let query = promql::parse(text).map_err(|mistake| Refusal::Invalid(mistake.message))?;
    let (steps, first_time) = match times {
        Times::Instant(time) => (Steps::instant(time), time),
        Times::Range { start, end, step } => (Steps::range(start, end, step), start),
    };
    let evaluated =
        promql::evaluate(text, &query, steps.unwrap(), source, options).map_err(|error| match error {
            EvalError::Unsupported(_) => Refusal::Unsupported(error.to_string()),
            _ => Refusal::Failed(error.to_string()),
        })?;
    let mut answer = Answer { warnings: evaluated.warnings, infos: evaluated.infos, ..Answer::default() };
    let (result_type, series) = match evaluated.value {
        Value::Scalar(value) => {
            ("scalar", vec![Series { labels: BTreeMap::new(), samples: vec![(first_time, value)] }])
        }
        Value::String(string) => {
            answer.string = Some(string);
            ("string", Vec::new())
        }
        Value::Vector(series) => ("vector", series.iter().map(Series::from).collect()),
        Value::Matrix(series) => ("matrix", series.iter().map(Series::from).collect()),
    };
    Ok(Answer { result_type: result_type.to_owned(), series, ..answer })
}

impl From<&ResultSeries> for Series {
    fn from(series: &ResultSeries) -> Series {
        let labels = series.labels.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Series { labels, samples: series.samples.clone() }
    }
}

/// Whether two values are the same, that is, the first is close enough to the second.
pub type Tolerance = fn(f64, f64) -> bool;

/// Says where the series differ, if they do. Their order does not count.
pub fn compare_series(actual: &[Series], expected: &[Series], is_close: Tolerance) -> Result<(), String> {
    for Series { labels, samples } in expected {
        let Some(found) = actual.iter().find(|series| series.labels == *labels) else {
            let present: Vec<_> = actual.iter().map(|series| &series.labels).take(5).collect();
            return Err(format!("{labels:?} is missing from {present:?}"));
        };
        for index in 0..samples.len().max(found.samples.len()) {
            match (found.samples.get(index), samples.get(index)) {
                (Some(got), Some(wanted)) if got.0 == wanted.0 && is_close(got.1, wanted.1) => {}
                (got, wanted) => return Err(format!("{labels:?} has {got:?}, and not {wanted:?}")),
            }
        }
    }
    match actual.iter().find(|series| expected.iter().all(|wanted| wanted.labels != series.labels)) {
        Some(extra) => Err(format!("unexpected {:?} with {:?}", extra.labels, extra.samples.first())),
        None if actual.len() != expected.len() => Err("a series stands twice".to_owned()),
        None => Ok(()),
    }
}

/// NaN equals NaN here, and an infinity is close only to itself.
pub fn is_within(relative_error: f64, left: f64, right: f64) -> bool {
    if !left.is_finite() || !right.is_finite() {
        return left == right || (left.is_nan() && right.is_nan());
    }
    (left - right).abs() <= relative_error * left.abs().max(right.abs())
}
