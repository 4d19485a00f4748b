//! Every function. The module above says how to add one.

use super::Advice::{ExpectsCounter, ExpectsQuantile};
use super::{
    Change, Function, Special, buckets, of_buckets, of_change, of_date, of_value, of_window, over_time,
    refused, special, values, windows,
};
use crate::promql::ast::ValueType;
use crate::promql::statistics::{Average, Maximum, Minimum, Statistic, Sum, Variance, quantile};

const VECTOR: ValueType = ValueType::InstantVector;
const RANGE: ValueType = ValueType::RangeVector;
const SCALAR: ValueType = ValueType::Scalar;
const STRING: ValueType = ValueType::String;

const EXPERIMENTAL: &str = "is experimental in Prometheus, and not supported";
const NATIVE: &str = "reads only native histograms, which are not supported";

pub(super) static FUNCTIONS: &[Function] = &[
    of_value("abs", &[VECTOR], |value, _| Some(value.abs())),
    of_value("ceil", &[VECTOR], |value, _| Some(value.ceil())),
    of_value("floor", &[VECTOR], |value, _| Some(value.floor())),
    of_value("exp", &[VECTOR], |value, _| Some(value.exp())),
    of_value("sqrt", &[VECTOR], |value, _| Some(value.sqrt())),
    of_value("ln", &[VECTOR], |value, _| Some(value.ln())),
    of_value("log2", &[VECTOR], |value, _| Some(value.log2())),
    of_value("log10", &[VECTOR], |value, _| Some(value.log10())),
    of_value("sin", &[VECTOR], |value, _| Some(value.sin())),
    of_value("cos", &[VECTOR], |value, _| Some(value.cos())),
    of_value("tan", &[VECTOR], |value, _| Some(value.tan())),
    of_value("asin", &[VECTOR], |value, _| Some(value.asin())),
    of_value("acos", &[VECTOR], |value, _| Some(value.acos())),
    of_value("atan", &[VECTOR], |value, _| Some(value.atan())),
    of_value("sinh", &[VECTOR], |value, _| Some(value.sinh())),
    of_value("cosh", &[VECTOR], |value, _| Some(value.cosh())),
    of_value("tanh", &[VECTOR], |value, _| Some(value.tanh())),
    of_value("asinh", &[VECTOR], |value, _| Some(value.asinh())),
    of_value("acosh", &[VECTOR], |value, _| Some(value.acosh())),
    of_value("atanh", &[VECTOR], |value, _| Some(value.atanh())),
    of_value("deg", &[VECTOR], |value, _| Some(value.to_degrees())),
    of_value("rad", &[VECTOR], |value, _| Some(value.to_radians())),
    of_value("sgn", &[VECTOR], |value, _| Some(if value == 0.0 { value } else { value.signum() })),
    of_value("round", &[VECTOR, SCALAR], values::round).taking(1..=2),
    of_value("clamp", &[VECTOR, SCALAR, SCALAR], values::clamp),
    of_value("clamp_min", &[VECTOR, SCALAR], |value, scalars| Some(values::greater(value, scalars[0]))),
    of_value("clamp_max", &[VECTOR, SCALAR], |value, scalars| Some(values::lesser(value, scalars[0]))),
    // Dates.
    of_date("year", |date| date.year()),
    of_date("month", |date| date.month().into()),
    of_date("day_of_month", |date| date.day().into()),
    of_date("day_of_week", |date| date.weekday().to_sunday_zero_offset().into()),
    of_date("day_of_year", |date| date.day_of_year()),
    of_date("days_in_month", |date| date.days_in_month().into()),
    of_date("hour", |date| date.hour().into()),
    of_date("minute", |date| date.minute().into()),
    // Ranges.
    of_change("rate", Change::Rate).advising(ExpectsCounter),
    of_change("increase", Change::Increase).advising(ExpectsCounter),
    of_change("delta", Change::Delta),
    of_window("irate", &[RANGE], windows::irate),
    of_window("idelta", &[RANGE], windows::idelta),
    of_window("changes", &[RANGE], windows::changes),
    of_window("resets", &[RANGE], windows::resets),
    of_window("deriv", &[RANGE], windows::deriv),
    of_window("predict_linear", &[RANGE, SCALAR], windows::predict_linear),
    over_time::<Sum>("sum_over_time"),
    over_time::<Average>("avg_over_time"),
    over_time::<Minimum>("min_over_time"),
    over_time::<Maximum>("max_over_time"),
    of_window("stdvar_over_time", &[RANGE], |window, _| Some(Variance::of(window.values))),
    of_window("stddev_over_time", &[RANGE], |window, _| Some(Variance::of(window.values).sqrt())),
    of_window("count_over_time", &[RANGE], |window, _| Some(window.values.len() as f64)),
    of_window("present_over_time", &[RANGE], |_, _| Some(1.0)),
    of_window("first_over_time", &[RANGE], |window, _| window.values.first().copied()).keeping_name(),
    of_window("last_over_time", &[RANGE], |window, _| window.values.last().copied()).keeping_name(),
    of_window("quantile_over_time", &[SCALAR, RANGE], |window, scalars| {
        Some(quantile(scalars[0], &mut window.values.to_vec()))
    })
    .advising(ExpectsQuantile),
    // Classic histograms.
    of_buckets("histogram_quantile", &[SCALAR, VECTOR], buckets::quantile).advising(ExpectsQuantile),
    of_buckets("histogram_fraction", &[SCALAR, SCALAR, VECTOR], buckets::fraction),
    // Labels, types and order.
    special("absent", &[VECTOR], Special::Absent),
    special("absent_over_time", &[RANGE], Special::AbsentOverTime),
    special("label_join", &[VECTOR, STRING, STRING, STRING], Special::LabelJoin)
        .taking(3..=usize::MAX)
        .keeping_name(),
    special("label_replace", &[VECTOR, STRING, STRING, STRING, STRING], Special::LabelReplace).keeping_name(),
    special("sort", &[VECTOR], Special::Sort).keeping_name(),
    special("sort_desc", &[VECTOR], Special::SortDesc).keeping_name(),
    special("timestamp", &[VECTOR], Special::Timestamp).per_series(),
    special("vector", &[SCALAR], Special::Vector),
    special("scalar", &[VECTOR], Special::Scalar).returning(SCALAR),
    special("time", &[], Special::Time).returning(SCALAR),
    special("pi", &[], Special::Pi).returning(SCALAR),
    // Known, but not evaluated.
    refused("histogram_avg", &[VECTOR], NATIVE).per_series(),
    refused("histogram_count", &[VECTOR], NATIVE).per_series(),
    refused("histogram_sum", &[VECTOR], NATIVE).per_series(),
    refused("histogram_stddev", &[VECTOR], NATIVE).per_series(),
    refused("histogram_stdvar", &[VECTOR], NATIVE).per_series(),
    refused("mad_over_time", &[RANGE], EXPERIMENTAL).per_series(),
    refused("ts_of_first_over_time", &[RANGE], EXPERIMENTAL).per_series(),
    refused("ts_of_last_over_time", &[RANGE], EXPERIMENTAL).per_series(),
    refused("ts_of_min_over_time", &[RANGE], EXPERIMENTAL).per_series(),
    refused("ts_of_max_over_time", &[RANGE], EXPERIMENTAL).per_series(),
    refused("start", &[], EXPERIMENTAL).returning(SCALAR),
    refused("end", &[], EXPERIMENTAL).returning(SCALAR),
    refused("step", &[], EXPERIMENTAL).returning(SCALAR),
    refused("range", &[], EXPERIMENTAL).returning(SCALAR),
    refused("min_of", &[SCALAR, SCALAR], EXPERIMENTAL).returning(SCALAR),
    refused("max_of", &[SCALAR, SCALAR], EXPERIMENTAL).returning(SCALAR),
    refused("sort_by_label", &[VECTOR, STRING], EXPERIMENTAL).taking(1..=usize::MAX),
    refused("sort_by_label_desc", &[VECTOR, STRING], EXPERIMENTAL).taking(1..=usize::MAX),
    refused("histogram_quantiles", &[VECTOR, STRING, SCALAR], EXPERIMENTAL).taking(3..=12),
    refused("info", &[VECTOR, VECTOR], EXPERIMENTAL).taking(1..=2),
    refused("start_timestamp", &[VECTOR], EXPERIMENTAL).per_series(),
    refused("double_exponential_smoothing", &[RANGE, SCALAR, SCALAR], EXPERIMENTAL).per_series(),
    refused("holt_winters", &[RANGE, SCALAR, SCALAR], "was removed in Prometheus 3").per_series(),
];

#[test]
fn no_name_stands_twice() {
    let names = std::collections::BTreeSet::from_iter(FUNCTIONS.iter().map(|function| function.name));
    assert_eq!(names.len(), FUNCTIONS.len());
}
