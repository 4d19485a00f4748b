//! A regex that matches as it does in Prometheus 3. Plain ones run without being compiled.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bytesize::ByteSize;
use regex::{Regex, RegexBuilder};
use regex_syntax::hir::literal::{Extractor, Seq};

use super::glob::Glob;
use super::literals::Literals;
use super::re2;
use crate::config::Mistake;
use crate::memory::Reservation;

/// A regex does not tell its size, but it can be asked to fit one.
const SIZES: [usize; 4] = [16 << 10, 128 << 10, 1 << 20, 8 << 20];
/// Ten bytes of regex can compile to megabytes, so the size of the files bounds nothing.
const MAX_TOTAL_SIZE: usize = 512 << 20;

/// Translating takes some 80 bytes for each character.
const MAX_SOURCE_LENGTH: usize = 1 << 20;

/// An anchored RE2 regex.
#[derive(Debug)]
pub struct Pattern {
    prefix: String,
    groups: Vec<String>,
    program: Program,
}

#[derive(Debug)]
enum Program {
    /// `a|b|c`, sorted.
    Literals(Vec<String>),
    /// `a.*|.*b`.
    Globs(Vec<Glob>),
    /// `(.*)`, the default in relabelling.
    Whole,
    /// `(.+)-partition-\d+` and its like, by the text between the group and the number.
    Numbered(String),
    /// `size` is the first of `SIZES` that it fits in.
    Regex {
        regex: Regex,
        size: usize,
    },
    Deferred(Box<Deferred>),
}

/// A regex of the built-in tables. It is compiled only when it first meets a text that starts like a match, so
/// a job that scrapes Pulsar never compiles those for Kafka and Flink.
#[derive(Debug)]
struct Deferred {
    pattern: String,
    /// The first two bytes of every match.
    starts: Seq,
    regex: OnceLock<Regex>,
}

impl Deferred {
    fn program(pattern: &str) -> Option<Program> {
        let starts = Extractor::new().limit_literal_len(2).extract(&regex_syntax::parse(pattern).ok()?);
        Some(Program::Deferred(Box::new(Deferred {
            pattern: pattern.to_owned(),
            starts,
            regex: OnceLock::new(),
        })))
    }

    /// `None` if the text cannot match.
    fn regex_for(&self, text: &str) -> Option<&Regex> {
        let may_match = (self.starts.literals())
            .is_none_or(|starts| starts.iter().any(|start| text.as_bytes().starts_with(start.as_bytes())));
        let compile = || Regex::new(&self.pattern).expect("a test compiles the built-in tables");
        may_match.then(|| self.regex.get_or_init(compile))
    }
}

/// The syntax is our own output, so only size and depth are left to fail.
fn compile(pattern: &str) -> Option<Program> {
    SIZES.into_iter().find_map(|size| {
        let regex = RegexBuilder::new(pattern).size_limit(size).build().ok()?;
        Some(Program::Regex { regex, size })
    })
}

/// The infix of a regex that takes a number off the end of a name. A first scrape runs that for each partition.
fn numbered_infix(source: &str) -> Option<&str> {
    let rest = source.strip_prefix("(.+)")?;
    let infix = rest.strip_suffix(r"\d+").or(rest.strip_suffix("[0-9]+"))?;
    (!infix.is_empty() && infix.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(&byte)))
        .then_some(infix)
}

/// What stands before the infix and the number.
fn before_number<'t>(text: &'t str, infix: &str) -> Option<&'t str> {
    let rest =
        text.strip_suffix(|c: char| c.is_ascii_digit())?.trim_end_matches(|c: char| c.is_ascii_digit());
    rest.strip_suffix(infix).filter(|name| !name.is_empty())
}

impl Pattern {
    pub fn new(source: &str) -> Result<Pattern, Mistake> {
        Pattern::with_compiler(source, compile)
    }

    fn with_compiler(source: &str, compile: fn(&str) -> Option<Program>) -> Result<Pattern, Mistake> {
        if let Some(literals) = Literals::parse(source) {
            let groups = Vec::from_iter(literals.is_group.then(String::new));
            return Ok(Pattern {
                prefix: literals.prefix(),
                groups,
                program: Program::Literals(literals.texts),
            });
        }
        if source.len() > MAX_SOURCE_LENGTH {
            let limit = ByteSize(MAX_SOURCE_LENGTH as u64);
            return Err(Mistake::new(0, format!("a regex over {limit} may only list values, as a|b|c does")));
        }
        let re2::Translation { pattern, groups, prefix, globs } = re2::translate(source)?;
        let program = match globs {
            Some(globs) => Program::Globs(globs),
            None if source == "(.*)" => Program::Whole,
            None if let Some(infix) = numbered_infix(source) => Program::Numbered(infix.to_owned()),
            None => compile(&pattern).ok_or_else(|| Mistake::new(0, "this regex is too large to compile"))?,
        };
        Ok(Pattern { prefix, groups, program })
    }

    /// Whether the whole of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        match &self.program {
            Program::Literals(literals) => literals.binary_search_by(|own| own.as_str().cmp(text)).is_ok(),
            Program::Globs(globs) => globs.iter().any(|glob| glob.matches(text)),
            Program::Whole => true,
            Program::Numbered(infix) => before_number(text, infix).is_some(),
            Program::Regex { regex, .. } => regex.is_match(text),
            Program::Deferred(deferred) => deferred.regex_for(text).is_some_and(|regex| regex.is_match(text)),
        }
    }

    /// All that it matches, in order, if it only lists texts.
    pub fn literals(&self) -> Option<&[String]> {
        if let Program::Literals(literals) = &self.program { Some(literals) } else { None }
    }

    /// What every match starts with.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The name of each group from the first on, or `""`.
    pub(crate) fn groups(&self) -> &[String] {
        &self.groups
    }

    pub(crate) fn captures<'t>(&self, text: &'t str) -> Option<Captures<'t>> {
        match &self.program {
            Program::Regex { regex, .. } => regex.captures(text).map(Captures::Groups),
            Program::Deferred(deferred) => deferred.regex_for(text)?.captures(text).map(Captures::Groups),
            Program::Numbered(infix) => before_number(text, infix).map(|group| Captures::One { text, group }),
            _ => self.matches(text).then_some(Captures::Whole(text)),
        }
    }
}

pub(crate) enum Captures<'t> {
    /// Every group that exists is the whole text.
    Whole(&'t str),
    One {
        text: &'t str,
        group: &'t str,
    },
    Groups(regex::Captures<'t>),
}

impl<'t> Captures<'t> {
    pub fn get(&self, group: usize) -> Option<&'t str> {
        match self {
            Captures::Whole(text) => Some(text),
            Captures::One { text, group: first } => [*text, first].get(group).copied(),
            Captures::Groups(groups) => groups.get(group).map(|found| found.as_str()),
        }
    }
}

/// The patterns of one load or one query. Generated rule files repeat a few regexes thousands of times.
pub struct Patterns {
    known: HashMap<String, Arc<Pattern>>,
    size: usize,
    max_size: usize,
    defers: bool,
    /// Of all that the load has compiled. Regexes add their own size.
    pub memory: Reservation,
}

impl Default for Patterns {
    fn default() -> Patterns {
        Patterns::with_limit(MAX_TOTAL_SIZE)
    }
}

impl Patterns {
    /// `max_size` is for all regexes together, once they are compiled.
    pub fn with_limit(max_size: usize) -> Patterns {
        Patterns { known: HashMap::new(), size: 0, max_size, defers: false, memory: Reservation::default() }
    }

    /// For regexes that are known to compile, and that most jobs never run.
    pub fn deferred() -> Patterns {
        Patterns { defers: true, ..Patterns::default() }
    }

    pub fn get(&mut self, source: &str) -> Result<Arc<Pattern>, Mistake> {
        if let Some(pattern) = self.known.get(source) {
            return Ok(pattern.clone());
        }
        let pattern =
            Arc::new(Pattern::with_compiler(source, if self.defers { Deferred::program } else { compile })?);
        if let Program::Regex { size, .. } = pattern.program {
            self.size += size;
            self.memory.grow(size).map_err(|no_room| Mistake::new(0, format!("the rules {no_room}")))?;
        }
        if self.size > self.max_size {
            let limit = ByteSize(self.max_size as u64);
            return Err(Mistake::new(
                0,
                format!("together the regexes compile to more than the limit of {limit}"),
            ));
        }
        self.known.insert(source.to_owned(), pattern.clone());
        Ok(pattern)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deferred_regex_is_compiled_only_for_text_that_may_match() {
        let pattern = Patterns::deferred().get(r"(?i)(kafka|flink)_.+_\d+").unwrap();
        let Program::Deferred(deferred) = &pattern.program else { panic!("{pattern:?}") };
        assert!(!pattern.matches("pulsar_a_1") && deferred.regex.get().is_none());
        // The third starts with the Kelvin sign, which is a capital k.
        let texts = ["KAFKA_a_1", "fLink_a_1", "\u{212a}afka_a_1", "kafka_a_b", ""];
        assert_eq!(texts.map(|text| pattern.matches(text)), [true, true, true, false, false]);
    }

    #[test]
    fn matches_as_go_does() {
        // The pattern, a text that it matches, and one that it does not.
        let cases = [
            (r"\Qa.b\E", "a.b", "axb"),
            (r"\Qab\E+", "abb", "abab"),
            ("/v1/{id}", "/v1/{id}", "/v1/"),
            ("a{", "a{", "a"),
            ("a{,2}", "a{,2}", "aa"),
            ("a{1, 2}", "a{1, 2}", "aa"),
            ("a{01}", "a{01}", "a"),
            ("a{2,3}", "aaa", "a"),
            (r"[\w-.]+", "a-.", "é"),
            ("[a[b]", "[", "]"),
            ("[]a]", "]", "["),
            ("[a&&b]", "&", "c"),
            ("[a~~b]", "~", "c"),
            ("[+--]", ",", "."),
            ("[:alpha:]", ":", "b"),
            (r"\w", "_", "é"),
            (r"\W", "é", "e"),
            (r"\d", "7", "٧"),
            (r"[^\D]", "7", "٧"),
            (r"\s", "\x0c", "\x0b"),
            (r"a\b.", "aé", "ab"),
            (r"é\B.", "éé", "éa"),
            (r"\<a\>", "<a>", "a"),
            (r"\101\x42\x{43}\0", "ABC\0", "ABC"),
            (r"\p{^Greek}", "a", "α"),
            (r"\P{^Greek}\pL", "αa", "aa"),
            ("(?P<n>a)|(?<n>b)", "b", "ab"),
            ("[[:alpha:]][[:^digit:]]", "aé", "éa"),
            ("(?i)é", "É", "e"),
            ("(?:(?i)a)b", "Ab", "AB"),
            ("(?i)a|b", "B", "c"),
            ("a(?i)*", "aa", "A"),
            ("a.b", "a\nb", "ab"),
            ("(?-s).*", "a", "\n"),
            ("a$", "a", "a\n"),
            ("(?m)a$.^b", "a\nb", "a b"),
            ("a|b", "b", "ab"),
            ("a.*b|", "", "a"),
            ("^*a #", "a #", "a"),
        ];
        for (source, yes, no) in cases {
            let pattern = Pattern::new(source).unwrap_or_else(|error| panic!("{source}: {error}"));
            assert!(pattern.matches(yes) && yes.starts_with(pattern.prefix()), "{source} on {yes:?}");
            assert!(!pattern.matches(no), "{source} on {no:?}");
        }
    }

    #[test]
    fn refuses_what_go_refuses() {
        let cases = [
            ("a**", 2),
            ("a++", 2),
            ("a{2}{3}", 4),
            ("(?x)a", 0),
            ("(?i-)a", 0),
            ("a{1001}", 1),
            ("(a{40}){40}", 7),
            ("a{2,1}", 1),
            ("a)|(b", 1),
            ("é(a", 2),
            ("*a", 0),
            ("[a", 0),
            ("[b-a]", 1),
            ("[[:nope:]]", 1),
            (r"(a)\1", 3),
            (r"\Z", 0),
            (r"\p{Alphabetic}", 0),
            ("(?!a)", 0),
            ("a\\", 1),
        ];
        for (source, offset) in cases {
            assert_eq!(Pattern::new(source).expect_err(source).offset, offset, "{source}");
        }
    }

    #[test]
    fn compiled_size_is_limited_for_one_and_for_all() {
        assert_eq!(Pattern::new(r"\pL{1000}").unwrap_err().message, "this regex is too large to compile");
        let mut patterns = Patterns { size: MAX_TOTAL_SIZE - SIZES[0], ..Patterns::default() };
        for source in ["a+", "a+", "plain.*"] {
            patterns.get(source).unwrap();
        }
        assert!(patterns.get("b+").unwrap_err().message.ends_with("the limit of 512.0 MiB"));
    }

    #[test]
    fn a_numbered_name_is_split_as_the_regex_would() {
        let [plain, compiled] = [r"(.+)-p-\d+", r"(.+)-p-\d{1,}"].map(|source| Pattern::new(source).unwrap());
        assert!(matches!((&plain.program, &compiled.program), (Program::Numbered(_), Program::Regex { .. })));
        for text in ["a-p-1", "a-p-1-p-22", "é\n-p-0", "-p-1", "a-p-", "a-p-1x", "a-p-٧", "a-q-1", "1", ""]
        {
            let groups = |pattern: &Pattern| {
                pattern.captures(text).map(|found| [0, 1, 2].map(|group| found.get(group)))
            };
            assert_eq!(groups(&plain), groups(&compiled), "{text}");
        }
    }

    #[test]
    fn plain_patterns_are_not_compiled() {
        for (source, prefix) in
            [(r"a\.b", "a.b"), ("p://a/b.*", "p://a/b"), ("ab|ac", "a"), ("(ab|ac)", "a"), ("(.*)", "")]
        {
            let pattern = Pattern::new(source).unwrap();
            assert!(!matches!(pattern.program, Program::Regex { .. }), "{source}");
            assert_eq!(pattern.prefix(), prefix);
        }
        assert_eq!(Pattern::new("abc?").unwrap().prefix(), "ab");
    }
}
