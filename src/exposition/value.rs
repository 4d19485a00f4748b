//! What follows a sample's labels: the value, and perhaps a timestamp and an exemplar.

use memchr::memchr;

use super::syntax::{SyntaxError, word};

/// A sample's number, as it was written and as it reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value<'a> {
    pub number: f64,
    /// The number as it was written.
    pub raw: &'a [u8],
    /// Milliseconds in Prometheus text, seconds in OpenMetrics.
    pub timestamp: Option<f64>,
}

/// Reads from after a sample's labels to the next newline, and gives what follows that.
#[inline(always)]
pub fn split_value(lines: &[u8]) -> Option<(Value<'_>, &[u8])> {
    // Fast paths: one space, a finite number, and the end of the line. Brokers print many zeros.
    if let [b' ', b'0', b'\n', rest @ ..] | [b' ', b'0', b'.', b'0', b'\n', rest @ ..] = lines {
        let raw = &lines[1..lines.len() - rest.len() - 1];
        return Some((Value { number: 0.0, raw, timestamp: None }, rest));
    }
    if let [b' ', text @ ..] = lines
        && let Some((number, length)) = text.first_chunk().and_then(short_integer)
    {
        return Some((Value { number, raw: &text[..length], timestamp: None }, &text[length + 1..]));
    }
    if let [b' ', text @ ..] = lines
        && let Ok((number, length)) = fast_float2::parse_partial::<f64, _>(text)
        && let (raw, [b'\n', rest @ ..]) = text.split_at(length)
        && number.is_finite()
    {
        return Some((Value { number, raw, timestamp: None }, rest));
    }
    let end = memchr(b'\n', lines)?;
    Some((parse_value(&lines[..end]).ok()?, &lines[end + 1..]))
}

/// The number and its length, if a newline follows 1 to 15 digits. A float holds any such number exactly.
#[inline(always)]
fn short_integer(text: &[u8; 16]) -> Option<(f64, usize)> {
    let mut number = 0;
    let mut length = 0;
    while length < 15 && text[length].is_ascii_digit() {
        number = 10 * number + i64::from(text[length] - b'0');
        length += 1;
    }
    (length > 0 && text[length] == b'\n').then_some((number as f64, length))
}

/// Reads the rest of a line after its labels, without the newline. An exemplar is passed over.
pub fn parse_value(text: &[u8]) -> Result<Value<'_>, SyntaxError> {
    let (raw, rest) = word(text);
    if raw.is_empty() {
        return Err(SyntaxError::NoValue);
    }
    let number = parse_number(raw).ok_or(SyntaxError::BadValue)?;
    let mut value = Value { number, raw, timestamp: None };
    let (mut next, rest) = word(rest);
    if !ends_sample(next) {
        value.timestamp =
            Some(parse_number(next).filter(|time| time.is_finite()).ok_or(SyntaxError::BadTimestamp)?);
        next = word(rest).0;
    }
    match next {
        [] => Ok(value),
        [b'#', ..] => str::from_utf8(text).map(|_| value).map_err(|_| SyntaxError::NotUtf8),
        _ => Err(SyntaxError::TrailingText),
    }
}

fn ends_sample(word: &[u8]) -> bool {
    matches!(word, [] | [b'#', ..])
}

/// Reads the numbers that Prometheus reads, so that a raw value is safe to pass on.
pub fn parse_number(text: &[u8]) -> Option<f64> {
    let number: f64 = fast_float2::parse(text).ok()?;
    // Go refuses a signed NaN, and digits that overflow.
    let accepted = number.is_finite()
        || text.eq_ignore_ascii_case(b"nan")
        || (number.is_infinite() && !text.iter().any(u8::is_ascii_digit));
    accepted.then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values() {
        for (text, number, raw, timestamp) in [
            (" 1.7013678E7", 17_013_678.0, "1.7013678E7", None),
            ("\t 0.0  \r", 0.0, "0.0", None),
            (" +Inf 1583774714170", f64::INFINITY, "+Inf", Some(1_583_774_714_170.0)),
            (" -3 1.5 # {trace=\"a b\"} 1 2", -3.0, "-3", Some(1.5)),
            (" 4 # {trace=\"a\"} 1", 4.0, "4", None),
        ] {
            let expected = Value { number, raw: raw.as_bytes(), timestamp };
            assert_eq!(parse_value(text.as_bytes()), Ok(expected), "{text:?}");
        }
        assert!(parse_value(b" NaN").unwrap().number.is_nan());
    }

    #[test]
    fn the_fast_paths_read_what_the_slow_one_reads() {
        let digits = (1..20).map(|length| "9071992547409931234"[..length].to_owned());
        for text in digits.chain(["", "0", "0.0", "007", "-1", "1.5", "1 2", "1\r", "1x"].map(String::from)) {
            let line = format!(" {text}");
            for rest in ["", "another_metric 1234\n"] {
                let lines = format!("{line}\n{rest}");
                let slow = parse_value(line.as_bytes()).ok().map(|value| (value, rest.as_bytes()));
                assert_eq!(split_value(lines.as_bytes()), slow, "{text:?}");
            }
        }
    }

    #[test]
    fn what_prometheus_would_refuse_is_refused() {
        for text in [" 1e999", " -NaN", " 0x10", " 1_000", " 1,5", " 1e", " ."] {
            assert_eq!(parse_value(text.as_bytes()), Err(SyntaxError::BadValue), "{text:?}");
        }
        assert_eq!(parse_value(b" "), Err(SyntaxError::NoValue));
        assert_eq!(parse_value(b" 1 soon"), Err(SyntaxError::BadTimestamp));
        assert_eq!(parse_value(b" 1 2 3"), Err(SyntaxError::TrailingText));
    }
}
