//! Which times a query reads, without evaluating it.

use std::ops::RangeInclusive;

use super::ast::{At, DurationExpr, Expr, ExprKind, TimeModifiers};
use super::steps::Steps;

/// From the start of the earliest window to the end of the latest, in milliseconds. An instant vector selector
/// counts with its own time, and not with its lookback. `None` if the query has no selector.
pub fn times_read(query: &Expr, steps: Steps) -> Option<RangeInclusive<i64>> {
    let [first, last] = read_between(query, [steps.start, steps.time(steps.count - 1)], steps)?;
    Some(first..=last)
}

/// Whether it has `@`, `step()` or `range()`. If not, any of its steps can be evaluated without the others.
pub fn depends_on_query_range(query: &Expr) -> bool {
    query.nodes().filter_map(durations).any(|(range, modifiers, step)| {
        let mut all = range.into_iter().chain(&modifiers.offset).chain(step);
        modifiers.at.is_some() || all.any(|duration| duration.seconds(None).is_none())
    })
}

/// The range, the modifiers and the step of a selector or a subquery.
fn durations(node: &Expr) -> Option<(Option<&DurationExpr>, &TimeModifiers, Option<&DurationExpr>)> {
    match &node.kind {
        ExprKind::Selector(selector) => Some((selector.range.as_ref(), &selector.modifiers, None)),
        ExprKind::Subquery(inner) => Some((Some(&inner.range), &inner.modifiers, inner.step.as_ref())),
        _ => None,
    }
}

fn read_between(node: &Expr, mut times: [i64; 2], steps: Steps) -> Option<[i64; 2]> {
    if let Some((range, modifiers, _)) = durations(node) {
        let milliseconds = |duration: Option<&DurationExpr>| {
            let seconds = duration.and_then(|duration| duration.seconds(Some(steps.step_and_range())));
            (seconds.unwrap_or(0.0) * 1000.0).round() as i64
        };
        let ends = match modifiers.at {
            Some(At::Milliseconds(time)) => [time; 2],
            Some(At::Start) => [steps.start; 2],
            Some(At::End) => [steps.end; 2],
            Some(At::Variable) | None => times,
        };
        let [first, last] = ends.map(|time| time.saturating_sub(milliseconds(modifiers.offset.as_ref())));
        times = [first.saturating_sub(milliseconds(range).max(0)), last];
    }
    if let ExprKind::Selector(_) = node.kind {
        return Some(times);
    }
    let of_children = node.kind.children().into_iter().filter_map(|child| read_between(child, times, steps));
    of_children.reduce(|one, other| [one[0].min(other[0]), one[1].max(other[1])])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::promql::parse;

    #[test]
    fn windows_offsets_and_subqueries_add_up() {
        let steps = Steps::range(1_000_000, 2_000_000, 100_000).unwrap();
        for (text, seconds, depends) in [
            ("x", Some([1000, 2000]), false),
            ("rate(x[1m] offset 10s) / y offset -5s", Some([930, 2005]), false),
            ("max_over_time(rate(x[1m])[2m:] offset 1m)", Some([760, 1940]), false),
            ("rate(x[step()] @ end())", Some([1900, 2000]), true),
            ("x @ 5", Some([5, 5]), true),
            ("vector(1)", None, false),
        ] {
            let query = parse(text).unwrap();
            let read = times_read(&query, steps).map(|times| [times.start() / 1000, times.end() / 1000]);
            assert_eq!((read, depends_on_query_range(&query)), (seconds, depends), "{text}");
        }
    }
}
