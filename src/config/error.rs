//! Mistakes in files that people write: where, what, and what to do. Knows no file format.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::text::printable;

/// A place in a file. Lines and columns count characters from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", printable(&self.file), self.line, self.column)
    }
}

/// Displays as `file:line:column: message`, followed by the line itself and a caret.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    location: Option<Location>,
    excerpt: Option<Box<Excerpt>>,
}

/// The line that an error is in, split at the error's column. It is printable, and cut if it is long.
#[derive(Clone, Debug)]
pub struct Excerpt {
    pub before: String,
    pub after: String,
}

impl Error {
    /// An error with no place, such as a file that cannot be opened.
    pub fn new(message: impl AsRef<str>) -> Error {
        Error { message: shorten(&printable(message.as_ref())), location: None, excerpt: None }
    }

    /// Places the error. The line is shown if `text`, the whole file, is given.
    pub(crate) fn at(self, location: Location, text: Option<&str>) -> Error {
        let line = text.and_then(|text| text.lines().nth(location.line.saturating_sub(1)));
        let excerpt = line.map(|line| Box::new(Excerpt::new(line, location.column)));
        Error { location: Some(location), excerpt, ..self }
    }

    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }

    pub fn excerpt(&self) -> Option<&Excerpt> {
        self.excerpt.as_deref()
    }

    /// What is wrong and the likely fix, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(location) = &self.location else { return f.write_str(&self.message) };
        write!(f, "{location}: {}", self.message)?;
        let Some(Excerpt { before, after }) = self.excerpt() else { return Ok(()) };
        let number = location.line.to_string();
        let gutter = " ".repeat(number.len());
        let indent = " ".repeat(before.width());
        write!(f, "\n {number} | {before}{after}\n {gutter} | {indent}^")
    }
}

impl std::error::Error for Error {}

/// Messages quote the file, in which one value can be megabytes long.
fn shorten(message: &str) -> String {
    const EACH_END: usize = 400;
    if message.len() <= 2 * EACH_END {
        return message.to_owned();
    }
    let start = &message[..message.floor_char_boundary(EACH_END)];
    format!("{start}…{}", &message[message.ceil_char_boundary(message.len() - EACH_END)..])
}

impl Excerpt {
    fn new(line: &str, column: usize) -> Excerpt {
        const CONTEXT: usize = 100;
        let column = column.saturating_sub(1);
        let skipped = column.saturating_sub(CONTEXT);
        let mut chars = line.chars().skip(skipped).map(|c| if c == '\t' { ' ' } else { c });
        let before: String = chars.by_ref().take(column - skipped).collect();
        let after: String = chars.by_ref().take(CONTEXT).collect();
        let dots = |cut: bool| if cut { "…" } else { "" };
        let before = format!("{}{}", dots(skipped > 0), printable(&before));
        let after = format!("{}{}", printable(&after), dots(chars.next().is_some()));
        Excerpt { before, after }
    }
}

/// A mistake inside one value, such as a selector or a regex.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", printable(.message))]
pub struct Mistake {
    /// In bytes from the start of the value.
    pub offset: usize,
    pub message: String,
}

impl Mistake {
    pub(crate) fn new(offset: usize, message: impl Into<String>) -> Mistake {
        Mistake { offset, message: message.into() }
    }
}

/// The candidate that `word` is most likely a typo of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    /// Words from neighbouring tools, which no edit distance would find.
    const SYNONYMS: &[(&str, &str)] = &[
        ("avg", "mean"),
        ("average", "mean"),
        ("total", "counter"),
        ("increase", "counter"),
        ("group_by", "by"),
        ("rename", "as"),
        ("include", "use"),
        ("import", "use"),
        ("if", "where"),
        ("expires", "until"),
        ("limit", "count"),
        ("metric_relabel_configs", "relabel_configs"),
        ("relabel_configs", "metric_relabel_configs"),
    ];
    let word: String = word.chars().take(100).flat_map(char::to_lowercase).collect();
    let distance = |candidate: &str| match SYNONYMS.contains(&(&word, candidate)) {
        true => 0,
        false => strsim::damerau_levenshtein(&word, candidate),
    };
    let ranked = candidates.into_iter().map(|candidate| (distance(candidate), candidate));
    let near = ranked
        .filter(|(distance, candidate)| *distance <= candidate.len().max(word.chars().count()).div_ceil(4));
    near.min_by_key(|(distance, _)| *distance).map(|(_, candidate)| candidate)
}

/// What to write in place of `word`: the likely choice, or all of them.
pub(crate) fn advice(word: &str, choices: &[&str]) -> String {
    match closest(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean \"{choice}\"?"),
        None => format!("expected one of {}", choices.join(", ")),
    }
}
