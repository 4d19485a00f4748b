//! Puts the answer together, from as many slices of the steps as it takes to keep the tables small.

use super::ResultSeries;
use super::evaluator::{Evaluator, is_empty, present};
use super::table::Table;
use crate::promql::ast::{AggregationOperator, BinaryOperator, Cardinality, Expr, ExprKind, ValueType};
use crate::promql::error::{EvalError, Evaluated};
use crate::promql::functions::{Body, Special};

impl Evaluator<'_> {
    /// It first tries all steps at once, which suits most queries. A try that fails stops early, so it costs little.
    pub fn all_steps(&self, query: &Expr) -> Evaluated<Vec<ResultSeries>> {
        let steps = self.query_steps;
        let fewest = self.fewest_steps_in_slice(query);
        let slice_limit = self.options.slice_bytes.min(self.allowance.limit() / 2);
        let mut answer = Table::<Vec<(i64, f64)>>::new(&self.allowance);
        let mut done = 0;
        let mut most = steps.count;
        while done < steps.count {
            let slice = steps.slice(done, most.min(steps.count - done));
            self.allowance.slice_limit.set((slice.count > fewest).then_some(slice_limit));
            let outcome = self.series(query, slice, &mut |labels, row| {
                if is_empty(row) {
                    return Ok(());
                }
                let (samples, _) = answer.get_or_insert(labels.key(), |_| Ok(Vec::new()))?;
                // A try that failed may have given some of these steps already, and with the same values.
                let known = samples.last().map(|(time, _)| *time);
                let new = || {
                    present(row)
                        .map(|(step, value)| (slice.time(step), value))
                        .filter(|(time, _)| Some(*time) > known)
                };
                let count = new().count();
                self.allowance.add_to_answer(count * size_of::<(i64, f64)>())?;
                samples.reserve_exact(count);
                samples.extend(new());
                Ok(())
            });
            match outcome {
                Ok(()) => done += slice.count,
                Err(EvalError::SliceTooLarge) => most = fewest.max(slice.count.div_ceil(2)),
                Err(error) => return Err(error),
            }
        }
        let mut series =
            Vec::from_iter(answer.drain().map(|(labels, samples)| ResultSeries { labels, samples }));
        drop(answer);
        self.allowance
            .add_to_answer(series.iter().map(|one| one.labels.bytes() + size_of::<ResultSeries>()).sum())?;
        if !steps.is_instant() || !is_ordered(query) {
            series.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        }
        Ok(series)
    }

    /// Each slice evaluates a subquery over its whole range again, so a shorter one would save little memory, and
    /// cost much time.
    fn fewest_steps_in_slice(&self, query: &Expr) -> usize {
        let range = |node: &Expr| match &node.kind {
            ExprKind::Subquery(subquery) => self.milliseconds(&subquery.range, true).ok(),
            _ => None,
        };
        let longest = query.nodes().filter_map(range).max().unwrap_or(0);
        (longest / self.query_steps.interval.max(1)).max(1) as usize
    }
}

/// Whether `sort`, `topk` or the like has given the series an order that reaches the answer.
fn is_ordered(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Call(call) => {
            matches!(call.function.body, Body::Special(Special::Sort | Special::SortDesc))
                || call.arguments.first().is_some_and(is_ordered)
        }
        ExprKind::Aggregation(aggregation) => {
            matches!(aggregation.operator, AggregationOperator::Topk | AggregationOperator::Bottomk)
        }
        ExprKind::Binary(binary) => {
            let follows_right = binary.left.value_type() == ValueType::Scalar
                || matches!(binary.cardinality, Cardinality::OneToMany(_));
            match binary.operator {
                BinaryOperator::Or => is_ordered(&binary.left) || is_ordered(&binary.right),
                _ => is_ordered(if follows_right { &binary.right } else { &binary.left }),
            }
        }
        ExprKind::Negation(inner) | ExprKind::Parentheses(inner) => is_ordered(inner),
        _ => false,
    }
}
