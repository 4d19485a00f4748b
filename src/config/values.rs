//! Durations, sizes and empty keys, as every config file writes them.

use std::str::FromStr;
use std::time::Duration;

use anyhow::ensure;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::model::{DurationError, parse_duration};

/// Reads a key that has nothing under it, as when its entries are commented out, like one that is absent.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// A duration such as `30s` or `1m30s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Anything longer is a mistake, and would overflow the clock arithmetic.
        const YEAR: Duration = Duration::from_secs(366 * 24 * 60 * 60);
        match parse_duration(text.trim()) {
            Ok(duration) if duration <= YEAR => Ok(Period(duration)),
            Ok(_) | Err(DurationError::TooLong) => Err("a duration may be a year at most".to_owned()),
            Err(error) => Err(error.to_string()),
        }
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// The duration under `key`, which may be absent but not zero.
pub fn positive(key: &str, period: Option<Period>) -> anyhow::Result<Option<Duration>> {
    ensure!(period != Some(Period(Duration::ZERO)), "{key} must be longer than 0s");
    Ok(period.map(|period| period.0))
}

/// A number of bytes, or a size such as `64MiB`.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes ByteSize to the schema")]
pub(crate) enum Size {
    Bytes(u64),
    WithUnit(String),
}
