//! Picks the code for each node, and keeps the promise that no two series of a node have the same labels.

use super::Options;
use super::allowance::Allowance;
use super::annotations::Annotations;
use super::table::Table;
use crate::model::NAME_LABEL;
use crate::promql::ast::{AggregationOperator, BinaryOperator, Cardinality, Expr, ExprKind, ValueType};
use crate::promql::error::{EvalError, Evaluated};
use crate::promql::labels::SeriesLabels;
pub(super) use crate::promql::source::Sink;
use crate::promql::source::{STALE, Source, is_stale};
use crate::promql::steps::Steps;

pub const SAME_LABELS: &str = "vector cannot contain metrics with the same labelset";

pub struct Evaluator<'a> {
    /// Those of the whole query. A method's own `steps` may be a slice of them, or a subquery's.
    pub query_steps: Steps,
    pub source: &'a dyn Source,
    pub options: &'a Options,
    pub allowance: Allowance,
    pub annotations: Annotations<'a>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        text: &'a str,
        query_steps: Steps,
        source: &'a dyn Source,
        options: &'a Options,
    ) -> Evaluator<'a> {
        Evaluator {
            query_steps,
            source,
            options,
            allowance: Allowance::new(options),
            annotations: Annotations::new(text),
        }
    }

    /// Evaluates an instant vector. A scalar is one series with no labels.
    pub fn series(&self, expr: &Expr, steps: Steps, sink: Sink) -> Evaluated {
        if expr.value_type() == ValueType::Scalar {
            return sink(SeriesLabels::default(), &mut self.scalar(expr, steps)?);
        }
        // For the few rows that a node works in, and those of its scalar arguments.
        let mut charge = self.allowance.charge();
        charge.add_steps::<[f64; 4]>(steps.count)?;
        self.allowance.work(steps.count)?;
        if let Some(outcome) = self.source.evaluate(expr, steps, sink) {
            return outcome;
        }
        match &expr.kind {
            ExprKind::Selector(selector) => self.latest_samples(selector, steps, false, sink),
            ExprKind::Call(call) => self.call(expr, call, steps, sink),
            ExprKind::Aggregation(aggregation) => self.aggregation(aggregation, steps, sink),
            ExprKind::Binary(binary) => self.binary(binary, steps, sink),
            ExprKind::Negation(inner) => self.map_values(inner, steps, |_, value| Some(-value), sink),
            ExprKind::Parentheses(inner) => self.series(inner, steps, sink),
            _ => wrong_type(),
        }
    }

    /// A scalar's value at each step.
    pub fn scalar(&self, expr: &Expr, steps: Steps) -> Evaluated<Vec<f64>> {
        let mut charge = self.allowance.charge();
        charge.add_steps::<[f64; 2]>(steps.count)?;
        self.allowance.work(steps.count)?;
        match &expr.kind {
            ExprKind::Number(number) => Ok(vec![*number; steps.count]),
            ExprKind::Call(call) => self.scalar_call(call, steps),
            ExprKind::Binary(binary) => {
                let pairs =
                    self.scalar(&binary.left, steps)?.into_iter().zip(self.scalar(&binary.right, steps)?);
                Ok(pairs.map(|(left, right)| binary.operator.apply(left, right)).collect())
            }
            ExprKind::Negation(inner) => {
                Ok(self.scalar(inner, steps)?.into_iter().map(|value| -value).collect())
            }
            ExprKind::Parentheses(inner) => self.scalar(inner, steps),
            _ => wrong_type(),
        }
    }

    /// Changes each value of `expr`, given its step, and drops the metric's name.
    pub fn map_values(
        &self,
        expr: &Expr,
        steps: Steps,
        mut change: impl FnMut(usize, f64) -> Option<f64>,
        sink: Sink,
    ) -> Evaluated {
        self.merge_equal_labels(!has_one_name(expr), sink, |sink| {
            self.series(expr, steps, &mut |labels, row| {
                change_values(row, &mut change);
                sink(labels.without_name(), row)
            })
        })
    }

    /// For a node that changes labels. Series that come to have the same labels are one, unless they meet at a step.
    pub fn merge_equal_labels(
        &self,
        may_be_equal: bool,
        sink: Sink,
        produce: impl FnOnce(Sink) -> Evaluated,
    ) -> Evaluated {
        if !may_be_equal {
            return produce(sink);
        }
        let mut rows = Table::new(&self.allowance);
        produce(&mut |labels, row| rows.merge_row(&labels, row, SAME_LABELS))?;
        rows.hand_on(sink)
    }
}

impl Table<'_, Vec<f64>> {
    /// Fails with the message `if_taken` if the labels already have a value at one of the row's steps.
    pub fn merge_row(&mut self, labels: &SeriesLabels, row: &[f64], if_taken: &str) -> Evaluated {
        if is_empty(row) {
            return Ok(());
        }
        let (merged, _) = self.get_or_insert(labels.key(), |charge| charge.row(STALE, row.len()))?;
        for (step, value) in present(row) {
            if !is_stale(std::mem::replace(&mut merged[step], value)) {
                return EvalError::invalid(if_taken);
            }
        }
        Ok(())
    }

    pub fn hand_on(mut self, sink: Sink) -> Evaluated {
        self.drain().try_for_each(|(labels, mut row)| sink(labels, &mut row))
    }
}

/// The steps at which a row has a value, with that value.
#[inline]
pub fn present(row: &[f64]) -> impl Iterator<Item = (usize, f64)> {
    row.iter().copied().enumerate().filter(|(_, value)| !is_stale(*value))
}

/// It does not stop at the first, since that would be slower where there is none.
pub fn has_stale(row: &[f64]) -> bool {
    row.iter().fold(false, |is_any, &value| is_any | is_stale(value))
}

pub fn is_empty(row: &[f64]) -> bool {
    present(row).next().is_none()
}

#[inline]
pub fn change_values(row: &mut [f64], mut change: impl FnMut(usize, f64) -> Option<f64>) {
    for (step, value) in row.iter_mut().enumerate() {
        if !is_stale(*value) {
            *value = change(step, *value).unwrap_or(STALE);
        }
    }
}

/// The value of an argument whose type is string.
pub fn string(expr: &Expr) -> &str {
    expr.as_string().map_or("", |text| &text.value)
}

/// The parser has checked all types, so only a variable can get here.
pub fn wrong_type<T>() -> Evaluated<T> {
    EvalError::invalid("a query with a variable in it cannot be evaluated")
}

/// True only if all series have the same name, or none. Dropping it then makes no two series equal.
pub fn has_one_name(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Selector(selector) => selector.exact_name().is_some(),
        ExprKind::Subquery(subquery) => has_one_name(&subquery.expr),
        ExprKind::Parentheses(inner) => has_one_name(inner),
        ExprKind::Call(call) if call.function.keeps_name => {
            let sets_name = call.arguments.get(1).is_some_and(|label| string(label) == NAME_LABEL);
            !sets_name && has_one_name(&call.arguments[0])
        }
        ExprKind::Aggregation(aggregation) => {
            let groups_by_name =
                aggregation.grouping.as_ref().is_some_and(|grouping| grouping.lists(NAME_LABEL));
            let keeps_name = groups_by_name || aggregation.operator.chooses();
            aggregation.operator != AggregationOperator::CountValues
                && (!keeps_name || has_one_name(&aggregation.expr))
        }
        ExprKind::Binary(binary) => match binary.operator {
            BinaryOperator::Or => false,
            BinaryOperator::And | BinaryOperator::Unless => has_one_name(&binary.left),
            _ if binary.is_filter() => {
                matches!(binary.cardinality, Cardinality::OneToOne)
                    && has_one_name(&binary.left)
                    && has_one_name(&binary.right)
            }
            _ => binary.cardinality.copied_labels().iter().all(|label| label.value != NAME_LABEL),
        },
        _ => true,
    }
}
