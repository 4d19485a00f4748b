//! Grafana's variables: their syntax, and the texts that a query can become.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::author::queries::sources::{Variable, Variables};

/// `$name`, `${name}`, `${name:format}`, `[[name]]` or `[[name:format]]`.
pub(super) const REFERENCE: &str =
    r"(?:\$[A-Za-z0-9_]+|\$\{[^{}]+\}|\[\[[A-Za-z0-9_]+(?::[A-Za-z0-9_]+)?\]\])";
/// A PromQL string in any of its three quotings.
pub(super) const STRING: &str = r#"(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"#;

pub(super) static ANY_REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(REFERENCE).expect("valid"));

/// Bounds the work on variables with many options, or that refer to themselves.
const MAX_EXPANSIONS: usize = 2000;
const MAX_BYTES: usize = 256 * 1024;

/// The name in a reference.
pub(super) fn name(reference: &str) -> &str {
    let inner = reference.trim_matches(['$', '{', '}', '[', ']']);
    inner.split([':', '.']).next().unwrap_or(inner)
}

/// The query once for each choice of the listed options that shape it.
///
/// A variable in a label's value shapes nothing: it stays, and later counts as any value.
pub(super) fn expand(text: &str, variables: &Variables) -> Result<Vec<String>, String> {
    check_length(text)?;
    let mut done = Vec::new();
    let mut pending = vec![text.to_owned()];
    for _ in 0..MAX_EXPANSIONS {
        let Some(text) = pending.pop() else { return Ok(done) };
        let listed = shaping_references(&text).find_map(|at| match variables.get(name(&text[at.clone()])) {
            Some(Variable::OneOf(options)) => Some((at, options)),
            _ => None,
        });
        let Some((first, options)) = listed else {
            done.push(text);
            continue;
        };
        let same = |at: &Range<usize>| name(&text[at.clone()]) == name(&text[first.clone()]);
        let places: Vec<_> = shaping_references(&text).filter(same).collect();
        if pending.len() + options.len() > MAX_EXPANSIONS {
            break;
        }
        for option in options.iter().rev() {
            let mut chosen = text.clone();
            for at in places.iter().rev() {
                chosen.replace_range(at.clone(), option);
                check_length(&chosen)?;
            }
            pending.push(chosen);
        }
    }
    Err("its variables have too many combinations, or refer to themselves".into())
}

fn check_length(text: &str) -> Result<(), String> {
    if text.len() > MAX_BYTES { Err(format!("it is longer than {} KiB", MAX_BYTES / 1024)) } else { Ok(()) }
}

/// References outside strings and ranges, and those in the value of `__name__`.
fn shaping_references(text: &str) -> impl Iterator<Item = Range<usize>> {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        let shaping = format!(r"(?<shaping>__name__\s*[=!~]+\s*{STRING}|{REFERENCE})");
        Regex::new(&format!(r"{shaping}|{STRING}|#.*|\[[^\[\]]*\]")).expect("valid")
    });
    PART.captures_iter(text).filter_map(|part| part.name("shaping")).flat_map(|part| {
        let found = ANY_REFERENCE.find_iter(part.as_str());
        found.map(move |at| part.start() + at.start()..part.start() + at.end())
    })
}
