//! For bodies with no order to guess from: reads ahead what the next lines will need from memory.
//!
//! One look-up waits for memory several times in a row. A batch, taken step by step, waits for all of its
//! lines at once. What it finds are only guesses, which the reader checks like any other.

use memchr::{memchr, memchr3, memrchr};

use super::Source;
use super::sets::GONE;
use super::ways::Cursor;

/// Lines in a batch.
const BATCH: usize = 64;

/// The numbers that a line probably has, or `GONE`.
#[derive(Clone, Copy)]
pub struct Guess {
    pub column: u32,
    pub text: u32,
}

/// The name that a sample line starts with.
#[inline]
pub fn name_of(lines: &[u8]) -> &[u8] {
    &lines[..memchr3(b'{', b' ', b'\n', lines).unwrap_or(0)]
}

/// A line with its newline, and what follows.
#[inline(always)]
pub fn split_line(lines: &[u8]) -> (&[u8], &[u8]) {
    lines.split_at(memchr(b'\n', lines).map_or(lines.len(), |end| end + 1))
}

/// From the `{` that follows a line's name to its last `}`: the label text, unless there is an exemplar.
#[inline]
pub fn label_text(after_name: &[u8]) -> &[u8] {
    &after_name[..memrchr(b'}', after_name).filter(|_| after_name[0] == b'{').map_or(0, |close| close + 1)]
}

impl Source {
    /// Leaves a guess for each of the next lines in `guesses`, the last line's first.
    #[inline(never)]
    pub(super) fn look_ahead(&self, mut lines: &[u8], guesses: &mut Vec<Guess>) {
        let mut wanted = Vec::with_capacity(BATCH);
        while guesses.len() < BATCH && !lines.is_empty() {
            let name = name_of(lines);
            let (line, rest) = split_line(&lines[name.len()..]);
            lines = rest;
            let number = self.column_numbers.get(name).copied().unwrap_or(GONE);
            let column = self.columns.get(number as usize).filter(|it| it.dropped_by.is_none());
            let ways = column.and_then(|it| self.classes.get(it.class as usize));
            wanted.extend(ways.map(|ways| (ways, self.sets.hash(label_text(line)), guesses.len())));
            guesses.push(Guess { column: number, text: GONE });
        }
        wanted.retain_mut(|(_, text, _)| self.sets.probable(*text).map(|number| *text = number).is_some());
        let (mut ways, mut all) = ([GONE; BATCH], 0);
        for &(class, text, at) in &wanted {
            guesses[at].text = text;
            ways[at] = class.find(text, &mut Cursor::default());
            all ^= self.sets.texts[text as usize].anchor as usize;
        }
        for &(class, text, at) in &wanted {
            let (head, tail) = self.sets.pieces(&self.sets.texts[text as usize]);
            let ends = [head.first(), head.last(), tail.first(), tail.last()];
            all ^= ends.into_iter().flatten().fold(0, |all, &byte| all ^ usize::from(byte));
            all ^= if ways[at] == GONE { 0 } else { class.route_number(ways[at]) };
        }
        std::hint::black_box(all);
        guesses.reverse();
    }
}
