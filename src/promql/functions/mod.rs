//! Every function, each as one entry of a table.

use std::ops::RangeInclusive;

use super::ast::ValueType::{self, InstantVector, RangeVector, Scalar, String};

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    /// The last one repeats if a call may have more arguments.
    pub parameters: &'static [ValueType],
    pub argument_counts: RangeInclusive<usize>,
    pub returns: ValueType,
    /// It gives one series for each that it takes, from that series' values alone, with the same labels but the name.
    pub is_per_series: bool,
}

impl Function {
    pub fn named(name: &str) -> Option<&'static Function> {
        Function::all().find(|function| function.name == name)
    }

    pub fn all() -> impl Iterator<Item = &'static Function> {
        FUNCTIONS.iter()
    }
}

const fn entry(
    name: &'static str,
    parameters: &'static [ValueType],
    argument_counts: RangeInclusive<usize>,
    returns: ValueType,
    is_per_series: bool,
) -> Function {
    Function { name, parameters, argument_counts, returns, is_per_series }
}

static FUNCTIONS: &[Function] = &[
    entry("abs", &[InstantVector], 1..=1, InstantVector, true),
    entry("acos", &[InstantVector], 1..=1, InstantVector, true),
    entry("acosh", &[InstantVector], 1..=1, InstantVector, true),
    entry("asin", &[InstantVector], 1..=1, InstantVector, true),
    entry("asinh", &[InstantVector], 1..=1, InstantVector, true),
    entry("atan", &[InstantVector], 1..=1, InstantVector, true),
    entry("atanh", &[InstantVector], 1..=1, InstantVector, true),
    entry("ceil", &[InstantVector], 1..=1, InstantVector, true),
    entry("cos", &[InstantVector], 1..=1, InstantVector, true),
    entry("cosh", &[InstantVector], 1..=1, InstantVector, true),
    entry("deg", &[InstantVector], 1..=1, InstantVector, true),
    entry("exp", &[InstantVector], 1..=1, InstantVector, true),
    entry("floor", &[InstantVector], 1..=1, InstantVector, true),
    entry("ln", &[InstantVector], 1..=1, InstantVector, true),
    entry("log10", &[InstantVector], 1..=1, InstantVector, true),
    entry("log2", &[InstantVector], 1..=1, InstantVector, true),
    entry("rad", &[InstantVector], 1..=1, InstantVector, true),
    entry("sgn", &[InstantVector], 1..=1, InstantVector, true),
    entry("sin", &[InstantVector], 1..=1, InstantVector, true),
    entry("sinh", &[InstantVector], 1..=1, InstantVector, true),
    entry("sqrt", &[InstantVector], 1..=1, InstantVector, true),
    entry("tan", &[InstantVector], 1..=1, InstantVector, true),
    entry("tanh", &[InstantVector], 1..=1, InstantVector, true),
    entry("timestamp", &[InstantVector], 1..=1, InstantVector, true),
    entry("start_timestamp", &[InstantVector], 1..=1, InstantVector, true),
    entry("histogram_avg", &[InstantVector], 1..=1, InstantVector, true),
    entry("histogram_count", &[InstantVector], 1..=1, InstantVector, true),
    entry("histogram_sum", &[InstantVector], 1..=1, InstantVector, true),
    entry("histogram_stddev", &[InstantVector], 1..=1, InstantVector, true),
    entry("histogram_stdvar", &[InstantVector], 1..=1, InstantVector, true),
    entry("clamp", &[InstantVector, Scalar, Scalar], 3..=3, InstantVector, true),
    entry("clamp_max", &[InstantVector, Scalar], 2..=2, InstantVector, true),
    entry("clamp_min", &[InstantVector, Scalar], 2..=2, InstantVector, true),
    entry("round", &[InstantVector, Scalar], 1..=2, InstantVector, true),
    entry("day_of_month", &[InstantVector], 0..=1, InstantVector, true),
    entry("day_of_week", &[InstantVector], 0..=1, InstantVector, true),
    entry("day_of_year", &[InstantVector], 0..=1, InstantVector, true),
    entry("days_in_month", &[InstantVector], 0..=1, InstantVector, true),
    entry("hour", &[InstantVector], 0..=1, InstantVector, true),
    entry("minute", &[InstantVector], 0..=1, InstantVector, true),
    entry("month", &[InstantVector], 0..=1, InstantVector, true),
    entry("year", &[InstantVector], 0..=1, InstantVector, true),
    entry("rate", &[RangeVector], 1..=1, InstantVector, true),
    entry("irate", &[RangeVector], 1..=1, InstantVector, true),
    entry("increase", &[RangeVector], 1..=1, InstantVector, true),
    entry("delta", &[RangeVector], 1..=1, InstantVector, true),
    entry("idelta", &[RangeVector], 1..=1, InstantVector, true),
    entry("deriv", &[RangeVector], 1..=1, InstantVector, true),
    entry("changes", &[RangeVector], 1..=1, InstantVector, true),
    entry("resets", &[RangeVector], 1..=1, InstantVector, true),
    entry("avg_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("sum_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("min_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("max_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("count_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("stddev_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("stdvar_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("last_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("first_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("present_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("mad_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("ts_of_first_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("ts_of_last_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("ts_of_min_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("ts_of_max_over_time", &[RangeVector], 1..=1, InstantVector, true),
    entry("quantile_over_time", &[Scalar, RangeVector], 2..=2, InstantVector, true),
    entry("predict_linear", &[RangeVector, Scalar], 2..=2, InstantVector, true),
    entry("double_exponential_smoothing", &[RangeVector, Scalar, Scalar], 3..=3, InstantVector, true),
    entry("holt_winters", &[RangeVector, Scalar, Scalar], 3..=3, InstantVector, true),
    entry("absent", &[InstantVector], 1..=1, InstantVector, false),
    entry("sort", &[InstantVector], 1..=1, InstantVector, false),
    entry("sort_desc", &[InstantVector], 1..=1, InstantVector, false),
    entry("absent_over_time", &[RangeVector], 1..=1, InstantVector, false),
    entry("scalar", &[InstantVector], 1..=1, Scalar, false),
    entry("vector", &[Scalar], 1..=1, InstantVector, false),
    entry("time", &[], 0..=0, Scalar, false),
    entry("pi", &[], 0..=0, Scalar, false),
    entry("start", &[], 0..=0, Scalar, false),
    entry("end", &[], 0..=0, Scalar, false),
    entry("step", &[], 0..=0, Scalar, false),
    entry("range", &[], 0..=0, Scalar, false),
    entry("min_of", &[Scalar, Scalar], 2..=2, Scalar, false),
    entry("max_of", &[Scalar, Scalar], 2..=2, Scalar, false),
    entry("histogram_quantile", &[Scalar, InstantVector], 2..=2, InstantVector, false),
    entry("histogram_fraction", &[Scalar, Scalar, InstantVector], 3..=3, InstantVector, false),
    entry("histogram_quantiles", &[InstantVector, String, Scalar], 3..=12, InstantVector, false),
    entry("label_replace", &[InstantVector, String, String, String, String], 5..=5, InstantVector, false),
    entry("label_join", &[InstantVector, String, String, String], 3..=usize::MAX, InstantVector, false),
    entry("sort_by_label", &[InstantVector, String], 1..=usize::MAX, InstantVector, false),
    entry("sort_by_label_desc", &[InstantVector, String], 1..=usize::MAX, InstantVector, false),
    entry("info", &[InstantVector, InstantVector], 1..=2, InstantVector, false),
];
