//! Selectors and subqueries: which times they look at, and the samples that they find there.

use std::ops::Range;
use std::time::Duration;

use super::ResultSeries;
use super::evaluator::{Evaluator, Sink, present, wrong_type};
use super::steps::Steps;
use crate::model::NAME_LABEL;
use crate::promql::ast::{At, DurationExpr, Expr, ExprKind, TimeModifiers, VectorSelector};
use crate::promql::error::{EvalError, Evaluated};
use crate::promql::labels::SeriesLabels;
use crate::promql::matcher::Matcher;
use crate::promql::source::{Batch, STALE, Windows, is_stale};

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
    /// An instant vector selector. `value_of` is given the time and the value of each sample that it finds.
    pub fn latest_samples(
        &self,
        selector: &VectorSelector,
        steps: Steps,
        value_of: impl Fn(i64, f64) -> f64,
        sink: Sink,
    ) -> Evaluated {
        let windows = self.windows(&selector.modifiers, whole_milliseconds(self.options.lookback), steps)?;
        let windows = Windows { needs_only_last: true, ..windows };
        let mut row = vec![STALE; steps.count];
        let mut latest = Vec::new();
        self.select(selector, windows, &mut |batch| {
            latest.clear();
            latest.extend(windows.positions(batch.times).map(|mut inside| inside.next_back()));
            for (labels, values) in batch.series() {
                self.allowance.work(steps.count)?;
                for (cell, position) in row.iter_mut().zip(&latest) {
                    *cell = match *position {
                        Some(at) if !is_stale(values[at]) => value_of(batch.times[at], values[at]),
                        _ => STALE,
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
                if !values.iter().copied().any(is_stale) {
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
        let mut matchers = Vec::from_iter(selector.fixed_matchers().cloned());
        if matchers.len() < selector.matchers.len()
            || selector.name.as_ref().is_some_and(|name| name.has_variable)
        {
            return wrong_type();
        }
        matchers.extend(selector.name.as_ref().map(|name| Matcher::equal(NAME_LABEL, &name.value)));
        self.source.select(&matchers, windows, take)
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
        })
    }

    pub fn milliseconds(&self, duration: &DurationExpr, must_be_positive: bool) -> Evaluated<i64> {
        let Steps { start, end, interval, .. } = self.query_steps;
        let step_and_range = (interval as f64 / 1000.0, (end - start) as f64 / 1000.0);
        let Some(seconds) = duration.seconds(Some(step_and_range)) else { return wrong_type() };
        DurationExpr::milliseconds(seconds, must_be_positive).or_else(EvalError::invalid)
    }
}

/// From one millisecond to some 292 years, as any range in a query.
fn whole_milliseconds(duration: Duration) -> i64 {
    duration.as_millis().clamp(1, i64::MAX as u128 / 1_000_000) as i64
}
