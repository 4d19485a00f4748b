//! Turns `sum(avg by (a) (x))` into `sum(x)`, where each inner group has one series.

use crate::promql::ast::{Aggregation, AggregationOperator, Expr, ExprKind, Span};
use crate::promql::{Edit, label_name};
use crate::query_check::{Metric, Sample};
use crate::rules::{is_on_one_target, is_part_label};

/// Changes the tree, and gives the edits that do the same to its text. They leave the selectors alone.
pub fn make_sums_plain(tree: &mut Expr, sample: &Sample) -> Vec<Edit> {
    let mut edits = Vec::new();
    tree.visit_mut(&mut |node| {
        if let ExprKind::Aggregation(outer) = &mut node.kind
            && let Some(plain) = plain_sum(outer, sample)
        {
            edits.extend(around_selector(&node.span, &plain));
            **outer = plain;
        }
    });
    edits
}

fn plain_sum(outer: &Aggregation, sample: &Sample) -> Option<Aggregation> {
    use AggregationOperator::{Avg, Max, Min, Sum};
    let ExprKind::Aggregation(inner) = &outer.expr.without_parentheses().kind else { return None };
    if outer.operator != Sum || ![Avg, Min, Max].contains(&inner.operator) {
        return None;
    }
    let selector = inner.expr.as_selector().filter(|selector| selector.modifiers.is_empty())?;
    let metric = sample.metric(selector.exact_name()?)?;
    by_labels(outer)?;
    let groups = by_labels(inner)?;
    if !has_one_series_in_each_group(sample, metric, &groups) {
        return None;
    }
    let mut grouping = outer.grouping.clone();
    if let Some(grouping) = &mut grouping {
        // A label that the inner aggregation removed never reached the outer one.
        grouping.labels.retain(|label| groups.contains(&label.value.as_str()));
    }
    Some(Aggregation { operator: Sum, grouping, parameter: None, expr: inner.expr.clone() })
}

/// `None` for `without`, or if a variable gives a label.
fn by_labels(aggregation: &Aggregation) -> Option<Vec<&str>> {
    let Some(grouping) = &aggregation.grouping else { return Some(Vec::new()) };
    let is_fixed = grouping.keeps_listed && grouping.labels.iter().all(|label| !label.has_variable);
    is_fixed.then(|| grouping.labels.iter().map(|label| label.value.as_str()).collect())
}

/// Writes the sum anew, before and after its selector.
fn around_selector(whole: &Span, sum: &Aggregation) -> [Edit; 2] {
    let by: Vec<_> = by_labels(sum).into_iter().flatten().map(label_name).collect();
    let opening = if by.is_empty() { "sum(".into() } else { format!("sum by ({}) (", by.join(", ")) };
    [Edit::new(whole.start..sum.expr.span.start, opening), Edit::new(sum.expr.span.end..whole.end, ")")]
}

fn has_one_series_in_each_group(sample: &Sample, metric: &Metric, labels: &[&str]) -> bool {
    // Another target, or a later scrape, may have another part of the same whole.
    let names_every_part =
        metric.labels.iter().all(|label| labels.contains(&label.as_str()) || !is_part_label(label));
    // A sample of one target cannot show that the others lack its series.
    let no_other_target_has_them = metric.lists.len() > 1 || is_on_one_target(labels);
    names_every_part
        && no_other_target_has_them
        && labels.iter().all(|label| metric.labels.contains(*label))
        && sample.count_combinations(metric, labels) == sample.series_count(metric)
}
