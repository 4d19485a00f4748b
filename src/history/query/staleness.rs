//! Stale markers. They are not stored: they follow from the rounds in which a series is missing.

use std::time::Duration;

use crate::history::series::Sample;
use crate::history::time::Timestamp;

/// A target that is scraped on its own never counts as gone sooner than this after its last round.
const MIN_SILENCE: Duration = Duration::from_secs(60);

/// How far around a range [`with_ends_of_runs`] needs to see.
pub const CONTEXT: Duration = Duration::from_secs(15 * 60);

/// Adds an empty round wherever the scrapes of one target stopped.
///
/// Nobody tells us when a target leaves Prometheus's own discovery. Prometheus waits a little over two
/// intervals, and then marks its series stale at the time of the first scrape that did not happen.
/// No round came between the last of `rounds` and `known_until`.
pub fn with_ends_of_runs(rounds: &[Timestamp], known_until: Timestamp) -> Vec<Timestamp> {
    let mut all = Vec::with_capacity(rounds.len() + 1);
    for (at, &time) in rounds.iter().enumerate() {
        all.push(time);
        // Two Prometheus servers that share us make short and long gaps in turn.
        let recent = rounds[at.saturating_sub(3)..=at].windows(2);
        let interval = recent.map(|pair| pair[1].since(pair[0])).max();
        let silence = rounds.get(at + 1).unwrap_or(&known_until).since(time);
        let has_ended = |interval: &Duration| silence > MIN_SILENCE.max(interval.mul_f64(2.2));
        all.extend(interval.filter(has_ended).map(|interval| time + interval));
    }
    all
}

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
        let (before, after) = samples.split_at(samples.partition_point(|sample| sample.time <= time));
        !after.is_empty() && before.last().is_some_and(|sample| sample.value().is_some())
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
    fn a_run_ends_after_two_missed_scrapes_and_at_least_a_minute() {
        let ends = |rounds: &[i64], now: i64| with_ends_of_runs(&times(rounds), Timestamp(now * 1000));
        assert_eq!(ends(&[0, 60, 120], 250), times(&[0, 60, 120]));
        assert_eq!(ends(&[0, 60, 120], 253), times(&[0, 60, 120, 180]));
        assert_eq!(ends(&[0, 30, 600, 630], 630), times(&[0, 30, 60, 600, 630]));
        assert_eq!(ends(&[0, 1], 59), times(&[0, 1]));
        assert_eq!(ends(&[0, 95, 120, 215], 215), times(&[0, 95, 120, 215]));
    }

    #[test]
    fn a_marker_does_not_interrupt_another_stream() {
        let steady = marked(&[0, 30, 60], &[0, 30, 60, 90]);
        let brief = marked(&[10, 20], &[10, 20, 40]);
        assert_eq!(shown(&merge(&steady, &brief)), "0 10 20 30 60 90x");
    }
}
