//! PromQL's series selectors, with `*` allowed in the name. Knows nothing of metric types.

use std::fmt;
use std::str::FromStr;

use crate::config::Mistake;
use crate::model::{Labels, NAME_LABEL};
use crate::promql::regex::{Glob, Patterns};
use crate::promql::{Matcher, is_metric_name, parse_rule_selector, quote};

/// Such as `pulsar_rate_*{topic!=""}`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selector {
    /// `*` if none was written.
    name: Glob,
    /// Matchers on `__name__`.
    name_matchers: Vec<Matcher>,
    matchers: Vec<Matcher>,
}

impl Selector {
    pub(super) fn parse(text: &str, patterns: &mut Patterns) -> Result<Selector, Mistake> {
        let written = parse_rule_selector(text, patterns)?;
        let name = match &written.name {
            Some(name) if name.span.start == written.span.start => Glob::new(&name.value),
            // In quotes, `*` is only a character.
            Some(name) => Glob::from_parts([name.value.clone()]),
            None => Glob::new("*"),
        };
        Ok(Selector { name, ..Selector::from_matchers(written.fixed_matchers().cloned()) })
    }

    pub fn from_matchers(matchers: impl IntoIterator<Item = Matcher>) -> Selector {
        let (name_matchers, matchers) =
            matchers.into_iter().partition(|matcher| matcher.label() == NAME_LABEL);
        Selector { name: Glob::new("*"), name_matchers, matchers }
    }

    pub(super) fn everything() -> Selector {
        Selector { name: Glob::new("*"), name_matchers: Vec::new(), matchers: Vec::new() }
    }

    pub fn matches_name(&self, name: &str) -> bool {
        self.name.matches(name) && self.name_matchers.iter().all(|matcher| matcher.matches(name))
    }

    /// What [`matches_name`](Self::matches_name) goes by. Selectors for which it is equal match the same names.
    pub fn name_tests(&self) -> (&Glob, &[Matcher]) {
        (&self.name, &self.name_matchers)
    }

    /// Tests every label but the name.
    pub fn matches_labels(&self, labels: &Labels<'_>) -> bool {
        self.matchers.iter().all(|matcher| matcher.matches_label(labels.get(matcher.label())))
    }

    /// The matchers on every label but the name.
    pub fn matchers(&self) -> &[Matcher] {
        &self.matchers
    }

    /// What every matching name starts with.
    pub fn name_prefix(&self) -> &str {
        let prefixes = self.name_matchers.iter().map(Matcher::prefix).chain([self.name.prefix()]);
        prefixes.max_by_key(|prefix| prefix.len()).unwrap_or_default()
    }

    /// The name, if it is written out in full.
    pub fn exact_name(&self) -> Option<&str> {
        self.name.literal()
    }

    pub fn matches_every_name(&self) -> bool {
        self.name.matches_everything() && self.name_matchers.is_empty()
    }

    /// True only if no name matches both.
    pub fn shares_no_name_with(&self, other: &Selector) -> bool {
        match (self.exact_name(), other.exact_name()) {
            (Some(name), _) => !other.matches_name(name),
            (_, Some(name)) => !self.matches_name(name),
            _ => {
                let own = self.name_prefix();
                let other = other.name_prefix();
                !own.starts_with(other) && !other.starts_with(own)
            }
        }
    }

    /// Selects the same series once `prefix`, which holds no regex syntax, is put before their names.
    pub(super) fn prefixed(&self, prefix: &str, patterns: &mut Patterns) -> Result<Selector, Mistake> {
        let prefixed = |matcher: &Matcher| matcher.prefixed(prefix, patterns);
        let name_matchers = self.name_matchers.iter().map(prefixed).collect::<Result<_, _>>()?;
        Ok(Selector { name: self.name.prefixed(prefix), name_matchers, matchers: self.matchers.clone() })
    }
}

impl FromStr for Selector {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Selector, Mistake> {
        Selector::parse(text, &mut Patterns::default())
    }
}

/// Parses back to an equal selector.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut inside: Vec<String> =
            self.name_matchers.iter().chain(&self.matchers).map(Matcher::to_string).collect();
        match self.name.literal() {
            Some(name) if !is_metric_name(name) => inside.insert(0, quote(name)),
            None if self.name.to_string() == "*" && !inside.is_empty() => {}
            _ => write!(f, "{}", self.name)?,
        }
        if inside.is_empty() { Ok(()) } else { write!(f, "{{{}}}", inside.join(",")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_has_one_form_however_it_is_written() {
        let cases = [
            (" a:b_* ", "a:b_*"),
            ("{}", "*"),
            ("*_total { a = 'x' , b!~`\\d`, }", r#"*_total{a="x",b!~"\\d"}"#),
            (r#"{"a.b*", "c d"!="\x41\u00e9\101\t\xc3\xa9"}"#, r#"{"a.b*","c d"!="AéA\u0009é"}"#),
            (r#"{a="",__name__=~"x.+"}"#, r#"{__name__=~"x.+",a=""}"#),
            (r#"{"up"}"#, "up"),
        ];
        for (text, shown) in cases {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.to_string(), shown);
            assert_eq!(shown.parse(), Ok(selector));
        }
    }

    #[test]
    fn bounds_match_however_their_number_is_written() {
        for (selector, matches) in [
            (r#"{le="1"}"#, true),
            (r#"{le="1.0"}"#, true),
            (r#"{le=~"1|5"}"#, true),
            (r#"{le=~`1\.0`}"#, true),
            (r#"{le!="1.0"}"#, false),
            (r#"{le!~"1"}"#, false),
            (r#"{le="10"}"#, false),
        ] {
            for written in ["1", "1.0", "1.00"] {
                let labels = [("le", written)].into_iter().collect();
                assert_eq!(
                    selector.parse::<Selector>().unwrap().matches_labels(&labels),
                    matches,
                    "{selector} {written}"
                );
            }
        }
    }

    #[test]
    fn names_and_labels_are_matched_apart() {
        let selector: Selector = r#"a*{__name__=~"ab.+",__name__!="abc",t=~"x.*",u=""}"#.parse().unwrap();
        assert_eq!(["abd", "abc", "ab"].map(|name| selector.matches_name(name)), [true, false, false]);
        assert_eq!((selector.name_prefix(), selector.matchers()[0].prefix()), ("ab", "x"));
        assert!(selector.matches_labels(&[("t", "xy")].into_iter().collect()));
        assert!(!selector.matches_labels(&[("t", "xy"), ("u", "1")].into_iter().collect()));

        let twin = selector.prefixed("g_", &mut Patterns::default()).unwrap();
        assert_eq!(["g_abd", "g_abc", "abd"].map(|name| twin.matches_name(name)), [true, false, false]);
    }
}
