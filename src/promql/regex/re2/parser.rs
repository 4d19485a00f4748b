//! How far a regex has been read, and what is in force at that place. Knows no grammar.

#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub ignore_case: bool,
    pub multi_line: bool,
    pub dot_matches_newline: bool,
    pub ungreedy: bool,
}

pub struct Parser<'a> {
    pub source: &'a str,
    /// The end of `source` that has not been read.
    pub rest: &'a str,
    pub flags: Flags,
    /// The name of each group so far, or `""`.
    pub groups: Vec<String>,
}

impl Parser<'_> {
    pub fn offset(&self) -> usize {
        self.source.len() - self.rest.len()
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    pub fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }
}
