//! Aggregations that make one series of each group. They take in each series as it is read.

use super::evaluator::{Evaluator, Sink, has_stale, present, string, wrong_type};
use super::table::Table;
use crate::model::plain_bound;
use crate::promql::ast::{Aggregation, AggregationOperator, Expr, LabelFilter};
use crate::promql::error::{EvalError, Evaluated};
use crate::promql::labels::Grouping;
use crate::promql::source::{STALE, is_stale};
use crate::promql::statistics::{Average, Count, Maximum, Minimum, Statistic, Sum, Variance, quantile};
use crate::promql::steps::Steps;

impl Evaluator<'_> {
    pub fn aggregation(&self, aggregation: &Aggregation, steps: Steps, sink: Sink) -> Evaluated {
        use AggregationOperator as Operator;
        let same = |result| result;
        match (aggregation.operator, &aggregation.parameter) {
            (Operator::Sum, _) => self.statistic::<Sum>(aggregation, steps, same, sink),
            (Operator::Avg, _) => self.statistic::<Average>(aggregation, steps, same, sink),
            (Operator::Min, _) => self.statistic::<Minimum>(aggregation, steps, same, sink),
            (Operator::Max, _) => self.statistic::<Maximum>(aggregation, steps, same, sink),
            (Operator::Count, _) => self.statistic::<Count>(aggregation, steps, same, sink),
            (Operator::Group, _) => self.statistic::<Count>(aggregation, steps, |_| 1.0, sink),
            (Operator::Stdvar, _) => self.statistic::<Variance>(aggregation, steps, same, sink),
            (Operator::Stddev, _) => self.statistic::<Variance>(aggregation, steps, f64::sqrt, sink),
            (Operator::Quantile, Some(phi)) => self.quantile(aggregation, phi, steps, sink),
            (Operator::CountValues, Some(label)) => {
                self.count_values(aggregation, string(label), steps, sink)
            }
            (Operator::Topk | Operator::Bottomk, Some(k)) => {
                self.best_of_each_group(aggregation, k, steps, sink)
            }
            _ => wrong_type(),
        }
    }

    fn statistic<S: Statistic>(
        &self,
        aggregation: &Aggregation,
        steps: Steps,
        finish: fn(f64) -> f64,
        sink: Sink,
    ) -> Evaluated {
        let mut grouping = grouping_of(aggregation.grouping.as_ref(), true);
        // Each group has the place of its first step in these two, which saves two allocations for each.
        let mut statistics = Vec::new();
        let mut counts = Vec::new();
        let mut groups = Table::new(&self.allowance);
        self.series(&aggregation.expr, steps, &mut |labels, row| {
            let is_present = |value: &f64| !is_stale(*value);
            let Some((first, last)) = row.iter().position(is_present).zip(row.iter().rposition(is_present))
            else {
                return Ok(());
            };
            let (&mut start, _) = groups.get_or_insert(grouping.key(&labels), |charge| {
                charge.add_steps::<(S, f64)>(steps.count)?;
                let start = counts.len();
                statistics.resize(start + steps.count, S::default());
                counts.resize(start + steps.count, 0.0);
                Ok(start)
            })?;
            let values = &row[first..=last];
            let cells = statistics[start + first..].iter_mut().zip(&mut counts[start + first..]).zip(values);
            let add = |((statistic, count), &value): ((&mut S, &mut f64), &f64)| {
                statistic.add(value);
                *count += 1.0;
            };
            // Without the filter, the processor takes several steps at once.
            if has_stale(values) {
                cells.filter(|(_, value)| is_present(value)).for_each(add);
            } else {
                cells.for_each(add);
            }
            Ok(())
        })?;
        let mut row = vec![STALE; steps.count];
        groups.drain().try_for_each(|(labels, start)| {
            for ((cell, statistic), &count) in row.iter_mut().zip(&statistics[start..]).zip(&counts[start..])
            {
                *cell = if count > 0.0 { finish(statistic.result(count)) } else { STALE };
            }
            sink(labels, &mut row)
        })
    }

    fn quantile(&self, aggregation: &Aggregation, parameter: &Expr, steps: Steps, sink: Sink) -> Evaluated {
        let phis = self.scalar(parameter, steps)?;
        // Of a φ that changes, Prometheus names only NaN and the extremes.
        let nan = phis.iter().copied().find(|phi| phi.is_nan());
        for phi in nan.map_or([Maximum::of(&phis).max(0.0), Minimum::of(&phis).min(1.0)], |nan| [nan; 2]) {
            self.annotations.check_quantile(phi, parameter);
        }
        let mut grouping = grouping_of(aggregation.grouping.as_ref(), true);
        let mut groups = Table::new(&self.allowance);
        self.series(&aggregation.expr, steps, &mut |labels, row| {
            let (group, charge) =
                groups.get_or_insert(grouping.key(&labels), |charge| charge.row(Vec::new(), steps.count))?;
            // Each list may have just doubled.
            charge.add_steps::<[f64; 2]>(steps.count)?;
            present(row).for_each(|(step, value)| group[step].push(value));
            Ok(())
        })?;
        for (labels, group) in groups.drain() {
            let mut row = Vec::with_capacity(steps.count);
            for (mut values, phi) in group.into_iter().zip(&phis) {
                self.allowance.work(values.len())?;
                row.push(if values.is_empty() { STALE } else { quantile(*phi, &mut values) });
            }
            sink(labels, &mut row)?;
        }
        Ok(())
    }

    fn count_values(&self, aggregation: &Aggregation, label: &str, steps: Steps, sink: Sink) -> Evaluated {
        if label.is_empty() {
            return EvalError::invalid("invalid label name \"\"");
        }
        let filter = aggregation.grouping.as_ref();
        let keeps_listed = filter.is_none_or(|filter| filter.keeps_listed);
        let mut grouping = Grouping::new(listed(filter).chain(keeps_listed.then_some(label)), keeps_listed);
        let mut counts = Table::new(&self.allowance);
        self.series(&aggregation.expr, steps, &mut |labels, row| {
            for (step, value) in present(row) {
                self.allowance.work(labels.bytes())?;
                let labels = labels.with(label, &plain_bound(value));
                let (count, _) =
                    counts.get_or_insert(grouping.key(&labels), |charge| charge.row(STALE, steps.count))?;
                count[step] = if is_stale(count[step]) { 1.0 } else { count[step] + 1.0 };
            }
            Ok(())
        })?;
        counts.hand_on(sink)
    }
}

/// With no filter, an aggregation is `by ()`, which keeps the listed labels, and a vector match is `ignoring ()`.
pub fn grouping_of(filter: Option<&LabelFilter>, keeps_listed_by_default: bool) -> Grouping<'_> {
    Grouping::new(listed(filter), filter.map_or(keeps_listed_by_default, |filter| filter.keeps_listed))
}

fn listed(filter: Option<&LabelFilter>) -> impl Iterator<Item = &str> {
    filter.into_iter().flat_map(|filter| &filter.labels).map(|label| label.value.as_str())
}
