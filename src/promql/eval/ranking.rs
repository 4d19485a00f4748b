//! `topk` and `bottomk`. They hold only the best series so far of each group and step.

use std::collections::BinaryHeap;

use super::aggregation::grouping_of;
use super::evaluator::{Evaluator, Sink, is_empty, present};
use super::table::Table;
use crate::promql::ast::{Aggregation, AggregationOperator, Expr};
use crate::promql::error::{EvalError, Evaluated};
use crate::promql::labels::SeriesLabels;
use crate::promql::source::STALE;
use crate::promql::steps::Steps;

/// The better sorts first, so a heap has the worst on top. Of equal values, the one that was read first wins.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    rank: i64,
    arrival: usize,
    value_bits: u64,
    labels: SeriesLabels,
}

/// A number that sorts as the value should. NaN comes last in either direction.
#[inline]
pub fn rank_of(value: f64, is_descending: bool) -> i64 {
    let magnitude = value.abs().to_bits().cast_signed();
    match value {
        _ if value.is_nan() => i64::MAX,
        _ if (value < 0.0) != is_descending => -magnitude,
        _ => magnitude,
    }
}

impl Evaluator<'_> {
    pub fn best_of_each_group(
        &self,
        aggregation: &Aggregation,
        k: &Expr,
        steps: Steps,
        sink: Sink,
    ) -> Evaluated {
        let places = places(&self.scalar(k, steps)?)?;
        let is_descending = aggregation.operator == AggregationOperator::Topk;
        let mut grouping = grouping_of(aggregation.grouping.as_ref(), true);
        let mut groups = Table::new(&self.allowance);
        let mut arrival = 0;
        self.series(&aggregation.expr, steps, &mut |labels, row| {
            if is_empty(row) {
                return Ok(());
            }
            arrival += 1;
            let (group, charge) = groups
                .get_or_insert(grouping.key(&labels), |charge| charge.row(BinaryHeap::new(), steps.count))?;
            let mut has_new_place = false;
            for (step, value) in present(row) {
                let rank = rank_of(value, is_descending);
                let candidate =
                    || Candidate { rank, arrival, value_bits: value.to_bits(), labels: labels.clone() };
                if group[step].len() < places[step] {
                    // The heap may double.
                    charge.add_steps::<[Candidate; 2]>(1)?;
                    has_new_place = true;
                    group[step].push(candidate());
                } else if let Some(mut worst) = group[step].peek_mut().filter(|worst| rank < worst.rank) {
                    *worst = candidate();
                }
            }
            charge.add(if has_new_place { labels.bytes() } else { 0 })
        })?;

        let mut chosen = Table::new(&self.allowance);
        for (step, best) in groups.drain().flat_map(|(_, group)| group.into_iter().enumerate()) {
            self.allowance.work(best.len())?;
            for Candidate { labels, value_bits, .. } in best.into_sorted_vec() {
                let (row, _) = chosen.get_or_insert(labels.key(), |charge| charge.row(STALE, steps.count))?;
                row[step] = f64::from_bits(value_bits);
            }
        }
        drop(groups);
        chosen.hand_on(sink)
    }
}

/// How many series of a group are chosen at each step.
fn places(k: &[f64]) -> Evaluated<Vec<usize>> {
    if k.iter().any(|k| k.is_nan()) {
        return EvalError::invalid("Parameter value is NaN");
    }
    match k.iter().find(|k| **k >= i64::MAX as f64) {
        Some(&k) => {
            EvalError::invalid(format!("Scalar value {} overflows int64", crate::model::normalized_bound(k)))
        }
        None => Ok(k.iter().map(|k| *k as usize).collect()),
    }
}
