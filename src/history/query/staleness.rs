//! Stale markers. They are not stored: they follow from the rounds in which a series is missing.

use crate::history::series::Sample;
use crate::history::time::Timestamp;

/// Puts a marker at each round that lacks the series and follows one that has it.
pub fn add_markers(samples: &mut Vec<Sample>, rounds: &[Timestamp]) {
    // Two targets can give the same series, and the first wins.
    samples.sort_by_key(|sample| sample.time);
    samples.dedup_by_key(|sample| sample.time);
    let mut markers = Vec::new();
    let mut round = 0;
    for (at, sample) in samples.iter().enumerate() {
        if rounds.get(round) != Some(&sample.time) {
            round = rounds.partition_point(|&time| time < sample.time);
        }
        round += 1;
        let is_missing = |time: &&Timestamp| samples.get(at + 1).is_none_or(|next| next.time != **time);
        markers.extend(rounds.get(round).filter(is_missing).map(|&time| Sample::stale(time)));
    }
    if !markers.is_empty() {
        samples.reserve_exact(markers.len());
        samples.append(&mut markers);
        samples.sort_by_key(|sample| sample.time);
    }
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
        let mut samples = times(present).into_iter().map(|time| Sample::new(time, 1.0)).collect();
        add_markers(&mut samples, &times(rounds));
        samples
    }

    fn shown(samples: &[Sample]) -> String {
        let show =
            |sample: &Sample| format!("{}{}", sample.time.0 / 1000, sample.value().map_or("x", |_| ""));
        samples.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_the_first_round_of_each_absence_has_a_marker() {
        assert_eq!(shown(&marked(&[2, 3, 6], &[1, 2, 3, 4, 5, 6, 7, 8])), "2 3 4x 6 7x");
        assert_eq!(shown(&marked(&[2, 1, 2], &[1, 2])), "1 2");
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
