//! `sum_over_time` and its kind for all steps at once, in a time that does not grow with the length of the window.
//!
//! Windows that overlap are cut at one sample that they share. Each is then the merge of a part that ends there, and
//! a part that starts there. Nothing is ever subtracted, so a huge value or a NaN leaves no trace in later windows.

use std::ops::Range;

use crate::promql::source::STALE;
use crate::promql::statistics::{Average, Mergeable};

/// Takes a series' values and the positions of each step's window, whose starts and ends never go back. Fills the row.
pub type OverTime = fn(&[f64], &[Range<usize>], &mut [f64]);

/// The largest statistic, of which one is kept for each step at most.
pub type KeptForStep = Average;

pub fn over_time<S: Mergeable>(values: &[f64], mut windows: &[Range<usize>], mut row: &mut [f64]) {
    let mut before_cut = Vec::new();
    while let [first, others @ ..] = windows {
        let cut = first.end;
        let count = 1 + others.iter().take_while(|window| window.start < cut).count();
        let (overlapping, cells);
        (overlapping, windows) = windows.split_at(count);
        (cells, row) = row.split_at_mut(count);

        let mut statistic = S::default();
        let mut start = cut;
        before_cut.extend(overlapping.iter().rev().map(|window| {
            values[window.start..start].iter().for_each(|&value| statistic.add(value));
            start = window.start;
            statistic.clone()
        }));

        let mut after_cut = S::default();
        let mut end = cut;
        for ((window, cell), mut whole) in overlapping.iter().zip(cells).zip(before_cut.drain(..).rev()) {
            values[end..window.end].iter().for_each(|&value| after_cut.add(value));
            end = window.end;
            whole.merge(&after_cut);
            *cell = if window.is_empty() { STALE } else { whole.result(window.len() as f64) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::promql::source::is_stale;
    use crate::promql::statistics::{Maximum, Minimum, Sum};

    fn gives_what_each_window_gives_alone<S: Mergeable>() {
        let mut random = fastrand::Rng::with_seed(1);
        let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e100];
        for _ in 0..500 {
            let value = |_| odd.get(random.usize(..60)).copied().unwrap_or_else(|| random.i8(..).into());
            let values = Vec::from_iter((0..40).map(value));
            let mut window = 0..0;
            let next = |_| {
                window.end = values.len().min(window.end + random.usize(..5));
                window.start = window.end.min(window.start + random.usize(..4));
                window.clone()
            };
            let windows = Vec::from_iter((0..25).map(next));
            let mut row = vec![0.0; windows.len()];
            over_time::<S>(&values, &windows, &mut row);
            for (window, got) in windows.into_iter().zip(row) {
                assert_eq!(is_stale(got), window.is_empty());
                let wanted = if window.is_empty() { STALE } else { S::of(&values[window.clone()]) };
                assert!(
                    got == wanted || (got.is_nan() && wanted.is_nan()),
                    "{got} for {:?}",
                    &values[window]
                );
            }
        }
    }

    #[test]
    fn all_steps_at_once_give_what_each_window_gives_alone() {
        gives_what_each_window_gives_alone::<Sum>();
        gives_what_each_window_gives_alone::<Average>();
        gives_what_each_window_gives_alone::<Minimum>();
        gives_what_each_window_gives_alone::<Maximum>();
    }
}
