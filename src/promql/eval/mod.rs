//! Evaluates a query on the series of a [`Source`], on floats and classic histograms.
//!
//! A node of the tree hands its series to its parent one by one, each as a *row*: its value at every step. So
//! `sum(rate(x[5m]))` holds one row of `x` and one of the sum, however many series there are. Only a node that must
//! see several series together, such as one side of `a / b`, keeps rows in a table.
//!
//! If those tables grow large, `slices` evaluates a part of the steps at a time. `evaluator` picks the code for each
//! node, and `allowance` counts the memory and notices a cancellation.

mod aggregation;
mod allowance;
mod annotations;
mod binary;
mod calls;
mod evaluator;
mod histogram;
mod matching;
mod ranking;
mod selection;
mod slices;
mod special;
mod table;
#[cfg(test)]
mod tests;

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::evaluator::Evaluator;
use super::ast::{Expr, ExprKind, ValueType};
use super::error::EvalError;
use super::functions::Body;
use super::labels::SeriesLabels;
use super::source::Source;
use super::steps::Steps;
use crate::memory::{MemoryLimit, SpareShare};
use crate::promql::ast::AggregationOperator::{LimitRatio, Limitk};

pub struct Options {
    /// How far back an instant vector selector looks for a sample.
    pub lookback: Duration,
    /// For a subquery that names none.
    pub subquery_step: Duration,
    /// A query lives in what scrapes leave free, and may take a quarter of the limit, and 1 GiB at most.
    pub memory: MemoryLimit,
    pub cancellation: CancellationToken,
    /// When the rows in tables take more than this, fewer steps are evaluated at a time.
    pub slice_bytes: usize,
}

/// Prometheus's defaults, and no limit on the process's memory.
impl Default for Options {
    fn default() -> Options {
        Options {
            lookback: Duration::from_mins(5),
            subquery_step: Duration::from_mins(1),
            memory: MemoryLimit::default(),
            cancellation: CancellationToken::new(),
            slice_bytes: 128 << 20,
        }
    }
}

#[derive(Debug)]
pub struct Answer {
    pub value: Value,
    pub warnings: Vec<String>,
    pub infos: Vec<String>,
    /// The answer stays charged for as long as it is held.
    pub memory: SpareShare,
}

/// The answer to a range query is always a matrix. Series are in the order of their labels, unless an instant query
/// has sorted them.
#[derive(Clone, Debug)]
pub enum Value {
    Scalar(f64),
    String(String),
    /// Each series has one sample.
    Vector(Vec<ResultSeries>),
    Matrix(Vec<ResultSeries>),
}

#[derive(Clone, Debug)]
pub struct ResultSeries {
    pub labels: SeriesLabels,
    /// Times in milliseconds, with their values.
    pub samples: Vec<(i64, f64)>,
}

/// `query` is the tree of `text`, which annotations point into.
pub fn evaluate(
    text: &str,
    query: &Expr,
    steps: Steps,
    source: &dyn Source,
    options: &Options,
) -> Result<Answer, EvalError> {
    query.nodes().try_for_each(check_is_supported)?;
    let evaluator = Evaluator::new(text, steps, source, options);
    let value = match query.value_type() {
        refused @ (ValueType::String | ValueType::RangeVector) if !steps.is_instant() => {
            return EvalError::invalid(format!(
                "invalid expression type \"{refused}\" for range query, must be Scalar or instant Vector"
            ));
        }
        ValueType::String => Value::String(evaluator::string(query).to_owned()),
        ValueType::RangeVector => Value::Matrix(evaluator.samples_in_range(query)?),
        ValueType::Scalar if steps.is_instant() => Value::Scalar(evaluator.scalar(query, steps)?[0]),
        _ if steps.is_instant() => Value::Vector(evaluator.all_steps(query)?),
        _ => Value::Matrix(evaluator.all_steps(query)?),
    };
    let (warnings, infos) = evaluator.annotations.into_warnings_and_infos();
    Ok(Answer { value, warnings, infos, memory: evaluator.allowance.into_share_for_answer() })
}

/// Refuses a node that the evaluator does not have.
pub fn check_is_supported(node: &Expr) -> Result<(), EvalError> {
    let message = match &node.kind {
        ExprKind::Call(call) if let Body::Refused(why) = call.function.body => {
            format!("the function {} {why}", call.function.name)
        }
        ExprKind::Aggregation(aggregation) if matches!(aggregation.operator, Limitk | LimitRatio) => {
            format!(
                "the aggregation {} is experimental in Prometheus, and not supported",
                aggregation.operator
            )
        }
        _ => return Ok(()),
    };
    Err(EvalError::Unsupported(message))
}
