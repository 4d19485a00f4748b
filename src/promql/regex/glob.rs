//! Text in which `*` stands for any run of characters. Matches without a regex.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Glob {
    /// The text before the first `*`.
    head: String,
    /// The text after each `*`.
    tails: Vec<String>,
}

impl Glob {
    pub fn new(pattern: &str) -> Glob {
        Glob::from_parts(pattern.split('*').map(str::to_owned))
    }

    /// From the literal texts around the wildcards. One part alone is an exact match.
    pub(crate) fn from_parts(parts: impl IntoIterator<Item = String>) -> Glob {
        let mut parts = parts.into_iter();
        Glob { head: parts.next().unwrap_or_default(), tails: parts.collect() }
    }

    pub fn matches(&self, text: &str) -> bool {
        let Some((last, middle)) = self.tails.split_last() else { return text == self.head };
        // An empty part is not compared, for the reason that `Matcher::finds` gives.
        let rest = if self.head.is_empty() { Some(text) } else { text.strip_prefix(&self.head) };
        let inner = if last.is_empty() { rest } else { rest.and_then(|rest| rest.strip_suffix(last)) };
        let skip_past = |rest, part: &String| Some(str::split_once(rest, part.as_str())?.1);
        inner.and_then(|inner| middle.iter().try_fold(inner, skip_past)).is_some()
    }

    /// What every match starts with.
    pub fn prefix(&self) -> &str {
        &self.head
    }

    /// The only match, if there is no wildcard.
    pub fn literal(&self) -> Option<&str> {
        self.tails.is_empty().then_some(&self.head)
    }

    pub fn matches_everything(&self) -> bool {
        self.head.is_empty() && !self.tails.is_empty() && self.tails.iter().all(String::is_empty)
    }

    pub(crate) fn prefixed(&self, prefix: &str) -> Glob {
        Glob { head: format!("{prefix}{}", self.head), tails: self.tails.clone() }
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.head)?;
        self.tails.iter().try_for_each(|tail| write!(f, "*{tail}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_may_not_overlap() {
        for (glob, text) in [("a", "a"), ("*", ""), ("a*a", "aa"), ("*b*c", "abbcc"), ("a**", "a")] {
            assert!(Glob::new(glob).matches(text), "{glob} {text}");
        }
        for (glob, text) in [("a", "ab"), ("a*a", "a"), ("*ab*b", "ab"), ("*b*a*", "ab")] {
            assert!(!Glob::new(glob).matches(text), "{glob} {text}");
        }
    }
}
