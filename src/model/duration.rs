//! Durations as Prometheus writes them, in queries and in config files: `30s`, `1h30m`.

use std::time::Duration;

const DAY: u64 = 24 * 60 * 60 * 1000;
/// Each with its milliseconds, in the order in which they must be written.
const UNITS: [(&str, u64); 7] =
    [("y", 365 * DAY), ("w", 7 * DAY), ("d", DAY), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
/// Prometheus counts nanoseconds in 64 bits.
const MAX_MILLISECONDS: u64 = i64::MAX as u64 / 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    #[error(
        "expected a duration with its unit, such as 30s or 1m30s: \
         whole numbers of y, w, d, h, m, s and ms, in that order and without spaces"
    )]
    Syntax,
    #[error("a duration may be 292 years at most")]
    TooLong,
}

pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let mut units = UNITS.iter();
    let mut milliseconds = 0;
    let mut rest = text;
    loop {
        let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        let (word, after) = after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
        let (false, Some((_, unit))) = (digits.is_empty(), units.find(|(name, _)| *name == word)) else {
            return Err(DurationError::Syntax);
        };
        milliseconds = digits.parse().unwrap_or(u64::MAX).saturating_mul(*unit).saturating_add(milliseconds);
        rest = after;
        if milliseconds > MAX_MILLISECONDS {
            return Err(DurationError::TooLong);
        }
        if rest.is_empty() {
            return Ok(Duration::from_millis(milliseconds));
        }
    }
}

/// To the millisecond, and in days at most: `30d` is clearer than `4w2d`.
pub fn format_duration(duration: Duration) -> String {
    let mut left = duration.as_millis();
    let mut text = String::new();
    for (name, unit) in UNITS.into_iter().filter(|(_, unit)| *unit <= DAY) {
        if left >= unit.into() {
            text += &format!("{}{name}", left / u128::from(unit));
            left %= u128::from(unit);
        }
    }
    if text.is_empty() { "0s".to_owned() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_go_from_the_longest_to_the_shortest() {
        for (text, formatted) in [("0", "0s"), ("90s", "1m30s"), ("1y1w", "372d"), ("1m5ms", "1m5ms")] {
            assert_eq!(format_duration(parse_duration(text).unwrap()), formatted);
        }
        for text in ["", "5", "m", "-5s", "1.5h", "1s1m", "1m1m", "1e30"] {
            assert_eq!(parse_duration(text), Err(DurationError::Syntax), "{text}");
        }
        assert_eq!(parse_duration("99999999999999999999999y"), Err(DurationError::TooLong));
    }
}
