//! The few ways in which our outcome may differ from that of Prometheus 3.5.

use std::sync::LazyLock;

use promprune::promql::ast::{Expr, ExprKind};
use promprune::promql::parse;
use regex::Regex;

use crate::support::promql::{Outcome, Refusal, Times};

/// A version is that under which Prometheus's changelog lists the change. We do as it has done since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exception {
    /// `topk` or `bottomk` took another series of the same value.
    Tie,
    /// The query has two errors, and we met the other one first.
    OtherError,
    /// 3.6 refuses NaN as the `k` of `topk` in other words, and even with no series.
    NanParameter,
    /// 3.7 gives no empty metric name in an annotation on a histogram.
    EmptyMetricName,
    /// 3.9 refuses a many-to-one match even if a comparison leaves out all but one pair.
    FilteredMatch,
    /// 3.9 joins series that never meet at a step, when `-` or a `label_` function gives them the same labels.
    JoinedSeries,
    /// 3.12 warns of `sort` in a range query.
    SortWarning,
    /// Prometheus places an annotation on a subquery at 1:1, and we at the subquery.
    PlaceOfSubquery,
    /// Prometheus, still in 3.14, selects the series of `timestamp(x @ T offset D)` with the offset, and their
    /// samples without it.
    TimestampWithOffset,
    /// Prometheus, still in 3.14, keeps the first step's parameter in `topk(time(), x @ T)`, and lets the time of an
    /// `@` in a parameter move with the steps.
    FrozenParameter,
}

impl Exception {
    pub fn is_about_annotations(self) -> bool {
        matches!(self, Exception::EmptyMetricName | Exception::SortWarning | Exception::PlaceOfSubquery)
    }

    pub fn for_outcomes(text: &str, times: Times, ours: &Outcome, theirs: &Outcome) -> Option<Exception> {
        let query = parse(text).ok()?;
        let has = |is_wanted: fn(&Expr) -> bool| query.nodes().any(is_wanted);
        let has_steps = matches!(times, Times::Range { .. }) || has(is_subquery);
        match (ours, theirs) {
            (Err(Refusal::Failed(ours)), _) if ours == "Parameter value is NaN" && has(may_choose_nan) => {
                Some(Exception::NanParameter)
            }
            (Err(Refusal::Failed(ours)), Ok(_)) if ours.starts_with("multiple matches") && has(is_filter) => {
                Some(Exception::FilteredMatch)
            }
            (Ok(_), Err(Refusal::Failed(theirs)))
                if theirs.ends_with("same labelset") && has_steps && has(changes_labels) =>
            {
                Some(Exception::JoinedSeries)
            }
            _ if has(is_timestamp_with_at_and_offset) => Some(Exception::TimestampWithOffset),
            _ if has_steps && has(has_frozen_parameter) => Some(Exception::FrozenParameter),
            _ => None,
        }
    }

    /// Each with the part of an annotation that is not compared: its match, but for the group `kept`.
    pub fn for_annotations(query: &Expr, times: Times) -> Vec<(Exception, &'static Regex)> {
        static SORT: LazyLock<Regex> = LazyLock::new(|| Regex::new(".*sort is ineffective.*").unwrap());
        // From its second step on, `histogram_quantile` has lost the name.
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?<kept>quantile\)) for metric name "[^"]*"| for metric name """#).unwrap()
        });
        static PLACE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?<kept>might not be a counter.*) \(1:\d+\)").unwrap());
        static NAMELESS_PLACE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?<kept>quantile\)) \(1:\d+\)").unwrap());
        let mut exceptions = vec![(Exception::EmptyMetricName, &*NAME)];
        // Equal messages keep one place, and without the name more of them are equal.
        if query.nodes().filter(|node| calls(node, "histogram_quantile")).count() > 1 {
            exceptions.push((Exception::EmptyMetricName, &NAMELESS_PLACE));
        }
        if matches!(times, Times::Range { .. }) {
            exceptions.push((Exception::SortWarning, &SORT));
        }
        if query.nodes().any(is_subquery) {
            exceptions.push((Exception::PlaceOfSubquery, &PLACE));
        }
        exceptions
    }
}

fn is_subquery(node: &Expr) -> bool {
    matches!(node.kind, ExprKind::Subquery(_))
}

fn is_filter(node: &Expr) -> bool {
    matches!(&node.kind, ExprKind::Binary(binary) if binary.is_filter())
}

fn calls(node: &Expr, name: &str) -> bool {
    matches!(&node.kind, ExprKind::Call(call) if call.function.name == name)
}

fn changes_labels(node: &Expr) -> bool {
    calls(node, "label_replace") || calls(node, "label_join") || matches!(node.kind, ExprKind::Negation(_))
}

fn may_choose_nan(node: &Expr) -> bool {
    let ExprKind::Aggregation(aggregation) = &node.kind else { return false };
    aggregation.operator.chooses()
        && aggregation.parameter.as_ref().and_then(Expr::as_number).is_none_or(f64::is_nan)
}

fn is_timestamp_with_at_and_offset(node: &Expr) -> bool {
    calls(node, "timestamp")
        && node.kind.children()[0]
            .as_selector()
            .is_some_and(|selector| selector.modifiers.at.is_some() && selector.modifiers.offset.is_some())
}

fn has_frozen_parameter(node: &Expr) -> bool {
    let ExprKind::Aggregation(aggregation) = &node.kind else { return false };
    let Some(parameter) = &aggregation.parameter else { return false };
    let has_at = |node: &Expr| match &node.kind {
        ExprKind::Selector(selector) => selector.modifiers.at.is_some(),
        ExprKind::Subquery(subquery) => subquery.modifiers.at.is_some(),
        _ => false,
    };
    parameter.nodes().any(has_at) || (changes_with_time(parameter) && !changes_with_time(&aggregation.expr))
}

fn changes_with_time(node: &Expr) -> bool {
    match &node.kind {
        ExprKind::Selector(selector) => selector.modifiers.at.is_none(),
        ExprKind::Subquery(subquery) => subquery.modifiers.at.is_none(),
        _ => calls(node, "time") || node.kind.children().into_iter().any(changes_with_time),
    }
}
