//! `rate`, `increase` and `delta`: the change from the first sample of a window to the last, stretched over the time in
//! which the series seems to have existed.
//!
//! Most of that arithmetic needs only the samples' times, which the series of a scrape share. So it is done once for all.

use std::ops::Range;

use super::windows::seconds;
use crate::promql::source::{STALE, Windows};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Rate,
    Increase,
    Delta,
}

/// For all steps of the series that have samples at `times`.
pub struct Extrapolation {
    change: Change,
    /// The length of a window for `rate`, and otherwise 1.
    divisor: f64,
    times: Vec<i64>,
    /// `None` where a window has fewer than two samples.
    steps: Vec<Option<Sampled>>,
}

/// What the samples of one window span. Times are in seconds.
struct Sampled {
    first: usize,
    last: usize,
    /// From the first sample to the last.
    sampled: f64,
    /// How far the series is taken to reach before the first sample, and after the last.
    before: f64,
    after: f64,
    /// What the change is multiplied by, unless a counter would then have been below zero.
    factor: f64,
}

impl Extrapolation {
    pub const BYTES_PER_STEP: usize = size_of::<Option<Sampled>>();

    pub fn new(change: Change) -> Extrapolation {
        Extrapolation { change, divisor: 1.0, times: Vec::new(), steps: Vec::new() }
    }

    /// `positions` are those in `times` of each window's samples. Every call must have the same `windows`.
    pub fn set_times(&mut self, times: &[i64], windows: Windows, positions: &[Range<usize>]) {
        if self.times == times && !self.steps.is_empty() {
            return;
        }
        times.clone_into(&mut self.times);
        self.divisor = if self.change == Change::Rate { seconds(windows.length) } else { 1.0 };
        self.steps.clear();
        self.steps.extend(positions.iter().enumerate().map(|(step, inside)| {
            let &[first_time, .., last_time] = &times[inside.clone()] else { return None };
            let sampled = seconds(last_time - first_time);
            let interval = sampled / (inside.len() - 1) as f64;
            // Where a sample is missing at an edge, the series is taken to reach half an interval further.
            let reach = |gap: f64| if gap >= interval * 1.1 { interval / 2.0 } else { gap };
            let end = windows.end(step);
            let before = reach(seconds(first_time - (end - windows.length)));
            let after = reach(seconds(end - last_time));
            let factor = (sampled + before + after) / sampled / self.divisor;
            Some(Sampled { first: inside.start, last: inside.end - 1, sampled, before, after, factor })
        }));
    }

    /// Whether `at` has to look at every sample of every window.
    pub fn has_reset(&self, values: &[f64]) -> bool {
        let pairs = values.iter().zip(values.iter().skip(1));
        self.change != Change::Delta && pairs.fold(false, |is_any, (before, after)| is_any | (after < before))
    }

    #[inline]
    pub fn at(&self, step: usize, values: &[f64], has_reset: bool) -> f64 {
        let Some(window) = &self.steps[step] else { return STALE };
        let &Sampled { sampled, before, after, factor, .. } = window;
        let first = values[window.first];
        let mut change = values[window.last] - first;
        if has_reset {
            let resets = values[window.first..=window.last].windows(2).filter(|pair| pair[1] < pair[0]);
            resets.for_each(|pair| change += pair[0]);
        }
        // A counter was never below zero.
        if sampled * first <= before * change && change > 0.0 && first >= 0.0 && self.change != Change::Delta
        {
            let before = before.min(sampled * (first / change));
            return change * ((sampled + before + after) / sampled / self.divisor);
        }
        change * factor
    }
}
