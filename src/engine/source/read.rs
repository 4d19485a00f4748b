//! The one pass over a body.
//!
//! The fast path guesses each line's name and label text from the order of the last scrape, and checks
//! the guess with a compare. Only text that has never been seen is parsed.

use std::io::BufRead;

use super::lookahead::{Guess, name_of, split_line};
use super::sets::GONE;
use super::ways::Cursor;
use super::{InvalidLine, ReadError, Source};
use crate::engine::routing::{Memo, Router};
use crate::exposition::{Blocks, BlocksError, split_value};

/// Past this many wrong guesses in a row, the body has no order to go by. The reader then looks ahead,
/// with one guess for each batch in case an order sets in.
const PATIENCE: u32 = 16;

/// How to tell that a body is whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    /// The input itself reports an early end.
    #[default]
    Text,
    /// Only the closing of a connection ends the body, so its last line must be whole.
    TextUntilClose,
    /// The body has `# EOF`, and its timestamps are seconds.
    OpenMetrics,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadReport {
    pub bytes: u64,
    /// Sample lines, the dropped ones and the duplicates included.
    pub series: u64,
    pub invalid_lines: u64,
    /// Among the series that the rules do not drop.
    pub duplicates: u64,
    pub first_invalid: Option<InvalidLine>,
}

pub struct Reader<'a> {
    pub(super) source: &'a mut Source,
    pub(super) router: &'a Router,
    pub(super) framing: Framing,

    pub(super) memo: Memo,
    pub(super) report: ReadReport,
    pub(super) line: u64,
    /// The column of the last sample.
    pub(super) column: u32,
    /// How many of the names so far are not dropped.
    pub(super) names: usize,
    pub(super) saw_eof: bool,
    /// The first line has a carriage return inside.
    pub(super) saw_lone_return: bool,
    /// How many guesses in a row were wrong about a text that is known.
    wrong_guesses: u32,
    /// From looking ahead: one for each of the next lines, to be taken from the end.
    guesses: Vec<Guess>,
}

/// What the fast path made of a line.
enum Taken<'a> {
    /// All of it, and perhaps more lines. This is what follows them.
    Lines(&'a [u8]),
    /// At most the number of its label text.
    Not(Option<u32>),
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a mut Source, router: &'a Router, framing: Framing) -> Self {
        let (memo, report) = Default::default();
        Reader {
            source,
            router,
            framing,
            memo,
            report,
            line: 0,
            column: GONE,
            names: 0,
            saw_eof: false,
            saw_lone_return: false,
            wrong_guesses: 0,
            guesses: Vec::new(),
        }
    }

    pub fn read(mut self, input: &mut dyn BufRead) -> Result<ReadReport, ReadError> {
        let limits = &self.router.options.limits;
        // Label texts have 32-bit lengths.
        let line_limit = limits.line_bytes.min(u32::MAX as usize / 2);
        let mut blocks = Blocks::new(input, limits.body_bytes, line_limit);
        loop {
            let mut rest = match blocks.next_block() {
                Ok(Some(block)) => block,
                Ok(None) => break,
                Err(BlocksError::Io(error)) => return Err(ReadError::Io(error)),
                Err(BlocksError::BodyTooLong) => return Err(ReadError::BodyLimit(limits.body_bytes)),
                Err(BlocksError::LineTooLong) => {
                    return Err(ReadError::LineLimit { line: self.line + 1, limit: line_limit });
                }
            };
            while !rest.is_empty() {
                self.line += 1;
                rest = match self.take_known(rest)? {
                    Taken::Lines(after) => after,
                    Taken::Not(text) => {
                        let (line, after) = split_line(rest);
                        self.take_any(&line[..line.len() - 1], text)?;
                        after
                    }
                };
            }
        }
        match (self.report.first_invalid, self.framing) {
            // All of such a body is one line, which would pass for a comment if it starts with one.
            _ if self.saw_lone_return && self.line == 1 && self.report.series == 0 => {
                Err(ReadError::CarriageReturns)
            }
            (Some(invalid), _) if self.report.series == 0 => Err(ReadError::NotMetrics(invalid)),
            (_, Framing::TextUntilClose) if !blocks.ends_in_newline() => {
                Err(ReadError::CutInsideLine(self.line))
            }
            (_, Framing::OpenMetrics) if !self.saw_eof => Err(ReadError::NoEof),
            _ => Ok(ReadReport { bytes: blocks.bytes(), ..self.report }),
        }
    }

    /// The fast path: a header as in the last read, or a sample whose name is known and whose label text has
    /// a way.
    #[inline(always)]
    fn take_known<'b>(&mut self, lines: &'b [u8]) -> Result<Taken<'b>, ReadError> {
        let ahead = self.guesses.pop();
        if lines.first() == Some(&b'#') {
            let (line, after) = split_line(lines);
            return Ok(if self.source.headers.repeat(line) { Taken::Lines(after) } else { Taken::Not(None) });
        }
        let Some(number) = self.known_column(lines, ahead) else { return Ok(Taken::Not(None)) };
        if self.source.columns[number as usize].seen != self.source.reads && !self.reopen(number)? {
            return Ok(Taken::Not(None));
        }
        self.take_samples(number, lines, ahead)
    }

    /// Takes a line of an open column, and in a body that is grouped by name all that follow with that name.
    #[inline(always)]
    fn take_samples<'b>(
        &mut self,
        number: u32,
        lines: &'b [u8],
        ahead: Option<Guess>,
    ) -> Result<Taken<'b>, ReadError> {
        let (mut stage, first_line) = (self.source.stage(number, self.router, self.framing), self.line);

        let goes_on = stage.column.next == number && ahead.is_none();
        let (mut rest, mut line, mut wrong_guesses) = (lines, first_line, self.wrong_guesses);
        let refused = loop {
            let after_name = &rest[stage.column.name.len()..];
            if stage.column.dropped_by.is_some() {
                stage.column.dropped += 1;
                rest = split_line(after_name).1;
            } else {
                let Some((text, was_guessed, after_text)) = stage.find_text(after_name, ahead) else {
                    wrong_guesses = 0;
                    break None;
                };
                if ahead.is_none() {
                    wrong_guesses = if was_guessed { 0 } else { wrong_guesses + 1 };
                }
                let Some((value, after)) = split_value(after_text) else { break None };
                match stage.way(text, &self.memo) {
                    GONE => break Some(text),
                    way => stage.put((text, way), &value, line)?,
                }
                rest = after;
            }
            line += 1;
            if !goes_on || wrong_guesses > PATIENCE || !stage.column.starts(rest) {
                break None;
            }
        };
        self.wrong_guesses = wrong_guesses.min(PATIENCE);
        if line == first_line {
            return Ok(Taken::Not(refused));
        }
        (self.line, self.report.series) = (line - 1, self.report.series + line - first_line);
        if wrong_guesses > PATIENCE {
            self.source.look_ahead(rest, &mut self.guesses);
        }
        Ok(Taken::Lines(rest))
    }

    /// A read's first sample has none: it takes the slow path, which proves that the body is metrics.
    #[inline(always)]
    fn known_column(&mut self, lines: &[u8], ahead: Option<Guess>) -> Option<u32> {
        let Source { columns, column_numbers, .. } = &*self.source;
        let names = |&number: &u32| columns.get(number as usize).is_some_and(|column| column.starts(lines));
        let last = columns.get(self.column as usize)?;
        let guess = ahead.map_or(last.next, |ahead| ahead.column);
        if names(&guess) {
            self.column = guess;
        } else {
            let other_guess = if last.next == self.column { last.next_other } else { self.column };
            let look_up = || column_numbers.get(name_of(lines)).copied().filter(names);
            self.follow_with(Some(other_guess).filter(names).or_else(look_up)?);
        }
        Some(self.column).filter(|&number| self.source.columns[number as usize].is_unquoted)
    }

    /// Makes a column the current one, and the guess for what follows the one before.
    #[inline]
    pub(super) fn follow_with(&mut self, number: u32) {
        let before = std::mem::replace(&mut self.column, number);
        if let Some(column) = self.source.columns.get_mut(before as usize) {
            column.next = number;
            column.next_other = if number == before { column.next_other } else { number };
        }
    }

    /// Opens a column as the last read left it, unless its rules or its headers may have changed.
    #[inline(never)]
    fn reopen(&mut self, number: u32) -> Result<bool, ReadError> {
        let Source { columns, headers, reads, .. } = &*self.source;
        let column = &columns[number as usize];
        let holds =
            column.seen + 1 == *reads && column.class != GONE && headers.are_as_at(column.described_at);
        if holds {
            self.open(number)?;
        }
        Ok(holds)
    }

    /// Readies a column for its first line in this read.
    pub(super) fn open(&mut self, number: u32) -> Result<(), ReadError> {
        let column = &mut self.source.columns[number as usize];
        (column.seen, column.dropped, column.cursor) = (self.source.reads, 0, Cursor::default());
        self.source.opened.push(number);
        self.names += usize::from(column.dropped_by.is_none());
        if self.names > self.router.options.limits.names { Err(self.name_limit()) } else { Ok(()) }
    }
}
