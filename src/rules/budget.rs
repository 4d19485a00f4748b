//! `budget`, as a config, a rule file or a flag gives it.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

/// How many series a response may have: a number such as 50000 or `50k`, or `auto`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(inline, with = "Written")]
pub enum Budget {
    /// It follows the job's usual size, and only floods are folded.
    Auto,
    Series(usize),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a number of series, such as 50000 or 50k, or auto")]
#[schemars(inline)]
enum Written {
    Number(u64),
    Text(String),
}

impl FromStr for Budget {
    type Err = String;

    fn from_str(text: &str) -> Result<Budget, String> {
        const LARGEST: f64 = 1e9;
        let text = text.trim();
        if text == "auto" {
            return Ok(Budget::Auto);
        }
        let (number, factor) = match (text.strip_suffix(['k', 'K']), text.strip_suffix('M')) {
            (Some(thousands), _) => (thousands, 1e3),
            (_, Some(millions)) => (millions, 1e6),
            // 50.000 is fifty to some readers, and fifty thousand to others.
            _ if text.contains('.') => ("", 1.0),
            _ => (text, 1.0),
        };
        match number.trim_end().replace('_', "").parse::<f64>().map(|number| (number * factor).round()) {
            Ok(series) if (1.0..=LARGEST).contains(&series) => Ok(Budget::Series(series as usize)),
            Ok(_) => Err("a budget must be from 1 to 1000M series".to_owned()),
            Err(_) => Err("expected a number of series, such as 50000, 50k or 1.5M, or auto".to_owned()),
        }
    }
}

impl TryFrom<Written> for Budget {
    type Error = String;

    fn try_from(written: Written) -> Result<Budget, String> {
        match written {
            Written::Number(number) => number.to_string().parse(),
            Written::Text(text) => text.parse(),
        }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Budget::Auto => f.write_str("auto"),
            Budget::Series(series) => write!(f, "{series}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_read_as_people_write_it_or_refused() {
        for text in ["50000", " 50k", "50 K", "0.05M", "50_000"] {
            assert_eq!(text.parse(), Ok(Budget::Series(50_000)), "{text}");
        }
        for text in ["0", "-5k", "50,000", "50.000", "50m", "nan", "inf", "", "k"] {
            assert!(text.parse::<Budget>().is_err(), "{text}");
        }
    }
}
