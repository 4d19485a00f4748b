//! The ticks and the date under a chart, in UTC.

use crate::history::Timestamp;

const MAX_TICKS: i64 = 4;
const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// In seconds. Past these, ticks are some whole days apart.
const TICK_INTERVALS: [i64; 14] = [
    1,
    5,
    15,
    30,
    MINUTE,
    2 * MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    30 * MINUTE,
    HOUR,
    2 * HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
];

type Span = (Timestamp, Timestamp);

pub struct TimeAxis {
    pub ticks: Vec<Tick>,
    /// One date, or the first and the last.
    pub dates: String,
}

pub struct Tick {
    pub percent: String,
    pub label: String,
}

impl TimeAxis {
    pub fn new(span @ (start, end): Span) -> TimeAxis {
        let least = (end.0 - start.0) / 1000 / MAX_TICKS + 1;
        let interval = TICK_INTERVALS.into_iter().find(|&interval| interval >= least);
        let interval = interval.unwrap_or(((least - 1) / DAY + 1) * DAY);
        let format = match interval {
            ..MINUTE => "%T",
            MINUTE..DAY => "%R",
            _ => "%m-%d",
        };
        let step = 1000 * interval;
        let times = ((start.0 + step - 1).div_euclid(step)..=end.0.div_euclid(step))
            .map(|number| Timestamp(number * step));
        let tick = |time| Tick {
            percent: format!("{:.1}", 100.0 * share_of_span(time, span)),
            label: formatted(time, format),
        };
        let mut dates = vec![formatted(start, "%F"), formatted(end, "%F")];
        dates.dedup();
        TimeAxis { ticks: times.map(tick).collect(), dates: dates.join(" to ") }
    }
}

pub fn share_of_span(time: Timestamp, (start, end): Span) -> f64 {
    if end > start { (time.0 - start.0) as f64 / (end.0 - start.0) as f64 } else { 0.5 }
}

/// The time of day, with the day if the span needs that to tell.
pub fn clock(time: Timestamp, (start, end): Span) -> String {
    formatted(time, if end.0 - start.0 < 1000 * DAY { "%T" } else { "%m-%d %R" })
}

fn formatted(time: Timestamp, format: &str) -> String {
    jiff::Timestamp::from_millisecond(time.0)
        .map(|time| time.strftime(format).to_string())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_stand_at_round_times() {
        // 2027-03-01T00:00:00Z
        let at = |seconds: i64| Timestamp(1_803_859_200_000 + 1000 * seconds);
        for (start, end, ticks, dates) in [
            (7, 50, "00:00:15 00:00:30 00:00:45", "2027-03-01"),
            (-20 * MINUTE, 35 * MINUTE, "23:45 00:00 00:15 00:30", "2027-02-28 to 2027-03-01"),
            (HOUR, 3 * DAY, "03-02 03-03 03-04", "2027-03-01 to 2027-03-04"),
        ] {
            let axis = TimeAxis::new((at(start), at(end)));
            let labels = Vec::from_iter(axis.ticks.into_iter().map(|tick| tick.label));
            assert_eq!((labels.join(" ").as_str(), axis.dates.as_str()), (ticks, dates));
        }
    }
}
