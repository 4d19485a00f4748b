//! What a search means, and whether a sample line matches it. A search is a selector, or else words.

use foldhash::HashMap;
use memchr::memmem::Finder;
use regex::bytes::Regex;

use crate::engine::TargetLabels;
use crate::exposition::{Line, parse_line};
use crate::rules::{PartitionNaming, Selector};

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

impl Search {
    /// `scrapes` are the texts before the rules.
    pub fn new(text: &str, scrapes: &[&[u8]]) -> anyhow::Result<Search> {
        if text.contains(['{', '*']) {
            return Ok(Search::Selector(text.trim().parse()?));
        }
        let words = text.split_whitespace().map(|word| Word::new(word, scrapes));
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

    /// A test of one target's sample lines, each given with a name that the search [`admits`](Self::admits).
    pub fn matcher<'a>(&self, target: &TargetLabels) -> impl FnMut(&str, &'a [u8]) -> bool {
        let target_text = target.labels.to_string();
        // Many metrics share one label set, which is then parsed once.
        let mut verdicts: HashMap<&[u8], bool> = HashMap::default();
        move |name, line| match self {
            Search::Words(words) => {
                words.iter().all(|word| word.is_in(name, line) || word.is_in("", target_text.as_bytes()))
            }
            Search::Selector(selector) if selector.matchers().is_empty() => true,
            Search::Selector(selector) => *verdicts.entry(label_text(line)).or_insert_with(|| {
                let Ok(Line::Sample(sample)) = parse_line(line) else { return false };
                selector.matches_labels(&target.attach(&sample.labels))
            }),
        }
    }
}

fn label_text(line: &[u8]) -> &[u8] {
    let braces = memchr::memchr(b'{', line).zip(memchr::memrchr(b'}', line));
    braces.and_then(|(open, close)| line.get(open..close)).unwrap_or_default()
}

impl Word {
    fn new(text: &str, scrapes: &[&[u8]]) -> Result<Word, regex::Error> {
        // A part of a path counts as a value, and a topic's partitions count as the topic.
        let whole = Regex::new(&format!(r#"["/]{}["/]"#, PartitionNaming::built_in().regex_for(text)))?;
        Ok(Word {
            text: text.to_owned(),
            finder: Finder::new(text).into_owned(),
            as_whole_value: scrapes.iter().any(|scrape| whole.is_match(scrape)).then_some(whole),
        })
    }

    fn is_in(&self, name: &str, line: &[u8]) -> bool {
        self.finder.find(line).is_some()
            && self.as_whole_value.as_ref().is_none_or(|whole| whole.is_match(line) || name == self.text)
    }
}
