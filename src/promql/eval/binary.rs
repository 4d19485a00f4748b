//! Operators between a vector and a scalar, and the set operators.

use super::aggregation::grouping_of;
use super::evaluator::{Evaluator, Sink, change_values, present};
use super::table::Table;
use crate::promql::ast::{Binary, BinaryOperator, ValueType};
use crate::promql::error::Evaluated;
use crate::promql::labels::{Grouping, SeriesLabels};
use crate::promql::steps::Steps;

impl Evaluator<'_> {
    pub fn binary(&self, binary: &Binary, steps: Steps, sink: Sink) -> Evaluated {
        if binary.operator.is_set_operator() {
            self.set_operation(binary, steps, sink)
        } else if [&binary.left, &binary.right].iter().any(|side| side.value_type() == ValueType::Scalar) {
            self.with_scalar(binary, steps, sink)
        } else {
            self.match_vectors(binary, steps, sink)
        }
    }

    fn with_scalar(&self, binary: &Binary, steps: Steps, sink: Sink) -> Evaluated {
        let is_vector_left = binary.right.value_type() == ValueType::Scalar;
        let (vector, scalar) =
            if is_vector_left { (&binary.left, &binary.right) } else { (&binary.right, &binary.left) };
        let scalar = self.scalar(scalar, steps)?;
        let apply = |step: usize, value| match is_vector_left {
            true => binary.operator.apply(value, scalar[step]),
            false => binary.operator.apply(scalar[step], value),
        };
        if !binary.is_filter() {
            return self.map_values(vector, steps, |step, value| Some(apply(step, value)), sink);
        }
        self.series(vector, steps, &mut |labels, row| {
            change_values(row, |step, value| (apply(step, value) == 1.0).then_some(value));
            sink(labels, row)
        })
    }

    fn set_operation(&self, binary: &Binary, steps: Steps, sink: Sink) -> Evaluated {
        let grouping = grouping_of(binary.matching.as_ref(), false);
        let mut presence = Presence { grouping, groups: Table::new(&self.allowance) };
        if binary.operator != BinaryOperator::Or {
            self.series(&binary.right, steps, &mut |labels, row| presence.add(&labels, row))?;
            return self.series(&binary.left, steps, &mut |labels, row| {
                presence.keep_where(binary.operator == BinaryOperator::And, &labels, row);
                sink(labels, row)
            });
        }
        // A series may come from the left at one step, and from the right at another.
        self.merge_equal_labels(true, sink, |sink| {
            self.series(&binary.left, steps, &mut |labels, row| {
                presence.add(&labels, row)?;
                sink(labels, row)
            })?;
            self.series(&binary.right, steps, &mut |labels, row| {
                presence.keep_where(false, &labels, row);
                sink(labels, row)
            })
        })
    }
}

/// At which steps one side has a series in each match group.
struct Presence<'a> {
    grouping: Grouping<'a>,
    groups: Table<'a, Vec<bool>>,
}

impl Presence<'_> {
    fn add(&mut self, labels: &SeriesLabels, row: &[f64]) -> Evaluated {
        let (group, _) =
            self.groups.get_or_insert(self.grouping.key(labels), |charge| charge.row(false, row.len()))?;
        present(row).for_each(|(step, _)| group[step] = true);
        Ok(())
    }

    /// Clears the other steps of a row of the other side.
    fn keep_where(&mut self, is_present: bool, labels: &SeriesLabels, row: &mut [f64]) {
        let group = self.groups.get(self.grouping.key(labels));
        change_values(row, |step, value| {
            (group.as_ref().is_some_and(|group| group[step]) == is_present).then_some(value)
        });
    }
}
