//! PromQL's functions. Each is one entry in `table`, which the parser, the evaluator and the query check all go by.
//!
//! To add one, put a line in that table, in place of its `refused` line if it has one. The constructor says what the arithmetic is given:
//!
//! | Constructor | The arithmetic gets | Longer ones are in |
//! |---|---|---|
//! | [`of_value`] | One value, and the scalar arguments | `values` |
//! | [`of_date`] | One value as a date | |
//! | [`of_window`] | One series' samples in the range, and the scalar arguments | `windows` |
//! | [`over_time`] | The same, for a statistic that can be merged | `sliding` |
//! | [`of_change`] | The same, for `rate` and its kind | `extrapolation` |
//! | [`of_buckets`] | One classic histogram, and the scalar arguments | `buckets` |
//! | [`special`] | Nothing: `eval/special.rs` has a method for it | |
//!
//! Then give it an eval in the script under `tests/suite/promql`, and run `cargo test --test suite promql`.
//!
//! The query check takes it that a function needs every series that it is given. The few that give the same answer
//! on merged series are listed by name in `query_check/needs/tree.rs`.

mod buckets;
mod extrapolation;
mod sliding;
mod table;
mod values;
mod windows;

use std::ops::RangeInclusive;

pub(super) use buckets::{Bucket, Histogram};
pub(super) use extrapolation::{Change, Extrapolation};
use jiff::civil::DateTime;
pub(super) use sliding::{KeptForStep, OverTime};
pub(super) use values::date_of;
pub(super) use windows::Window;

use super::ast::ValueType::{self, InstantVector};
use super::statistics::Mergeable;

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    /// The last one repeats if a call may have more arguments.
    pub parameters: &'static [ValueType],
    pub argument_counts: RangeInclusive<usize>,
    pub returns: ValueType,
    /// It gives one series for each that it takes, from that series' values alone, with the same labels but the name.
    pub is_per_series: bool,
    pub(super) keeps_name: bool,
    pub(super) advice: Option<Advice>,
    pub(super) body: Body,
}

/// `None` from the arithmetic means that the series has no value at that step.
#[derive(Clone, Copy, Debug)]
pub(super) enum Body {
    OfValue(fn(f64, &[f64]) -> Option<f64>),
    OfDate(fn(DateTime) -> i16),
    OfWindow(fn(&Window, &[f64]) -> Option<f64>),
    OverTime(OverTime),
    OfChange(Change),
    OfBuckets(fn(&mut Histogram, &[f64]) -> f64),
    Special(Special),
    /// With the end of a sentence that says why.
    Refused(&'static str),
}

/// The functions that change labels, types or the order of series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Special {
    Absent,
    AbsentOverTime,
    LabelJoin,
    LabelReplace,
    Pi,
    Scalar,
    Sort,
    SortDesc,
    Time,
    Timestamp,
    Vector,
}

/// A likely mistake, for which Prometheus adds an annotation to the answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Advice {
    /// The metric should have a counter's name.
    ExpectsCounter,
    /// The first argument should be between 0 and 1.
    ExpectsQuantile,
}

impl Function {
    pub fn named(name: &str) -> Option<&'static Function> {
        Function::all().find(|function| function.name == name)
    }

    pub fn all() -> impl Iterator<Item = &'static Function> {
        table::FUNCTIONS.iter()
    }

    const fn new(name: &'static str, parameters: &'static [ValueType], body: Body) -> Function {
        Function {
            name,
            parameters,
            argument_counts: parameters.len()..=parameters.len(),
            returns: InstantVector,
            is_per_series: matches!(
                body,
                Body::OfValue(_)
                    | Body::OfDate(_)
                    | Body::OfWindow(_)
                    | Body::OverTime(_)
                    | Body::OfChange(_)
            ),
            keeps_name: false,
            advice: None,
            body,
        }
    }

    const fn taking(self, argument_counts: RangeInclusive<usize>) -> Function {
        Function { argument_counts, ..self }
    }

    const fn returning(self, returns: ValueType) -> Function {
        Function { returns, ..self }
    }

    const fn per_series(self) -> Function {
        Function { is_per_series: true, ..self }
    }

    const fn keeping_name(self) -> Function {
        Function { keeps_name: true, ..self }
    }

    const fn advising(self, advice: Advice) -> Function {
        Function { advice: Some(advice), ..self }
    }
}

type Parameters = &'static [ValueType];

const fn of_value(
    name: &'static str,
    parameters: Parameters,
    body: fn(f64, &[f64]) -> Option<f64>,
) -> Function {
    Function::new(name, parameters, Body::OfValue(body))
}

/// Without an argument, the date is that of the step.
const fn of_date(name: &'static str, body: fn(DateTime) -> i16) -> Function {
    Function::new(name, &[InstantVector], Body::OfDate(body)).taking(0..=1)
}

const fn of_window(
    name: &'static str,
    parameters: Parameters,
    body: fn(&Window, &[f64]) -> Option<f64>,
) -> Function {
    Function::new(name, parameters, Body::OfWindow(body))
}

const fn over_time<S: Mergeable>(name: &'static str) -> Function {
    Function::new(name, &[ValueType::RangeVector], Body::OverTime(sliding::over_time::<S>))
}

const fn of_change(name: &'static str, change: Change) -> Function {
    Function::new(name, &[ValueType::RangeVector], Body::OfChange(change))
}

const fn of_buckets(
    name: &'static str,
    parameters: Parameters,
    body: fn(&mut Histogram, &[f64]) -> f64,
) -> Function {
    Function::new(name, parameters, Body::OfBuckets(body))
}

const fn special(name: &'static str, parameters: Parameters, special: Special) -> Function {
    Function::new(name, parameters, Body::Special(special))
}

/// The parser and the query check know it, and the evaluator refuses it.
const fn refused(name: &'static str, parameters: Parameters, why: &'static str) -> Function {
    Function::new(name, parameters, Body::Refused(why))
}
