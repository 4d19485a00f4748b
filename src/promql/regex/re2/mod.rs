//! Go's RE2 syntax, as Prometheus reads it, rewritten for the `regex` crate. Knows nothing of labels.
//!
//! The two syntaxes look alike and differ without a warning: `\w` is ASCII in one and Unicode in the other, and
//! `[a&&b]` is three characters or an intersection. So nothing is copied through. The pattern is parsed by
//! Go's grammar, and each piece is written out in a form that has one meaning.

mod class;
mod parser;

use parser::{Flags, Parser};

use super::glob::Glob;
use crate::config::Mistake;

const MAX_REPEAT: u32 = 1000;
const MAX_DEPTH: usize = 50;

/// A Prometheus regex in the syntax of the `regex` crate.
#[derive(Debug)]
pub struct Translation {
    /// Anchored at both ends. Its groups have the same numbers, and no names.
    pub pattern: String,
    /// The name of each group from the first on, or `""`.
    pub groups: Vec<String>,
    /// What every match starts with.
    pub prefix: String,
    /// The same language, if each alternative is made of literals and `.*` alone.
    pub globs: Option<Vec<Glob>>,
}

/// ```
/// let translation = promprune::promql::regex::re2::translate(r"a{\d")?;
/// assert_eq!(translation.pattern, r"\A(?:a\{[0-9])\z");
/// # Ok::<(), promprune::config::Mistake>(())
/// ```
pub fn translate(source: &str) -> Result<Translation, Mistake> {
    let flags = Flags { dot_matches_newline: true, ..Flags::default() };
    let mut parser = Parser { source, rest: source, flags, groups: Vec::new() };
    let alternatives = parser.alternatives(0)?;
    if !parser.rest.is_empty() {
        return Err(Mistake::new(parser.offset(), "this ) closes no group: write [)] for the character"));
    }
    Ok(Translation {
        pattern: format!(r"\A(?:{})\z", join(&alternatives)),
        groups: parser.groups,
        prefix: common_prefix(&alternatives),
        globs: alternatives.iter().map(|pieces| as_glob(pieces)).collect(),
    })
}

/// An atom, or a repeat of one. It carries its own flags, so none are left open in the output.
struct Piece {
    text: String,
    kind: PieceKind,
    /// How often nested counts repeat the innermost atom. Go limits this product.
    copies: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum PieceKind {
    Literal(char),
    AnyChar,
    AnyText,
    Repeat,
    Other,
}

impl Piece {
    fn new(kind: PieceKind, text: impl Into<String>) -> Piece {
        Piece { text: text.into(), kind, copies: 1 }
    }

    fn literal(&self) -> Option<char> {
        if let PieceKind::Literal(c) = self.kind { Some(c) } else { None }
    }
}

fn join(alternatives: &[Vec<Piece>]) -> String {
    let concatenated = |pieces: &Vec<Piece>| pieces.iter().map(|piece| &*piece.text).collect::<String>();
    alternatives.iter().map(concatenated).collect::<Vec<_>>().join("|")
}

fn common_prefix(alternatives: &[Vec<Piece>]) -> String {
    let shared = |at: usize| {
        let mut chars = alternatives.iter().map(|pieces| pieces.get(at)?.literal());
        let first = chars.next()??;
        chars.all(|c| c == Some(first)).then_some(first)
    };
    (0..).map_while(shared).collect()
}

fn as_glob(pieces: &[Piece]) -> Option<Glob> {
    let runs = pieces.split(|piece| piece.kind == PieceKind::AnyText);
    let parts: Option<Vec<String>> = runs.map(|run| run.iter().map(Piece::literal).collect()).collect();
    parts.map(Glob::from_parts)
}

impl Parser<'_> {
    /// Reads up to the end of the pattern or of the group.
    fn alternatives(&mut self, depth: usize) -> Result<Vec<Vec<Piece>>, Mistake> {
        let (mut alternatives, mut pieces) = (Vec::new(), Vec::new());
        let mut just_repeated = false;
        while !self.rest.is_empty() && !self.rest.starts_with(')') {
            let start = self.offset();
            let bounds = self.bounds();
            match bounds {
                Some(_) if just_repeated => {
                    return Err(Mistake::new(
                        start,
                        "a repeat cannot follow a repeat: group the first in (?:…)",
                    ));
                }
                Some(bounds) => {
                    let hint = "there is nothing to repeat here: write .* for any text, or the character in brackets, as in [*]";
                    let atom = pieces.pop().ok_or_else(|| Mistake::new(start, hint))?;
                    pieces.push(self.repeat(atom, bounds, start)?);
                }
                None if self.eat("|") => alternatives.push(std::mem::take(&mut pieces)),
                None if self.eat("(") => pieces.extend(self.group(start, depth + 1)?),
                None if self.eat(r"\Q") => {
                    let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                    self.rest = rest;
                    pieces.extend(quoted.chars().map(|c| self.literal(c)));
                }
                None => pieces.push(self.atom()?),
            }
            just_repeated = bounds.is_some();
        }
        alternatives.push(pieces);
        Ok(alternatives)
    }

    /// Reads a repeat operator. Braces that hold anything but plain counts are literal text.
    fn bounds(&mut self) -> Option<(u32, Option<u32>)> {
        for (operator, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(operator) {
                return Some(bounds);
            }
        }
        let inner = self.rest.strip_prefix('{')?;
        let (counts, rest) = inner.split_at(inner.find(|c: char| c != ',' && !c.is_ascii_digit())?);
        let count = |digits: &str| {
            let plain =
                digits == "0" || !(digits.is_empty() || digits.starts_with('0') || digits.contains(','));
            plain.then(|| digits.parse().unwrap_or(u32::MAX))
        };
        let bounds = match counts.split_once(',') {
            None => (count(counts)?, count(counts)),
            Some((min, "")) => (count(min)?, None),
            Some((min, max)) => (count(min)?, Some(count(max)?)),
        };
        self.rest = rest.strip_prefix('}')?;
        Some(bounds)
    }

    fn repeat(
        &mut self,
        atom: Piece,
        (min, max): (u32, Option<u32>),
        start: usize,
    ) -> Result<Piece, Mistake> {
        if max.is_some_and(|max| max < min) {
            return Err(Mistake::new(start, "this repeat's minimum is above its maximum"));
        }
        let copies = if max == Some(0) { 1 } else { atom.copies.saturating_mul(max.unwrap_or(min).max(1)) };
        if copies > MAX_REPEAT {
            return Err(Mistake::new(start, format!("RE2 repeats at most {MAX_REPEAT} times")));
        }
        let lazy = if self.eat("?") != self.flags.ungreedy { "?" } else { "" };
        let any_text = atom.kind == PieceKind::AnyChar && (min, max) == (0, None);
        let max = max.map(|max| max.to_string()).unwrap_or_default();
        let text = match atom.kind {
            PieceKind::Repeat | PieceKind::AnyText => format!("(?:{}){{{min},{max}}}{lazy}", atom.text),
            _ => format!("{}{{{min},{max}}}{lazy}", atom.text),
        };
        Ok(Piece { text, kind: if any_text { PieceKind::AnyText } else { PieceKind::Repeat }, copies })
    }

    /// Reads what follows a `(`. Flags alone, as in `(?i)`, give no piece.
    fn group(&mut self, start: usize, depth: usize) -> Result<Option<Piece>, Mistake> {
        if depth > MAX_DEPTH {
            return Err(Mistake::new(start, format!("groups nest at most {MAX_DEPTH} deep")));
        }
        if ["?=", "?!", "?<=", "?<!"].iter().any(|opening| self.rest.starts_with(opening)) {
            return Err(Mistake::new(start, "RE2 has no look-around: use !~, or a rule before this one"));
        }
        let outer = self.flags;
        let mut opening = "(";
        if self.eat("?P<") || self.eat("?<") {
            let is_word = |name: &str| name.bytes().all(|b| b == b'_' || b.is_ascii_alphanumeric());
            let split = self.rest.split_once('>').filter(|(name, _)| !name.is_empty() && is_word(name));
            let hint = "a group's name is letters, digits and _, as in (?P<name>…)";
            let (name, rest) = split.ok_or_else(|| Mistake::new(start, hint))?;
            self.groups.push(name.to_owned());
            self.rest = rest;
        } else if self.eat("?") {
            match self.set_flags() {
                Some(')') => return Ok(None),
                Some(_) => opening = "(?:",
                None => {
                    return Err(Mistake::new(start, "RE2's flags are i, m, s and U, as in (?i) or (?i:…)"));
                }
            }
        } else {
            self.groups.push(String::new());
        }
        let alternatives = self.alternatives(depth)?;
        if !self.eat(")") {
            return Err(Mistake::new(start, "this ( is never closed: write [(] for the character"));
        }
        self.flags = outer;
        let copies = alternatives.iter().flatten().map(|piece| piece.copies).max().unwrap_or(1);
        Ok(Some(Piece { text: format!("{opening}{})", join(&alternatives)), kind: PieceKind::Other, copies }))
    }

    /// Applies flags such as `i-s`, and returns the `:` or `)` that ends them.
    fn set_flags(&mut self) -> Option<char> {
        let (mut on, mut complete) = (true, true);
        loop {
            let c = self.next()?;
            match c {
                'i' => self.flags.ignore_case = on,
                'm' => self.flags.multi_line = on,
                's' => self.flags.dot_matches_newline = on,
                'U' => self.flags.ungreedy = on,
                '-' if on => on = false,
                ':' | ')' if complete => return Some(c),
                _ => return None,
            }
            complete = c != '-';
        }
    }

    fn atom(&mut self) -> Result<Piece, Mistake> {
        let Flags { multi_line, dot_matches_newline, .. } = self.flags;
        let fixed = [
            (".", if dot_matches_newline { "(?s:.)" } else { r"[^\n]" }),
            ("^", if multi_line { "(?m:^)" } else { r"\A" }),
            ("$", if multi_line { "(?m:$)" } else { r"\z" }),
            (r"\A", r"\A"),
            (r"\z", r"\z"),
            (r"\b", r"(?-u:\b)"),
            (r"\B", r"(?-u:\B)"),
        ];
        if let Some((_, text)) = fixed.into_iter().find(|(written, _)| self.eat(written)) {
            return Ok(Piece::new(
                if text == "(?s:.)" { PieceKind::AnyChar } else { PieceKind::Other },
                text,
            ));
        }
        if self.rest.starts_with('[') {
            return self.bracketed_class().map(|class| self.cased(class));
        }
        match self.escaped_class()? {
            Some(class) => Ok(self.cased(class)),
            None => self.character().map(|c| self.literal(c)),
        }
    }

    fn literal(&self, c: char) -> Piece {
        match self.flags.ignore_case {
            true => self.cased(class::escape(c)),
            false => Piece::new(PieceKind::Literal(c), class::escape(c)),
        }
    }

    fn cased(&self, text: String) -> Piece {
        Piece::new(PieceKind::Other, if self.flags.ignore_case { format!("(?i:{text})") } else { text })
    }
}
