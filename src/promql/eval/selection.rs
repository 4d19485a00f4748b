//! Selectors and subqueries: which times they look at, and the samples that they find there.

use std::ops::Range;
use std::time::Duration;

use super::ResultSeries;
use super::evaluator::{Evaluator, Sink, has_stale, present, wrong_type};
use crate::promql::ast::{At, DurationExpr, Expr, ExprKind, TimeModifiers, VectorSelector};
use crate::promql::error::{EvalError, Evaluated};
use crate::promql::labels::SeriesLabels;
use crate::promql::source::{Batch, STALE, Windows, is_stale};
use crate::promql::steps::Steps;

/// One series of a range vector, without its stale markers.
pub struct RangeSeries<'a> {
    pub labels: &'a SeriesLabels,
    pub times: &'a [i64],
    pub values: &'a [f64],
    pub windows: Windows,
    /// For each step, the positions of the samples in its window.
    pub positions: &'a [Range<usize>],
}

type BatchSink<'a> = &'a mut dyn FnMut(Batch) -> Evaluated;

impl Evaluator<'_> {
    /// An instant vector selector. With `needs_only_time`, it gives the time of each sample in place of its value.
    pub fn latest_samples(
        &self,
        selector: &VectorSelector,
        steps: Steps,
        needs_only_time: bool,
        sink: Sink,
    ) -> Evaluated {
        let windows = self.windows(&selector.modifiers, whole_milliseconds(self.options.lookback), steps)?;
        let windows = Windows { needs_only_last: true, needs_only_time, ..windows };
        let mut row = vec![STALE; steps.count];
        let mut latest = Vec::new();
        self.select(selector, windows, &mut |batch| {
            latest.clear();
            latest.extend(windows.positions(batch.times).map(|mut inside| inside.next_back()));
            // The fast path: the source has given one time for each step.
            let is_one_each = !needs_only_time && latest.iter().copied().eq((0..batch.times.len()).map(Some));
            for (labels, values) in batch.series() {
                self.allowance.work(steps.count)?;
                if is_one_each {
                    row.copy_from_slice(values);
                    sink(labels.clone(), &mut row)?;
                    continue;
                }
                for (cell, position) in row.iter_mut().zip(&latest) {
                    *cell = match *position {
                        Some(at) if needs_only_time && !is_stale(values[at]) => {
                            batch.times[at] as f64 / 1000.0
                        }
                        Some(at) => values[at],
                        None => STALE,
                    };
                }
                sink(labels.clone(), &mut row)?;
            }
            Ok(())
        })
    }

    /// A range vector selector or a subquery.
    pub fn range_vector(
        &self,
        expr: &Expr,
        steps: Steps,
        take: &mut dyn FnMut(RangeSeries) -> Evaluated,
    ) -> Evaluated {
        match &expr.without_parentheses().kind {
            ExprKind::Selector(selector) if let Some(range) = &selector.range => {
                let windows = self.windows(&selector.modifiers, self.milliseconds(range, true)?, steps)?;
                self.cut_into_windows(windows, take, |take_batch| self.select(selector, windows, take_batch))
            }
            ExprKind::Subquery(subquery) => {
                let windows =
                    self.windows(&subquery.modifiers, self.milliseconds(&subquery.range, true)?, steps)?;
                let interval =
                    match subquery.step.as_ref().map(|step| self.milliseconds(step, true)).transpose()? {
                        None | Some(0) => whole_milliseconds(self.options.subquery_step),
                        Some(interval) => interval,
                    };
                let start = windows.first_end - windows.length;
                let Some(inner) = Steps::aligned(start, windows.end(steps.count - 1), interval) else {
                    return Ok(());
                };
                let mut charge = self.allowance.charge();
                charge.add_steps::<i64>(inner.count)?;
                let times = Vec::from_iter(inner.times());
                self.cut_into_windows(windows, take, |take_batch| {
                    self.series(&subquery.expr, inner, &mut |labels, row| {
                        take_batch(Batch { times: &times, labels: &[labels], values: row })
                    })
                })
            }
            _ => wrong_type(),
        }
    }

    /// The answer to an instant query that is a range vector.
    pub fn samples_in_range(&self, query: &Expr) -> Evaluated<Vec<ResultSeries>> {
        let mut answer = Vec::new();
        self.range_vector(query, self.query_steps, &mut |series| {
            let inside = series.positions[0].clone();
            if !inside.is_empty() {
                self.allowance
                    .add_to_answer(2 * series.labels.bytes() + inside.len() * size_of::<(i64, f64)>())?;
                let samples = inside.map(|at| (series.times[at], series.values[at])).collect();
                answer.push(ResultSeries { labels: series.labels.clone(), samples });
            }
            Ok(())
        })?;
        answer.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        Ok(answer)
    }

    fn cut_into_windows(
        &self,
        windows: Windows,
        take: &mut dyn FnMut(RangeSeries) -> Evaluated,
        produce: impl FnOnce(BatchSink) -> Evaluated,
    ) -> Evaluated {
        let mut charge = self.allowance.charge();
        charge.add_steps::<[Range<usize>; 2]>(windows.count)?;
        let mut batch_positions = Vec::new();
        let mut own_positions = Vec::new();
        let mut own_times = Vec::new();
        let mut own_values = Vec::new();
        produce(&mut |batch| {
            batch_positions.clear();
            batch_positions.extend(windows.positions(batch.times));
            for (labels, values) in batch.series() {
                self.allowance.work(values.len() + windows.count)?;
                // The fast path: all series without a stale marker have their windows at the same positions.
                if !has_stale(values) {
                    take(RangeSeries {
                        labels,
                        times: batch.times,
                        values,
                        windows,
                        positions: &batch_positions,
                    })?;
                    continue;
                }
                charge.add(values.len().saturating_sub(own_values.capacity()) * size_of::<(i64, f64)>())?;
                own_times.clear();
                own_values.clear();
                own_times.reserve_exact(values.len());
                own_values.reserve_exact(values.len());
                for (at, value) in present(values) {
                    own_times.push(batch.times[at]);
                    own_values.push(value);
                }
                own_positions.clear();
                own_positions.extend(windows.positions(&own_times));
                take(RangeSeries {
                    labels,
                    times: &own_times,
                    values: &own_values,
                    windows,
                    positions: &own_positions,
                })?;
            }
            Ok(())
        })
    }

    fn select(&self, selector: &VectorSelector, windows: Windows, take: BatchSink) -> Evaluated {
        if selector.fixed_matchers().count() < selector.matchers.len()
            || selector.name.as_ref().is_some_and(|name| name.has_variable)
        {
            return wrong_type();
        }
        self.source.select(&selector.matchers_with_name(), windows, take)
    }

    fn windows(&self, modifiers: &TimeModifiers, length: i64, steps: Steps) -> Evaluated<Windows> {
        let offset = modifiers.offset.as_ref().map_or(Ok(0), |offset| self.milliseconds(offset, false))?;
        let first_end = match modifiers.at {
            None => steps.start,
            Some(At::Milliseconds(time)) => time,
            Some(At::Start) => self.query_steps.start,
            Some(At::End) => self.query_steps.end,
            Some(At::Variable) => return wrong_type(),
        };
        let interval = if modifiers.at.is_some() { 0 } else { steps.interval };
        Ok(Windows {
            first_end: first_end - offset,
            interval,
            count: steps.count,
            length,
            needs_only_last: false,
            needs_only_time: false,
        })
    }

    pub fn milliseconds(&self, duration: &DurationExpr, must_be_positive: bool) -> Evaluated<i64> {
        let step_and_range = self.query_steps.step_and_range();
        let Some(seconds) = duration.seconds(Some(step_and_range)) else { return wrong_type() };
        DurationExpr::milliseconds(seconds, must_be_positive).or_else(EvalError::invalid)
    }
}

/// From one millisecond to some 292 years, as any range in a query.
fn whole_milliseconds(duration: Duration) -> i64 {
    duration.as_millis().clamp(1, i64::MAX as u128 / 1_000_000) as i64
}
