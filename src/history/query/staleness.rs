//! Stale markers. They are not stored: they follow from the rounds in which a series is missing.

use crate::history::series::Sample;
use crate::history::time::Timestamp;

/// The first `most` samples of a series that has a value or `STALE` at each of `times`. Only the first time of
/// each absence has a marker.
pub fn samples(times: &[Timestamp], values: &[f64], most: usize) -> Vec<Sample> {
    let mut was_present = false;
    let mut samples = Vec::with_capacity(values.len().min(most));
    let all = times.iter().zip(values).map(|(&time, &value)| Sample::new(time, value));
    let kept = all.filter(|sample| {
        let is_present = sample.value().is_some();
        std::mem::replace(&mut was_present, is_present) || is_present
    });
    samples.extend(kept.take(most));
    samples.shrink_to_fit();
    samples
}

/// One series as two streams saw it. A marker of one is left out while the series goes on in the other.
pub fn merge(first: &[Sample], second: &[Sample]) -> Vec<Sample> {
    let goes_on = |samples: &[Sample], time: Timestamp| {
        let before = &samples[..samples.partition_point(|sample| sample.time <= time)];
        before.last().is_some_and(|sample| sample.value().is_some())
    };
    let mut merged = Vec::with_capacity(first.len() + second.len());
    for (own, other) in [(first, second), (second, first)] {
        merged.extend(own.iter().filter(|sample| sample.value().is_some() || !goes_on(other, sample.time)));
    }
    merged.sort_by_key(|sample: &Sample| (sample.time, sample.value().is_none()));
    merged.dedup_by_key(|sample| sample.time);
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(seconds: &[i64]) -> Vec<Timestamp> {
        seconds.iter().map(|second| Timestamp(second * 1000)).collect()
    }

    fn marked(present: &[i64], rounds: &[i64]) -> Vec<Sample> {
        let values =
            rounds.iter().map(|round| if present.contains(round) { 1.0 } else { crate::promql::STALE });
        samples(&times(rounds), &Vec::from_iter(values), usize::MAX)
    }

    fn shown(samples: &[Sample]) -> String {
        let show =
            |sample: &Sample| format!("{}{}", sample.time.0 / 1000, sample.value().map_or("x", |_| ""));
        samples.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_the_first_round_of_each_absence_has_a_marker() {
        assert_eq!(shown(&marked(&[2, 3, 6], &[1, 2, 3, 4, 5, 6, 7, 8])), "2 3 4x 6 7x");
    }

    #[test]
    fn a_marker_does_not_interrupt_another_stream() {
        let steady = marked(&[0, 30, 60], &[0, 30, 60, 90]);
        let brief = marked(&[10, 20], &[10, 20, 40]);
        assert_eq!(shown(&merge(&steady, &brief)), "0 10 20 30 60 90x");
        // The range ends before the steady stream's next round.
        assert_eq!(shown(&merge(&marked(&[0, 30], &[0, 30]), &brief)), "0 10 20 30");
    }
}
