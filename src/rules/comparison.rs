//! Tests of a sample's value, for `where` and `ignore`.

use std::fmt;
use std::str::FromStr;

use crate::config::Mistake;

/// An operator and a number, such as `> 0`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    relation: Relation,
    threshold: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Relation {
    Equal,
    NotEqual,
    AtLeast,
    AtMost,
    Above,
    Below,
}

/// A symbol comes before any other that it starts with.
const SYMBOLS: [(&str, Relation); 7] = [
    ("==", Relation::Equal),
    ("!=", Relation::NotEqual),
    (">=", Relation::AtLeast),
    ("<=", Relation::AtMost),
    (">", Relation::Above),
    ("<", Relation::Below),
    ("=", Relation::Equal),
];

impl Comparison {
    /// `None` if the symbol is no comparison, or the threshold is NaN.
    pub fn new(symbol: &str, threshold: f64) -> Option<Comparison> {
        let (_, relation) = SYMBOLS.into_iter().find(|(known, _)| *known == symbol)?;
        (!threshold.is_nan()).then_some(Comparison { relation, threshold })
    }

    /// The number that values are compared with.
    pub fn threshold(&self) -> f64 {
        self.threshold
    }

    /// Holds for the numbers for which this does not.
    pub fn negated(&self) -> Comparison {
        let relation = match self.relation {
            Relation::Equal => Relation::NotEqual,
            Relation::NotEqual => Relation::Equal,
            Relation::AtLeast => Relation::Below,
            Relation::AtMost => Relation::Above,
            Relation::Above => Relation::AtMost,
            Relation::Below => Relation::AtLeast,
        };
        Comparison { relation, ..*self }
    }

    /// As in PromQL, NaN fails every comparison but `!=`.
    #[inline]
    pub fn holds(&self, value: f64) -> bool {
        match self.relation {
            Relation::Equal => value == self.threshold,
            Relation::NotEqual => value != self.threshold,
            Relation::AtLeast => value >= self.threshold,
            Relation::AtMost => value <= self.threshold,
            Relation::Above => value > self.threshold,
            Relation::Below => value < self.threshold,
        }
    }
}

/// A bare number means "equal to".
impl FromStr for Comparison {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let written = text.trim();
        let split =
            SYMBOLS.iter().find_map(|(symbol, relation)| Some((*relation, written.strip_prefix(symbol)?)));
        let (relation, number) = split.unwrap_or((Relation::Equal, written));
        let number = number.trim().to_ascii_lowercase().replace(".inf", "inf").replace(".nan", "nan");
        match number.parse::<f64>() {
            Ok(threshold) if threshold.is_nan() => Err(Mistake::new(
                0,
                "nothing compares with NaN: merges skip it anyway, and where: '>= -Inf' leaves it out",
            )),
            Ok(threshold) => Ok(Comparison { relation, threshold }),
            Err(_) => Err(Mistake::new(
                0,
                format!(
                    "\"{text}\" is not a comparison: write ==, !=, <, <=, > or >= and a number, as in '> 0'"
                ),
            )),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let symbol =
            SYMBOLS.iter().find(|(_, relation)| *relation == self.relation).map_or("", |(symbol, _)| symbol);
        write!(f, "{symbol} {}", self.threshold)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_compares() {
        let cases = [
            ("1", "== 1", [false, true, false, false]),
            ("=1.0", "== 1", [false, true, false, false]),
            ("!= 1", "!= 1", [true, false, true, true]),
            (" >=1e0 ", ">= 1", [false, true, true, false]),
            ("<= +1", "<= 1", [true, true, false, false]),
            ("> 1", "> 1", [false, false, true, false]),
            ("< .inf", "< inf", [true, true, true, false]),
        ];
        for (text, shown, expected) in cases {
            let comparison: Comparison = text.parse().unwrap();
            assert_eq!(comparison.to_string(), shown);
            assert_eq!([0.0, 1.0, 2.0, f64::NAN].map(|value| comparison.holds(value)), expected, "{text}");
            for value in [0.0, 1.0, 2.0] {
                assert_ne!(comparison.negated().holds(value), comparison.holds(value), "{text}");
            }
        }
        for text in ["", ">", "=> 1", "> 1 and < 2", "!= NaN"] {
            assert!(text.parse::<Comparison>().is_err(), "{text}");
        }
    }
}
