//! How far back a query reads when its dashboard opens.

use std::collections::BTreeSet;
use std::time::Duration;

use super::variant::variants;
use crate::author::queries::sources::Query;
use crate::model::parse_duration;
use crate::promql::ast::{At, DurationExpr, Expr, ExprKind, ValueType};
use crate::promql::variables;

/// Counted from the end of the dashboard's time range. The error says why no duration covers it.
pub fn lookback(query: &Query) -> Result<Duration, String> {
    let mut seconds: f64 = 0.0;
    for variant in variants(query, &BTreeSet::new())? {
        seconds = seconds.max(seconds_back(&variant.tree, query)?);
    }
    if let Some(shift) = &query.time_shift {
        let shift = with_opening_values(query, shift);
        let duration =
            parse_duration(shift.trim()).map_err(|_| format!("its panel has the time shift {shift}"))?;
        seconds += duration.as_secs_f64();
    }
    Duration::try_from_secs_f64(seconds).map_err(|_| "it looks back without end".into())
}

/// Whether the query has a range or a subquery.
pub fn has_range(query: &Query) -> bool {
    let variants = variants(query, &BTreeSet::new()).unwrap_or_default();
    let mut nodes = variants.iter().flat_map(|variant| variant.tree.nodes());
    nodes.any(|node| node.value_type() == ValueType::RangeVector)
}

fn seconds_back(node: &Expr, query: &Query) -> Result<f64, String> {
    let mut below: f64 = 0.0;
    for child in node.kind.children() {
        below = below.max(seconds_back(child, query)?);
    }
    let (range, modifiers) = match &node.kind {
        ExprKind::Selector(selector) => (selector.range.as_ref(), &selector.modifiers),
        ExprKind::Subquery(subquery) => (Some(&subquery.range), &subquery.modifiers),
        _ => return Ok(below),
    };
    if matches!(modifiers.at, Some(At::Milliseconds(_))) {
        return Err("it asks for a fixed time with `@`".into());
    }
    let own: f64 = range.into_iter().chain(&modifiers.offset).map(|duration| seconds(duration, query)).sum();
    Ok(below + own)
}

/// What depends on the panel's width, such as `$__interval`, counts as nothing.
fn seconds(duration: &DurationExpr, query: &Query) -> f64 {
    let of_text = |text: &str| {
        let text = with_opening_values(query, text);
        parse_duration(&text).map_or_else(|_| text.parse().unwrap_or(0.0), |duration| duration.as_secs_f64())
    };
    let operand = |operands: &[DurationExpr; 2], index: usize| seconds(&operands[index], query);
    match duration {
        DurationExpr::Seconds(seconds) => *seconds,
        DurationExpr::Step => 0.0,
        DurationExpr::Range => of_text("$__range"),
        DurationExpr::Variable(text) => of_text(&text.value),
        DurationExpr::Arithmetic(operator, both) => operator.apply(operand(both, 0), operand(both, 1)),
        DurationExpr::MinOf(both) => operand(both, 0).min(operand(both, 1)),
        DurationExpr::MaxOf(both) => operand(both, 0).max(operand(both, 1)),
    }
}

/// Fills in only values that could be a duration, or a part of one.
fn with_opening_values(query: &Query, text: &str) -> String {
    let time_range = || parse_duration(query.time_range.as_ref()?).ok();
    variables::replace(text, |reference| {
        let value = match variables::name(reference) {
            "__range" => query.time_range.clone(),
            "__range_s" => time_range().map(|range| range.as_secs().to_string()),
            "__range_ms" => time_range().map(|range| range.as_millis().to_string()),
            name => query.opening_values.get(name).cloned(),
        };
        let is_plain = |value: &String| value.len() <= 20 && value.chars().all(|c| c.is_ascii_alphanumeric());
        value.filter(is_plain).unwrap_or_else(|| reference.to_owned())
    })
}
