//! A target's TYPE and HELP lines. Most scrapes repeat those of the last one, and then none is parsed.

use crate::exposition::{Declarations, Line, parse_line};

#[derive(Default)]
pub struct Headers {
    /// The lines that declared something, each with its newline. Those from `at` on are the last read's.
    lines: Vec<u8>,
    at: usize,
    /// This read has declared something that the last one did not, or not in this place.
    differs: bool,
    /// What the lines up to `indexed` declare. Built only when it is asked for, and freed after the read.
    index: Declarations,
    indexed: usize,
}

/// How much had been declared at some line of a read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Position(usize);

impl Headers {
    /// With the index, which takes a few times the size of its lines.
    pub fn bytes(&self) -> usize {
        self.lines.len() + self.indexed + 100 * self.index.count()
    }

    pub fn declared_names(&self) -> usize {
        self.index.count()
    }

    pub fn finish_read(&mut self) {
        self.lines.truncate(self.at);
        self.lines.shrink_to_fit();
        *self = Headers { lines: std::mem::take(&mut self.lines), ..Headers::default() };
    }

    /// Takes a line, with its newline, if the last read had it next.
    #[inline]
    pub fn repeat(&mut self, line: &[u8]) -> bool {
        let repeats = self.lines[self.at..].starts_with(line);
        self.at += if repeats { line.len() } else { 0 };
        repeats
    }

    /// Takes any other TYPE or HELP line, without its newline.
    pub fn declare(&mut self, text: &[u8], line: &Line) {
        self.declarations();
        if self.index.declare(line) {
            self.lines.truncate(self.at);
            self.lines.extend_from_slice(text);
            self.lines.push(b'\n');
            (self.at, self.indexed, self.differs) = (self.lines.len(), self.lines.len(), true);
        }
    }

    pub fn position(&self) -> Position {
        Position(self.at)
    }

    /// Whether the declarations so far are those that the last read had made at `position`.
    #[inline]
    pub fn are_as_at(&self, position: Position) -> bool {
        !self.differs && position == self.position()
    }

    pub fn declarations(&mut self) -> &Declarations {
        let unindexed = &self.lines[std::mem::replace(&mut self.indexed, self.at)..self.at];
        for line in unindexed.split(|&byte| byte == b'\n').flat_map(parse_line) {
            self.index.declare(&line);
        }
        &self.index
    }
}
