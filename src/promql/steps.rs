//! The times at which a query is evaluated.

use crate::promql::error::EvalError;

/// Some 30 million years. It keeps all arithmetic on milliseconds far from an overflow.
const MAX_TIME: u64 = 1_000_000_000_000_000_000;

/// Evenly spaced times in milliseconds. There is at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Steps {
    pub(crate) start: i64,
    /// As it was asked for. The last step may be earlier.
    pub(crate) end: i64,
    /// 0 in an instant query.
    pub(crate) interval: i64,
    pub(crate) count: usize,
}

impl Steps {
    pub fn instant(time: i64) -> Result<Steps, EvalError> {
        Ok(Steps { interval: 0, ..Steps::range(time, time, 1)? })
    }

    pub fn range(start: i64, end: i64, step: i64) -> Result<Steps, EvalError> {
        if [start, end, step].iter().any(|time| time.unsigned_abs() > MAX_TIME) {
            EvalError::invalid("a time or the step is out of range")
        } else if end < start {
            EvalError::invalid("end timestamp must not be before start time")
        } else if step <= 0 {
            EvalError::invalid("zero or negative query resolution step widths are not accepted")
        } else {
            Ok(Steps::between(start, end, step))
        }
    }

    /// The multiples of `interval` that lie after `start` and up to `end`, as a subquery takes them.
    pub(crate) fn aligned(start: i64, end: i64, interval: i64) -> Option<Steps> {
        let first = (start.div_euclid(interval) + 1) * interval;
        (first <= end).then(|| Steps::between(first, end, interval))
    }

    fn between(start: i64, end: i64, interval: i64) -> Steps {
        Steps { start, end, interval, count: ((end - start) / interval) as usize + 1 }
    }

    pub(crate) fn is_instant(self) -> bool {
        self.interval == 0
    }

    pub(crate) fn time(self, step: usize) -> i64 {
        self.start + self.interval * step as i64
    }

    /// The seconds that `step()` and `range()` stand for.
    pub(crate) fn step_and_range(self) -> (f64, f64) {
        (self.interval as f64 / 1000.0, (self.end - self.start) as f64 / 1000.0)
    }

    pub(crate) fn times(self) -> impl Iterator<Item = i64> {
        (0..self.count).map(move |step| self.time(step))
    }

    pub(crate) fn seconds(self) -> Vec<f64> {
        self.times().map(|time| time as f64 / 1000.0).collect()
    }

    /// `count` of the steps, from the one at position `first` on.
    pub(crate) fn slice(self, first: usize, count: usize) -> Steps {
        Steps { start: self.time(first), end: self.time(first + count - 1), count, ..self }
    }
}
