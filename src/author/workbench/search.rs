//! What a search means, and whether a sample line matches it. A search is a selector, or else words.

use foldhash::HashMap;
use memchr::memmem::Finder;
use regex::bytes::Regex;

use crate::exposition::{Line, parse_line};
use crate::rules::Selector;

pub enum Search {
    Words(Vec<Word>),
    Selector(Selector),
}

pub struct Word {
    text: String,
    finder: Finder<'static>,
    /// Set if the scrape has the word as a whole label value, so that `topic-1` does not find `topic-10`.
    as_whole_value: Option<Regex>,
}

/// Whether the labels that are written so have matched. Many metrics share one label set.
pub type Verdicts<'a> = HashMap<&'a [u8], bool>;

impl Search {
    /// `scrape` is the text before the rules.
    pub fn new(text: &str, scrape: &[u8]) -> anyhow::Result<Search> {
        if text.contains(['{', '*']) {
            return Ok(Search::Selector(text.trim().parse()?));
        }
        let words = text.split_whitespace().map(|word| Word::new(word, scrape));
        Ok(Search::Words(words.collect::<Result<_, _>>()?))
    }

    /// The words that are looked for as whole label values.
    pub fn whole_values(&self) -> Vec<String> {
        let Search::Words(words) = self else { return Vec::new() };
        words.iter().filter(|word| word.as_whole_value.is_some()).map(|word| word.text.clone()).collect()
    }

    /// False if no series of this name can match.
    pub fn admits(&self, name: &str, family: &str) -> bool {
        match self {
            Search::Words(_) => true,
            Search::Selector(selector) => selector.matches_name(name) || selector.matches_name(family),
        }
    }

    /// `line` is a sample of a name that the search [`admits`](Self::admits).
    pub fn matches<'a>(&self, name: &str, line: &'a [u8], verdicts: &mut Verdicts<'a>) -> bool {
        match self {
            Search::Words(words) => words.iter().all(|word| word.is_in(name, line)),
            Search::Selector(selector) if selector.matchers().is_empty() => true,
            Search::Selector(selector) => *verdicts.entry(label_text(line)).or_insert_with(
                || matches!(parse_line(line), Ok(Line::Sample(it)) if selector.matches_labels(&it.labels)),
            ),
        }
    }
}

fn label_text(line: &[u8]) -> &[u8] {
    let braces = memchr::memchr(b'{', line).zip(memchr::memrchr(b'}', line));
    braces.and_then(|(open, close)| line.get(open..close)).unwrap_or_default()
}

impl Word {
    fn new(text: &str, scrape: &[u8]) -> Result<Word, regex::Error> {
        // A part of a path counts as a value, and a topic's partitions count as the topic.
        let whole = Regex::new(&format!(r#"["/]{}(?:-partition-[0-9]+)?["/]"#, regex::escape(text)))?;
        Ok(Word {
            text: text.to_owned(),
            finder: Finder::new(text).into_owned(),
            as_whole_value: whole.is_match(scrape).then_some(whole),
        })
    }

    fn is_in(&self, name: &str, line: &[u8]) -> bool {
        self.finder.find(line).is_some()
            && self
                .as_whole_value
                .as_ref()
                .is_none_or(|whole| whole.is_match(line) || name.contains(&self.text))
    }
}
