//! The work for each sample of one name: finds its label text and its way, and keeps its value.

use super::budget::Budget;
use super::column::Column;
use super::lookahead::{Guess, label_text, split_line};
use super::sets::{GONE, Sets};
use super::ways::Ways;
use super::{Framing, ReadError, Source};
use crate::engine::routing::{Memo, PASS, Route, Router};
use crate::exposition::Value;

/// The parts of a source that one name's samples touch, looked up once for all of them.
pub struct Stage<'a> {
    pub column: &'a mut Column,
    ways: &'a mut Ways,
    sets: &'a mut Sets,
    budget: &'a mut Budget,
    unstaged: &'a mut [u64],
    last_text: &'a mut u32,
    read: u32,
    router: &'a Router,
    framing: Framing,
}

impl Source {
    /// The column of this number must be open.
    #[inline(always)]
    pub(super) fn stage<'a>(&'a mut self, number: u32, router: &'a Router, framing: Framing) -> Stage<'a> {
        let Source { columns, classes, sets, budget, unstaged, last_text, reads, .. } = self;
        let column = &mut columns[number as usize];
        Stage {
            ways: &mut classes[column.class as usize],
            column,
            sets,
            budget,
            unstaged,
            last_text,
            read: *reads,
            router,
            framing,
        }
    }
}

impl Stage<'_> {
    /// The number of the label text that `after_name` starts with, whether a guess found it, and what
    /// follows it.
    ///
    /// Texts are numbered as they first came, so most names count up through them. The others are guessed
    /// by what followed last time.
    #[inline(always)]
    pub fn find_text<'b>(&self, after_name: &'b [u8], ahead: Option<Guess>) -> Option<(u32, bool, &'b [u8])> {
        let Column { last_text, counts_up, .. } = *self.column;
        let guess = |counts_up: bool| match counts_up {
            true => last_text.wrapping_add(1),
            false => self.sets.texts.get(last_text as usize).map_or(GONE, |last| last.next),
        };
        let first = ahead.map_or_else(|| guess(counts_up), |ahead| ahead.text);
        match self.sets.strip(first, after_name) {
            Some(rest @ [b' ', ..]) => Some((first, true, rest)),
            _ => self.find_otherwise(after_name, guess(!counts_up)),
        }
    }

    #[inline(never)]
    fn find_otherwise<'b>(&self, after_name: &'b [u8], guess: u32) -> Option<(u32, bool, &'b [u8])> {
        // Where names are interleaved, a line mostly has the text of the line before.
        for guess in [*self.last_text, guess] {
            if let Some(rest @ [b' ', ..]) = self.sets.strip(guess, after_name) {
                return Some((guess, true, rest));
            }
        }
        let text = label_text(split_line(after_name).0);
        Some((self.sets.find(text)?, false, &after_name[text.len()..]))
    }

    /// The number of the text's way, or `GONE`.
    #[inline(always)]
    pub fn way(&mut self, text: u32, memo: &Memo) -> u32 {
        self.ways.find_or_inherit(text, &mut self.column.cursor, self.sets, (self.router, memo))
    }

    #[inline(always)]
    pub fn put(&mut self, (text, way): (u32, u32), value: &Value, line: u64) -> Result<(), ReadError> {
        let column = &mut *self.column;
        let before = std::mem::replace(&mut column.last_text, text);
        column.counts_up = text == before.wrapping_add(1);
        if !column.counts_up
            && let Some(before) = self.sets.texts.get_mut(before as usize)
        {
            before.next = text;
        }
        (self.sets.texts[text as usize].seen, *self.last_text) = (self.read, text);
        let route = self.ways.route_number(way);
        let known = &mut self.ways.routes[route];
        if !known.staged {
            if known.route.tests_values {
                count_unstaged(self.unstaged, self.router, &known.route, (value.number, 1));
            } else {
                known.unstaged += 1;
            }
            return Ok(());
        }
        let options = &self.router.options;
        if !self.budget.take(options.limits.series) {
            return Err(ReadError::SeriesLimit { line, limit: options.limits.series });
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

/// Books `count` lines with this value to the rules that take them.
pub fn count_unstaged(by_rule: &mut [u64], router: &Router, route: &Route, (value, count): (f64, u64)) {
    route.follow(&router.plan, value, |_, rule, _| {
        if rule != PASS {
            by_rule[rule as usize] += count;
        }
    });
}
