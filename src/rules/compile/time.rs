//! The time in `until`.

use std::time::{Duration, SystemTime};

/// Reads RFC 3339, or a date alone as its start in UTC. A time without a zone is ambiguous, so it is refused.
pub fn parse_time(text: &str) -> Option<SystemTime> {
    let text = text.trim().to_ascii_uppercase();
    let in_utc = |local: &str| humantime::parse_rfc3339(&format!("{}Z", local.replacen(' ', "T", 1))).ok();
    if text.len() == "2027-03-01".len() {
        return in_utc(&format!("{text}T00:00:00"));
    }
    if let Some(local) = text.strip_suffix('Z') {
        return in_utc(local);
    }
    let (local, zone) = text.split_at(text.rfind(['+', '-'])?);
    let (hours, minutes) = zone[1..].split_once(':').or(zone[1..].split_at_checked(2))?;
    let field =
        |digits: &str, end: u64| digits.parse::<u64>().ok().filter(|it| digits.len() == 2 && *it < end);
    let offset = Duration::from_secs(field(hours, 24)? * 3600 + field(minutes, 60)? * 60);
    if zone.starts_with('+') {
        in_utc(local)?.checked_sub(offset)
    } else {
        in_utc(local)?.checked_add(offset)
    }
}

#[cfg(test)]
mod tests {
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
        for text in ["2027-03-01T00:00:00", "2027-02-30", "10m", "2027-03-01T00:00:00+25:00", "ééééé", ""]
        {
            assert_eq!(parse_time(text), None, "{text}");
        }
    }
}
