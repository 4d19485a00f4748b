//! Moments and ranges of time, as Prometheus counts them and as people type them.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::config::Period;
use crate::text::printable;

/// Milliseconds since 1970. It displays as RFC 3339, to the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    #[expect(clippy::disallowed_methods, reason = "this is the clock")]
    pub fn now() -> Timestamp {
        SystemTime::now().into()
    }

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Timestamp) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// A time before 1970 becomes 1970.
impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> SystemTime {
        UNIX_EPOCH + time.since(Timestamp(0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Timestamp {
        Timestamp(millis(time.duration_since(UNIX_EPOCH).unwrap_or_default()))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Timestamp;

    fn add(self, duration: Duration) -> Timestamp {
        Timestamp(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Timestamp;

    fn sub(self, duration: Duration) -> Timestamp {
        Timestamp(self.0.saturating_sub(millis(duration)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_second(self.0.div_euclid(1000)) {
            Ok(time) => time.fmt(out),
            Err(_) => write!(out, "{} ms after 1970", self.0),
        }
    }
}

/// Both ends belong to the range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeRange {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl TimeRange {
    pub const ALL: TimeRange = TimeRange { start: Timestamp(i64::MIN), end: Timestamp(i64::MAX) };

    /// Each end is a moment, or a duration before now. Where `until` is a moment, a duration in `since`
    /// counts back from there. A time of day is the last one before that, in UTC. An empty `until` is now.
    pub fn parse(since: &str, until: &str, now: Timestamp) -> anyhow::Result<TimeRange> {
        let (end, origin) = match until.trim() {
            "" | "now" => (now, now),
            until => match Typed::parse("until", until, now)? {
                Typed::Moment(end) => (end, end),
                Typed::Ago(duration) => (now - duration, now),
            },
        };
        let start = match Typed::parse("since", since.trim(), end)? {
            Typed::Moment(start) => start,
            Typed::Ago(duration) => origin - duration,
        };
        ensure!(start <= end, "since ({start}) is later than until ({end})");
        Ok(TimeRange { start, end })
    }

    /// Of the ascending `times` that lie in it.
    pub fn positions(self, times: &[Timestamp]) -> std::ops::Range<usize> {
        let start = times.partition_point(|&time| time < self.start);
        start..start + times[start..].partition_point(|&time| time <= self.end)
    }

    pub fn overlaps(self, other: TimeRange) -> bool {
        self.start <= other.end && other.start <= self.end
    }

    pub fn covers(self, other: TimeRange) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

enum Typed {
    Moment(Timestamp),
    Ago(Duration),
}

impl Typed {
    fn parse(key: &str, text: &str, latest: Timestamp) -> anyhow::Result<Typed> {
        // A smaller number is a duration that lacks its unit, and a larger one counts milliseconds.
        let seconds = text.parse::<f64>().ok().filter(|seconds| (1e9..1e11).contains(seconds));
        let moment = seconds.map(|seconds| Timestamp((seconds * 1000.0).round() as i64));
        let moment = moment.or_else(|| crate::rules::parse_time(text).map(Timestamp::from));
        let moment = moment.or_else(|| last_time_of_day(text, latest));
        let ago = || text.parse::<Period>().ok().map(|period| Typed::Ago(period.0));
        moment.map(Typed::Moment).or_else(ago).ok_or_else(|| {
            anyhow!(
                "cannot read \"{}\" in {key}: write a duration such as 90m, a time of day in UTC such as 17:18, \
                 a time with its zone such as 2027-03-01T03:00:00Z, or seconds since 1970",
                printable(text)
            )
        })
    }
}

/// For `17:18` or `17:18:30`.
fn last_time_of_day(text: &str, latest: Timestamp) -> Option<Timestamp> {
    const DAY: i64 = 24 * 60 * 60 * 1000;
    let time = ["%H:%M", "%H:%M:%S"]
        .into_iter()
        .find_map(|format| jiff::civil::Time::strptime(format, text).ok())?;
    let after_midnight = time.duration_since(jiff::civil::Time::midnight()).as_millis() as i64;
    Some(Timestamp(latest.0 - (latest.0 - after_midnight).rem_euclid(DAY)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp(1_803_859_200_000);

    #[test]
    fn each_way_to_write_a_range() {
        for (since, until, start, end) in [
            ("1h", "", "2027-02-28T23:00:00Z", "2027-03-01T00:00:00Z"),
            (" 2h", "30m ", "2027-02-28T22:00:00Z", "2027-02-28T23:30:00Z"),
            ("1h", "2027-02-28T04:00:00+01:00", "2027-02-28T02:00:00Z", "2027-02-28T03:00:00Z"),
            ("17:18", "", "2027-02-28T17:18:00Z", "2027-03-01T00:00:00Z"),
            ("23:50", "0:10:30", "2027-02-27T23:50:00Z", "2027-02-28T00:10:30Z"),
            ("1803859140.5", "now", "2027-02-28T23:59:00Z", "2027-03-01T00:00:00Z"),
        ] {
            let range = TimeRange::parse(since, until, NOW).unwrap();
            assert_eq!([range.start.to_string(), range.end.to_string()], [start, end]);
        }
    }

    #[test]
    fn what_is_ambiguous_or_backwards_is_refused() {
        for (since, until, cause) in [
            ("30", "", "cannot read \"30\" in since"),
            ("1h", "2027-02-28T04:00:00", "a time with its zone"),
            ("1h", "2h", "is later than until"),
        ] {
            assert!(TimeRange::parse(since, until, NOW).unwrap_err().to_string().contains(cause));
        }
    }
}
