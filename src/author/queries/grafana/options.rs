//! The texts that a query can become, as the options of its variables are filled in.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::author::queries::sources::{Variable, Variables};
use crate::promql::variables::{name, references};
use crate::promql::{Edit, MAX_LENGTH, edited};

/// Bounds the work on variables with many options, or that refer to themselves.
const MAX_EXPANSIONS: usize = 2000;

/// A query with one option for each variable that shapes it.
#[derive(Clone)]
pub(super) struct Expansion {
    pub text: String,
    /// For each variable that was filled in, in turn.
    fillings: Vec<Filling>,
}

#[derive(Clone)]
struct Filling {
    /// Where the references stood, in the text before this filling.
    references: Vec<Range<usize>>,
    option_length: usize,
}

impl Expansion {
    /// Where a part of `text` stands in the query as it is written. `None` if an option holds one of its ends.
    pub fn as_written(&self, part: Range<usize>) -> Option<Range<usize>> {
        self.fillings.iter().try_rfold(part, |part, filling| {
            let before = filling.position_before(part.start)?..filling.position_before(part.end)?;
            (!filling.references.contains(&before)).then_some(before)
        })
    }

    fn filled(&self, references: &[Range<usize>], option: &str) -> Expansion {
        let edits = references.iter().map(|reference| Edit::new(reference.clone(), option)).collect();
        let mut fillings = self.fillings.clone();
        fillings.push(Filling { references: references.to_vec(), option_length: option.len() });
        Expansion { text: edited(&self.text, edits), fillings }
    }
}

impl Filling {
    fn position_before(&self, mut position: usize) -> Option<usize> {
        // Each turn puts one more reference back, so the text up to the next one is as it was.
        for reference in &self.references {
            if position <= reference.start {
                break;
            }
            position = reference.end + position.checked_sub(reference.start + self.option_length)?;
        }
        Some(position)
    }
}

/// The query once for each choice of the listed options that shape it.
///
/// A variable in a label's value shapes nothing: it stays, and later counts as any value.
pub(super) fn expand(text: &str, variables: &Variables) -> Result<Vec<Expansion>, String> {
    let too_many = || "its variables have too many combinations, or refer to themselves".to_owned();
    let mut done = Vec::new();
    let mut pending = vec![Expansion { text: text.to_owned(), fillings: Vec::new() }];
    let mut count = 0;
    let mut bytes = 0;
    while let Some(expansion) = pending.pop() {
        let name_at = |reference: &Range<usize>| name(&expansion.text[reference.clone()]);
        let mut shaping = shaping_references(&expansion.text);
        let listed = shaping.iter().map(name_at).find_map(|name| match variables.get(name) {
            Some(Variable::OneOf(options)) => Some((name, options)),
            _ => None,
        });
        let Some((variable, options)) = listed else {
            done.push(expansion);
            continue;
        };
        shaping.retain(|reference| name_at(reference) == variable);
        for option in options.iter().rev() {
            count += 1;
            bytes += expansion.text.len() + shaping.len() * (option.len() + size_of::<Range<usize>>());
            if count > MAX_EXPANSIONS || bytes > MAX_LENGTH {
                return Err(too_many());
            }
            pending.push(expansion.filled(&shaping, option));
        }
    }
    Ok(done)
}

/// References outside strings, comments and durations, and those in the value of `__name__`.
///
/// Grafana fills variables into the text, so an option may be an operator or half a name, and this cannot ask the parser.
fn shaping_references(text: &str) -> Vec<Range<usize>> {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        let string = r#"(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"#;
        let shaping = format!(r"__name__\s*[=!~]+\s*{string}|\[\[[\w:]+\]\]|\$\w+");
        let duration = r"\[[^\[\]]*\]|\boffset\s+-?[\w${}]+";
        Regex::new(&format!(r"{shaping}|(?<inert>{string}|#.*|{duration})")).expect("valid")
    });
    let mut found: Vec<_> = references(text).collect();
    if !found.is_empty() {
        let inert: Vec<_> =
            PART.captures_iter(text).filter_map(|part| Some(part.name("inert")?.range())).collect();
        found.retain(|reference| {
            let next = inert.partition_point(|part| part.end <= reference.start);
            inert.get(next).is_none_or(|part| reference.start < part.start)
        });
    }
    found
}
