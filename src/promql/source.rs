//! What the evaluator asks of whatever holds the series.

use std::collections::BTreeMap;
use std::ops::Range;

use super::ast::Expr;
use super::error::EvalError;
use super::labels::SeriesLabels;
use super::matcher::Matcher;
use super::steps::Steps;
use crate::model::Labels;

/// The NaN with which Prometheus marks the end of a series. No scraped text and no arithmetic gives it.
///
/// Inside the evaluator it stands at each step at which a series has no value.
pub const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

#[inline]
pub fn is_stale(value: f64) -> bool {
    value.to_bits() == STALE.to_bits()
}

pub trait Source {
    /// Gives `take` each series that all matchers match, exactly once, and in the same order each time.
    ///
    /// A series must have the samples that `windows` needs, and may have others.
    fn select(
        &self,
        matchers: &[Matcher],
        windows: Windows,
        take: &mut dyn FnMut(Batch) -> Result<(), EvalError>,
    ) -> Result<(), EvalError>;

    /// Lets a source evaluate a whole instant vector, if it can do that at less cost than giving the samples.
    fn evaluate(&self, _: &Expr, _: Steps, _: Sink) -> Option<Result<(), EvalError>> {
        None
    }
}

/// Takes the series of a node, each once, with its *row*: a value or [`STALE`] for each step. It may change the row.
pub type Sink<'a> = &'a mut dyn FnMut(SeriesLabels, &mut [f64]) -> Result<(), EvalError>;

/// Series that have their samples at the same times, as those of one scrape loop do.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// Ascending, in milliseconds.
    pub times: &'a [i64],
    pub labels: &'a [SeriesLabels],
    /// For one series after the other, a value or [`STALE`] for each of `times`.
    pub values: &'a [f64],
}

impl<'a> Batch<'a> {
    pub(super) fn series(self) -> impl Iterator<Item = (&'a SeriesLabels, &'a [f64])> {
        self.labels.iter().zip(self.values.chunks_exact(self.times.len().max(1)))
    }
}

/// The times that a selector looks at: a window for each step. A window has its end, and not its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    pub first_end: i64,
    /// From one window's end to the next. It is 0 under `@`.
    pub interval: i64,
    pub count: usize,
    pub length: i64,
    /// Only the last sample or stale marker of each window is needed.
    pub needs_only_last: bool,
    /// Of that sample, the time is needed, and neither the value nor the metric's name.
    pub needs_only_time: bool,
}

impl Windows {
    pub fn end(&self, step: usize) -> i64 {
        self.first_end + self.interval * step as i64
    }

    /// For each window, the positions of the ascending `times` that lie in it.
    pub fn positions(self, times: &[i64]) -> impl Iterator<Item = Range<usize>> {
        let mut inside = 0..0;
        (0..self.count).map(move |step| {
            let end = self.end(step);
            inside.start +=
                times[inside.start..].iter().take_while(|&&time| time <= end - self.length).count();
            inside.end += times[inside.end..].iter().take_while(|&&time| time <= end).count();
            inside.clone()
        })
    }
}

/// Series that are all held in memory. It suits small amounts, such as tests have.
#[derive(Default)]
pub struct MemorySource {
    series: BTreeMap<SeriesLabels, BTreeMap<i64, f64>>,
}

impl MemorySource {
    /// Adds to the samples that the series has so far.
    pub fn add(&mut self, labels: &Labels, samples: &[(i64, f64)]) {
        self.series.entry(labels.into()).or_default().extend(samples.iter().copied());
    }
}

impl Source for MemorySource {
    fn select(
        &self,
        matchers: &[Matcher],
        windows: Windows,
        take: &mut dyn FnMut(Batch) -> Result<(), EvalError>,
    ) -> Result<(), EvalError> {
        let needed = windows.first_end - windows.length + 1..windows.end(windows.count - 1) + 1;
        for (labels, samples) in &self.series {
            if matchers.iter().all(|matcher| matcher.matches(labels.get(matcher.label()))) {
                let (times, values): (Vec<i64>, Vec<f64>) = samples.range(needed.clone()).unzip();
                take(Batch { times: &times, labels: std::slice::from_ref(labels), values: &values })?;
            }
        }
        Ok(())
    }
}
