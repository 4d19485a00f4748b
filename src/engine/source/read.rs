//! The one pass over a body.
//!
//! The fast path guesses each line's name and label text from the order of the last scrape, and checks
//! the guess with a compare. Only text that has never been seen is parsed.

use std::io::BufRead;

use super::learn::count_unstaged;
use super::lookahead::{Guess, label_text, name_of, split_line};
use super::sets::{GONE, starts_with};
use super::ways::Cursor;
use super::{InvalidLine, ReadError, Source};
use crate::engine::routing::{Memo, Router};
use crate::exposition::{Blocks, BlocksError, Value, split_value};

/// After this many wrong guesses in a row, the body has no order to go by. The reader then looks ahead,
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
    framing: Framing,

    pub(super) memo: Memo,
    pub(super) report: ReadReport,
    pub(super) line: u64,
    /// The column of the last sample.
    pub(super) column: u32,
    /// How many of the names so far are not dropped.
    pub(super) names: usize,
    pub(super) saw_eof: bool,
    /// How many guesses in a row were wrong about a text that is known.
    wrong_guesses: u32,
    /// From looking ahead: one for each of the next lines, to be taken from the end.
    guesses: Vec<Guess>,
}

/// What the fast path made of a line.
enum Taken<'a> {
    /// All of it. This follows its newline.
    Whole(&'a [u8]),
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
                let taken = self.take_known(rest)?;
                let after = if let Taken::Whole(after) = taken { after } else { split_line(rest).1 };
                let length = rest.len() - after.len() - 1;
                if length > line_limit {
                    return Err(ReadError::LineLimit { line: self.line, limit: line_limit });
                }
                if let Taken::Not(text) = taken {
                    self.take_any(&rest[..length], text)?;
                }
                rest = after;
            }
        }
        match (self.report.first_invalid, self.framing) {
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
            return Ok(if self.source.headers.repeat(line) { Taken::Whole(after) } else { Taken::Not(None) });
        }
        let Some(number) = self.known_column(lines, ahead) else { return Ok(Taken::Not(None)) };
        if self.source.columns[number as usize].seen != self.source.reads && !self.reopen(number)? {
            return Ok(Taken::Not(None));
        }
        let Source { columns, classes, sets, .. } = &mut *self.source;
        let column = &mut columns[number as usize];
        let after_name = &lines[column.name.len()..];
        if column.dropped_by.is_some() {
            column.dropped += 1;
            self.report.series += 1;
            return Ok(Taken::Whole(split_line(after_name).1));
        }
        let by_order = || sets.texts.get(column.last_text as usize).map_or(GONE, |last| last.next);
        let guess = ahead.map_or_else(by_order, |ahead| ahead.text);
        let found = match sets.strip(guess, after_name) {
            Some(rest @ [b' ', ..]) => {
                self.wrong_guesses *= u32::from(ahead.is_some());
                Some((guess, rest))
            }
            _ => {
                let text = label_text(split_line(after_name).0);
                let found = sets.find(text).map(|number| (number, &after_name[text.len()..]));
                self.wrong_guesses = if found.is_some() { self.wrong_guesses.saturating_add(1) } else { 0 };
                found
            }
        };
        let Some((text, (value, after))) = found.and_then(|(text, rest)| Some((text, split_value(rest)?)))
        else {
            return Ok(Taken::Not(None));
        };
        match classes[column.class as usize].find_or_inherit(
            text,
            &mut column.cursor,
            sets,
            (self.router, &self.memo),
        ) {
            GONE => Ok(Taken::Not(Some(text))),
            way => {
                self.stage(number, (text, way), &value)?;
                if self.wrong_guesses >= PATIENCE && ahead.is_none() {
                    self.source.look_ahead(after, &mut self.guesses);
                }
                Ok(Taken::Whole(after))
            }
        }
    }

    /// A read's first sample has none: it takes the slow path, which proves that the body is metrics.
    #[inline(always)]
    fn known_column(&mut self, lines: &[u8], ahead: Option<Guess>) -> Option<u32> {
        let Source { columns, column_numbers, .. } = &*self.source;
        let names = |&number: &u32| {
            columns.get(number as usize).is_some_and(|column| {
                let name = column.name.as_bytes();
                matches!(lines.get(name.len()), Some(b'{' | b' ')) && starts_with(lines, name)
            })
        };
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

    #[inline(always)]
    pub(super) fn stage(
        &mut self,
        number: u32,
        (text, way): (u32, u32),
        value: &Value,
    ) -> Result<(), ReadError> {
        let Source { columns, classes, sets, budget, reads, unstaged, .. } = &mut *self.source;
        let column = &mut columns[number as usize];
        if let Some(last) = sets.texts.get_mut(std::mem::replace(&mut column.last_text, text) as usize) {
            last.next = text;
        }
        sets.texts[text as usize].seen = *reads;
        self.report.series += 1;
        let ways = &mut classes[column.class as usize];
        let route = ways.route_number(way);
        let known = &mut ways.routes[route];
        if !known.staged {
            if known.route.tests_values {
                count_unstaged(unstaged, self.router, &known.route, (value.number, 1));
            } else {
                known.unstaged += 1;
            }
            return Ok(());
        }
        let options = &self.router.options;
        if !budget.take(options.limits.series) {
            return Err(ReadError::SeriesLimit { line: self.line, limit: options.limits.series });
        }
        column.texts.push(text);
        column.values.push(value.number);
        if known.spelled {
            let unit = if self.framing == Framing::OpenMetrics { 1000.0 } else { 1.0 };
            column.spell(value, value.timestamp.filter(|_| options.keep_timestamps).map(|time| time * unit));
        }
        Ok(())
    }
}
