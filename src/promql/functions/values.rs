//! The arithmetic of functions that look at one value.

use jiff::civil::DateTime;
use jiff::tz::Offset;

/// A tie is rounded up.
pub fn round(value: f64, scalars: &[f64]) -> Option<f64> {
    // Dividing by 10 is exact where multiplying by 0.1 is not.
    let inverse = 1.0 / scalars.first().unwrap_or(&1.0);
    Some((value * inverse + 0.5).floor() / inverse)
}

pub fn clamp(value: f64, scalars: &[f64]) -> Option<f64> {
    let least = scalars[0];
    let most = scalars[1];
    if least > most { None } else { Some(greater(least, lesser(most, value))) }
}

/// NaN beats any number but `+Inf`.
pub fn greater(a: f64, b: f64) -> f64 {
    let number = a.max(b);
    if (a.is_nan() || b.is_nan()) && number != f64::INFINITY { f64::NAN } else { number }
}

pub fn lesser(a: f64, b: f64) -> f64 {
    -greater(-a, -b)
}

/// In UTC. `None` for NaN, and beyond the year 9999.
pub fn date_of(seconds: f64) -> Option<DateTime> {
    let time = jiff::Timestamp::from_second(seconds as i64).ok()?;
    (!seconds.is_nan()).then(|| Offset::UTC.to_datetime(time))
}
