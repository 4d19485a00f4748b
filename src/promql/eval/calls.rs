//! Applies a function from the table to its arguments.

use smallvec::SmallVec;

use super::evaluator::{
    Evaluator, SAME_LABELS, Sink, change_values, has_one_name, is_empty, present, wrong_type,
};
use super::selection::RangeSeries;
use super::table::Table;
use crate::promql::ast::{Call, Expr, ValueType};
use crate::promql::error::{EvalError, Evaluated};
use crate::promql::functions::{Advice, Body, Change, Extrapolation, KeptForStep, OverTime, Window, date_of};
use crate::promql::labels::SeriesLabels;
use crate::promql::source::STALE;
use crate::promql::steps::Steps;

/// The rows of a call's scalar arguments.
pub struct Scalars(Vec<Vec<f64>>);

impl Scalars {
    #[inline]
    pub fn at(&self, step: usize) -> SmallVec<[f64; 2]> {
        self.0.iter().map(|row| row[step]).collect()
    }
}

impl Evaluator<'_> {
    pub fn call(&self, expr: &Expr, call: &Call, steps: Steps, sink: Sink) -> Evaluated {
        let vector = call.arguments.iter().find(|argument| argument.value_type() != ValueType::Scalar);
        match (call.function.body, vector) {
            (Body::Special(special), _) => self.special(special, expr, &call.arguments, steps, sink),
            (Body::OfValue(body), Some(vector)) => {
                let scalars = self.scalars(call, steps)?;
                self.map_values(vector, steps, |step, value| body(value, &scalars.at(step)), sink)
            }
            (Body::OfDate(body), _) => {
                let part = |_, seconds| Some(date_of(seconds).map_or(f64::NAN, |date| body(date).into()));
                let Some(vector) = vector else {
                    let mut row = steps.seconds();
                    change_values(&mut row, part);
                    return sink(SeriesLabels::default(), &mut row);
                };
                self.map_values(vector, steps, part, sink)
            }
            (Body::OfWindow(body), Some(vector)) => self.window_call(call, body, vector, steps, sink),
            (Body::OverTime(body), Some(vector)) => self.over_time_call(call, body, vector, steps, sink),
            (Body::OfChange(change), Some(vector)) => self.change_call(call, change, vector, steps, sink),
            (Body::OfBuckets(body), Some(vector)) => self.histogram_call(call, body, vector, steps, sink),
            _ => wrong_type(),
        }
    }

    pub fn scalars(&self, call: &Call, steps: Steps) -> Evaluated<Scalars> {
        let arguments = call.arguments.iter().filter(|argument| argument.value_type() == ValueType::Scalar);
        arguments.map(|argument| self.scalar(argument, steps)).collect::<Evaluated<_>>().map(Scalars)
    }

    fn window_call(
        &self,
        call: &Call,
        body: fn(&Window, &[f64]) -> Option<f64>,
        range_vector: &Expr,
        steps: Steps,
        sink: Sink,
    ) -> Evaluated {
        let scalars = self.scalars(call, steps)?;
        self.map_range_vector(call, &scalars, range_vector, steps, sink, |series, row| {
            // Under `@` every step has the same window.
            let is_constant = series.windows.interval == 0 && scalars.0.is_empty();
            for (step, inside) in series.positions.iter().enumerate() {
                row[step] = if inside.is_empty() {
                    STALE
                } else if is_constant && step > 0 {
                    row[0]
                } else {
                    self.allowance.work(inside.len())?;
                    let window = Window {
                        times: &series.times[inside.clone()],
                        values: &series.values[inside.clone()],
                        now: steps.time(step),
                    };
                    body(&window, &scalars.at(step)).unwrap_or(STALE)
                };
            }
            Ok(())
        })
    }

    fn over_time_call(
        &self,
        call: &Call,
        body: OverTime,
        range_vector: &Expr,
        steps: Steps,
        sink: Sink,
    ) -> Evaluated {
        let mut charge = self.allowance.charge();
        charge.add_steps::<KeptForStep>(steps.count)?;
        self.map_range_vector(call, &Scalars(Vec::new()), range_vector, steps, sink, |series, row| {
            body(series.values, series.positions, row);
            Ok(())
        })
    }

    fn change_call(
        &self,
        call: &Call,
        change: Change,
        range_vector: &Expr,
        steps: Steps,
        sink: Sink,
    ) -> Evaluated {
        let mut charge = self.allowance.charge();
        charge.add_steps::<[u8; Extrapolation::BYTES_PER_STEP]>(steps.count)?;
        let mut extrapolation = Extrapolation::new(change);
        self.map_range_vector(call, &Scalars(Vec::new()), range_vector, steps, sink, |series, row| {
            extrapolation.set_times(series.times, series.windows, series.positions);
            let at = |step, has_reset| extrapolation.at(step, series.values, has_reset);
            if series.windows.interval == 0 {
                row.fill(at(0, extrapolation.has_reset(series.values)));
            } else if extrapolation.has_reset(series.values) {
                for (step, inside) in series.positions.iter().enumerate() {
                    self.allowance.work(inside.len())?;
                    row[step] = at(step, true);
                }
            } else {
                row.iter_mut().enumerate().for_each(|(step, cell)| *cell = at(step, false));
            }
            Ok(())
        })
    }

    /// `fill` gives one series' value at each step.
    fn map_range_vector(
        &self,
        call: &Call,
        scalars: &Scalars,
        range_vector: &Expr,
        steps: Steps,
        sink: Sink,
        mut fill: impl FnMut(&RangeSeries, &mut [f64]) -> Evaluated,
    ) -> Evaluated {
        let may_be_equal = !call.function.keeps_name && !has_one_name(range_vector);
        let mut seen = Table::new(&self.allowance);
        let mut advised_name = String::new();
        let mut row = vec![STALE; steps.count];
        self.range_vector(range_vector, steps, &mut |series| {
            fill(&series, &mut row)?;
            if is_empty(&row) {
                return Ok(());
            }
            match call.function.advice {
                Some(Advice::ExpectsCounter) if series.labels.name() != advised_name => {
                    series.labels.name().clone_into(&mut advised_name);
                    self.annotations.check_counter_name(&advised_name, range_vector);
                }
                Some(Advice::ExpectsQuantile) => {
                    present(&row).for_each(|(step, _)| {
                        self.annotations.check_quantile(scalars.0[0][step], &call.arguments[0])
                    });
                }
                _ => {}
            }
            let labels = series.labels.clone();
            let labels = if call.function.keeps_name { labels } else { labels.without_name() };
            // Here Prometheus refuses equal labels even if the series never meet at a step.
            if may_be_equal && std::mem::replace(seen.get_or_insert(labels.key(), |_| Ok(false))?.0, true) {
                return EvalError::invalid(SAME_LABELS);
            }
            sink(labels, &mut row)
        })
    }
}
