//! The time in `until`.

use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

/// RFC 3339 allows no offset of a whole day, though jiff does.
const DAY_SECONDS: i32 = 24 * 60 * 60;

/// Reads RFC 3339, or a date alone as its start in UTC. A time without a zone is ambiguous, so it is refused.
pub fn parse_time(text: &str) -> Option<SystemTime> {
    let pieces = Pieces::parse(text.trim()).ok()?;
    let (time, offset) = match pieces.time() {
        Some(time) => {
            (time, pieces.to_numeric_offset().filter(|offset| offset.seconds().abs() < DAY_SECONDS)?)
        }
        None if pieces.time_zone_annotation().is_none() => (Time::midnight(), Offset::UTC),
        None => return None,
    };
    let moment = offset.to_timestamp(pieces.date().to_datetime(time)).ok()?;
    (moment >= Timestamp::UNIX_EPOCH).then(|| moment.into())
}

/// RFC 3339 in UTC, to the second, of a time that [`parse_time`] gave.
pub fn format_time(time: SystemTime) -> String {
    format!("{:.0}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn zones_are_applied_and_required() {
        let midnight = SystemTime::UNIX_EPOCH + Duration::from_secs(1_803_859_200);
        for text in [
            "2027-03-01",
            "2027-03-01T01:00:00+0100",
            "2027-03-01T00:00:00Z",
            "2027-03-01 05:30:00+05:30",
            "2027-02-28t16:00:00-08:00",
        ] {
            assert_eq!(parse_time(text), Some(midnight), "{text}");
        }
        for text in [
            "2027-03-01T00:00:00",
            "2027-02-30",
            "10m",
            "1969-12-31",
            "2027-03-01T00:00:00+25:00",
            "ééééé",
            "",
        ] {
            assert_eq!(parse_time(text), None, "{text}");
        }
    }
}
