//! Finds the stretches of time without rounds. They are not stored: they follow from the times of the rounds.

use std::time::Duration;

use crate::history::time::{TimeRange, Timestamp};

/// A shorter silence is never a gap. It also stands in for the interval of a lone round.
const MIN_SILENCE: Duration = Duration::from_secs(60);

/// The interval at a round is judged by this many rounds on each side.
const NEIGHBOURS: usize = 4;

/// Rounds that come faster than this are those of a person or a script, and keep no interval.
const MIN_STEADY_INTERVAL: Duration = Duration::from_millis(900);

/// How far around a range [`runs`] needs to see.
pub const CONTEXT: Duration = Duration::from_secs(15 * 60);

/// Successive rounds of one stream with no gap between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub start: Timestamp,
    /// Silences that are too short for a gap, in which a steady scraper's round is missing.
    pub missed: Vec<TimeRange>,
    /// The time of the first round that is missing. `None` if the run may go on.
    pub end: Option<Timestamp>,
    /// The median distance between its last rounds. `None` if they keep no interval.
    pub interval: Option<Duration>,
}

/// Splits a stream's rounds wherever they stopped.
///
/// Nobody tells us when a target leaves Prometheus's own discovery, and a process that is killed writes nothing.
/// Prometheus waits a little over two intervals, and then marks series stale at the time of the first scrape
/// that did not happen. No round came between the last of `rounds` and `known_until`. `unreadable` has the time
/// of the first round of each damaged file. Both lists ascend.
pub fn runs(rounds: &[Timestamp], unreadable: &[Timestamp], known_until: Timestamp) -> Vec<Run> {
    let distances: Vec<_> = rounds.windows(2).map(|pair| pair[1].since(pair[0])).collect();
    let mut runs = Vec::new();
    let mut start = None;
    let mut missed = Vec::new();
    for (at, &time) in rounds.iter().enumerate() {
        let run_start = *start.get_or_insert(time);
        let next = rounds.get(at + 1);
        if let Some(interval) = interval_before_miss(&distances, at) {
            missed.push(TimeRange { start: time + interval, end: rounds[at + 1] });
        }
        if unreadable.is_empty() && distances.get(at).is_some_and(|&distance| distance <= MIN_SILENCE) {
            continue;
        }
        let before = &distances[at.saturating_sub(NEIGHBOURS)..at];
        let after = distances.get(at + 1..distances.len().min(at + 1 + NEIGHBOURS)).unwrap_or_default();
        let earlier = if before.len() < NEIGHBOURS { before.iter().max().copied() } else { usual(before) };
        let interval = earlier.or(usual(after)).unwrap_or(MIN_SILENCE);
        // The first scrape at a longer interval is no gap.
        let patience = MIN_SILENCE.max(interval.max(usual(after).unwrap_or_default()).mul_f64(2.2));
        let stopped = (next.unwrap_or(&known_until).since(time) > patience).then(|| time + interval);
        let damaged = unreadable.get(unreadable.partition_point(|&first| first <= time));
        let damaged = damaged.filter(|&first| next.is_none_or(|next| first < next)).copied();
        let end = stopped.into_iter().chain(damaged).min();
        if end.is_some() || next.is_none() {
            missed.pop_if(|last| last.start > time);
            let first = rounds.partition_point(|&round| round < run_start);
            let interval = recent_interval(&distances[first..at]);
            runs.push(Run { start: run_start, missed: std::mem::take(&mut missed), end, interval });
            start = None;
        }
    }
    runs
}

/// The interval that the rounds have kept until the one at `at`, if the next comes nearly two of them later.
fn interval_before_miss(distances: &[Duration], at: usize) -> Option<Duration> {
    let distance = *distances.get(at)?;
    let before = &distances[at.checked_sub(NEIGHBOURS)?..at];
    let interval = before[NEIGHBOURS - 1];
    if distance < 2 * interval - interval / 10 || interval < MIN_STEADY_INTERVAL {
        return None;
    }
    let was_steady = before.iter().all(|earlier| earlier.abs_diff(interval) <= interval / 10);
    let is_new_interval = distances.get(at + 1).is_some_and(|next| next.abs_diff(distance) <= distance / 10);
    (was_steady && !is_new_interval).then_some(interval)
}

fn recent_interval(distances: &[Duration]) -> Option<Duration> {
    let mut recent = distances[distances.len().saturating_sub(4 * NEIGHBOURS)..].to_vec();
    recent.sort_unstable();
    let median = *recent.get(recent.len().checked_sub(1)? / 2)?;
    (median >= MIN_STEADY_INTERVAL).then_some(median)
}

/// Whether a window lacks most of the rounds that it has at this interval, or the two that a rate needs. A silence
/// that is too short for a gap can do that to a short window. `rounds` are those in the window.
pub fn lacks_rounds(window: TimeRange, rounds: &[Timestamp], interval: Duration) -> bool {
    let length = window.end.since(window.start);
    if length < 2 * interval - interval / 20 {
        return false;
    }
    let times = || [window.start].into_iter().chain(rounds.iter().copied()).chain([window.end]);
    let longest_silence = times().zip(times().skip(1)).map(|(earlier, later)| later.since(earlier)).max();
    rounds.len() < 2 || longest_silence > Some(length / 2 + interval)
}

/// The second longest. The longest may be a gap, and two Prometheus servers make short and long ones in turn.
fn usual(distances: &[Duration]) -> Option<Duration> {
    let mut longest = [None; 2];
    for &distance in distances {
        let [first, second] = longest;
        longest = [first.max(Some(distance)), second.max(first.min(Some(distance)))];
    }
    longest[1]
}

pub fn is_covered(runs: &[Run], time: Timestamp) -> bool {
    runs.iter().any(|run| run.start <= time && run.end.is_none_or(|end| time < end))
}

/// The silences in `range` in which a stream has missed a round, in order.
pub fn missed(runs: &[Run], range: TimeRange) -> Vec<TimeRange> {
    let all = runs.iter().flat_map(|run| &run.missed).filter(|silence| silence.overlaps(range));
    let mut all = Vec::from_iter(all.copied());
    all.sort_unstable_by_key(|silence| silence.start);
    all
}

/// The parts of `range` that none of the runs covers, in order.
pub fn uncovered(mut runs: Vec<Run>, range: TimeRange) -> Vec<TimeRange> {
    runs.sort_unstable_by_key(|run| run.start);
    let mut gaps = Vec::new();
    let mut covered_until = range.start;
    for run in runs {
        gaps.push(TimeRange { start: covered_until, end: run.start.min(range.end) });
        covered_until = covered_until.max(run.end.unwrap_or(range.end));
    }
    gaps.push(TimeRange { start: covered_until, end: range.end });
    // A range without a start asks for whatever there is.
    gaps.retain(|gap| gap.start < gap.end && gap.start != TimeRange::ALL.start);
    gaps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(rounds: &[i64], now: i64) -> Vec<i64> {
        let rounds = Vec::from_iter(rounds.iter().map(|second| Timestamp(second * 1000)));
        runs(&rounds, &[], Timestamp(now * 1000)).iter().filter_map(|run| Some(run.end?.0 / 1000)).collect()
    }

    #[test]
    fn a_run_ends_after_two_missed_scrapes_and_at_least_a_minute() {
        assert_eq!(ends(&[0, 60, 120], 250), [0; 0]);
        assert_eq!(ends(&[0, 60, 120], 253), [180]);
        assert_eq!(ends(&[0, 30, 600, 630], 630), [60]);
        assert_eq!(ends(&[0, 1], 59), [0; 0]);
        assert_eq!(ends(&[0], 600), [60]);
    }

    #[test]
    fn a_steady_scraper_s_missing_round_is_known_though_it_makes_no_gap() {
        let missed = |rounds: &[i64]| {
            let rounds = Vec::from_iter(rounds.iter().map(|second| Timestamp(second * 1000)));
            let all = runs(&rounds, &[], rounds[rounds.len() - 1]).into_iter().flat_map(|run| run.missed);
            Vec::from_iter(all.map(|silence| [silence.start.0 / 1000, silence.end.0 / 1000]))
        };
        assert_eq!(missed(&[0, 15, 30, 45, 60, 90, 105]), [[75, 90]]);
        // A late round, a longer interval, a gap, and a pair of scrapers.
        assert!(missed(&[0, 15, 30, 45, 60, 83, 98]).is_empty());
        assert!(missed(&[0, 15, 30, 45, 60, 90, 120]).is_empty());
        assert!(missed(&[0, 15, 30, 45, 60, 600, 615]).is_empty());
        assert!(missed(&[0, 5, 30, 35, 60, 65, 90, 95]).is_empty());
    }

    #[test]
    fn a_silence_that_makes_no_gap_can_empty_a_short_window() {
        let lacks = |rounds: &[i64], start: i64, end: i64| {
            let mut rounds = Vec::from_iter(rounds.iter().map(|second| Timestamp(second * 1000)));
            let window = TimeRange { start: Timestamp(start * 1000), end: Timestamp(end * 1000) };
            let [Run { interval, end: None, .. }] = runs(&rounds, &[], window.end)[..] else {
                panic!("a gap")
            };
            rounds.retain(|&round| round > window.start);
            lacks_rounds(window, &rounds, interval.unwrap())
        };
        assert!(!lacks(&[0, 15, 30, 45, 60], 25, 85));
        assert!(lacks(&[0, 15, 30, 45, 60], 46, 106));
        assert!(lacks(&[0, 15, 30, 45, 60, 120], 61, 121));
        assert!(!lacks(&[0, 15, 30, 45, 60, 120, 135], 76, 136));
        assert!(lacks(&[0, 5, 10, 15, 20], 0, 60));
        assert!(!lacks(&[0, 30, 60], 29, 89));
        assert!(lacks(&[0, 30, 60], 31, 91));
        // Such a window has one round on any store.
        assert!(!lacks(&[0, 60, 120], 90, 150));
    }

    #[test]
    fn a_gap_does_not_hide_the_next() {
        assert_eq!(ends(&[0, 30, 60, 90, 600, 630, 900, 930, 960], 960), [120, 660]);
    }

    #[test]
    fn a_pair_of_scrapers_or_a_longer_interval_makes_no_gap() {
        assert_eq!(ends(&[0, 95, 120, 215, 240, 335], 335), [0; 0]);
        assert_eq!(ends(&[0, 15, 30, 45, 60, 180, 300, 420, 540], 540), [0; 0]);
    }
}
