//! The one pass over a body.
//!
//! The fast path guesses each line's name and label text from the order of the last scrape, and checks
//! the guess with a compare. Only text that has never been seen is parsed.

use std::io::BufRead;
use std::sync::Arc;

use memchr::{memchr, memrchr};

use super::column::Column;
use super::rows::Rows;
use super::sets::GONE;
use super::{InvalidLine, ReadError, Source};
use crate::engine::routing::{PASS, Route, Router, Walk};
use crate::exposition::{
    Blocks, BlocksError, Declarations, Labels, Line, Role, Sample, SyntaxError, Value, name_length,
    parse_line, parse_value,
};

/// What is dropped counts against no limit, so it is remembered only up to these sizes. Past them it is
/// routed again each time.
const DROPPED_NAMES: usize = 100_000;
const DROPPED_BYTES: usize = 512 << 20;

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
    source: &'a mut Source,
    router: &'a Router,
    framing: Framing,
    declarations: Declarations,
    report: ReadReport,
    line: u64,
    /// The column of the last sample.
    column: u32,
    /// Of the names that are not dropped.
    names: usize,
    rows_added: usize,
    saw_eof: bool,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a mut Source, router: &'a Router, framing: Framing) -> Self {
        Reader {
            rows_added: source.classes.iter().map(|rows| rows.list.len()).sum(),
            source,
            router,
            framing,
            declarations: Declarations::default(),
            report: ReadReport::default(),
            line: 0,
            column: GONE,
            names: 0,
            saw_eof: false,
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
            while let Some(length) = memchr(b'\n', rest) {
                self.line += 1;
                if length > line_limit {
                    return Err(ReadError::LineLimit { line: self.line, limit: line_limit });
                }
                let line = &rest[..length];
                if !self.take_known(line)? {
                    self.take_any(line)?;
                }
                rest = &rest[length + 1..];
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

    /// The fast path: a sample whose name this read has met, and whose label text is known to its class.
    #[inline(always)]
    fn take_known(&mut self, line: &[u8]) -> Result<bool, ReadError> {
        let Some(number) = self.known_column(line) else { return Ok(false) };
        let column = &mut self.source.columns[number as usize];
        if column.dropped_by.is_some() {
            column.dropped += 1;
            self.report.series += 1;
            return Ok(true);
        }
        let after_name = &line[column.name.len()..];
        let (rows, sets) = (&self.source.classes[column.class as usize], &self.source.sets);
        let guessed = rows.list.get(column.last_row as usize).and_then(|last| {
            let text = sets.text(rows.list.get(last.next as usize)?.text);
            let value = after_name.strip_prefix(text).filter(|value| value.starts_with(b" "))?;
            Some((last.next, parse_value(value).ok()?))
        });
        let found = guessed.or_else(|| {
            let (text, value) = after_name.split_at(memrchr(b'}', after_name).map_or(0, |brace| brace + 1));
            Some((rows.find(sets.find(text)?)?, parse_value(value).ok()?))
        });
        let Some((row, value)) = found else { return Ok(false) };
        self.stage(number, row, &value)?;
        Ok(true)
    }

    #[inline(always)]
    fn known_column(&mut self, line: &[u8]) -> Option<u32> {
        let Source { columns, column_numbers, reads, .. } = &mut *self.source;
        let names = |number: u32| {
            columns.get(number as usize).is_some_and(|column| {
                let name = column.name.as_bytes();
                matches!(line.get(name.len()), Some(b'{' | b' '))
                    && line.starts_with(name)
                    && column.seen == *reads
            })
        };
        let guess = columns.get(self.column as usize)?.next;
        if !names(guess) {
            let found = *column_numbers.get(&line[..name_length(line)]).filter(|&&number| names(number))?;
            columns[self.column as usize].next = found;
            self.column = found;
        } else {
            self.column = guess;
        }
        Some(self.column)
    }

    /// The slow path: any line at all.
    #[inline(never)]
    fn take_any(&mut self, line: &[u8]) -> Result<(), ReadError> {
        match parse_line(line) {
            Ok(Line::Blank) => {}
            Ok(Line::Eof) => self.saw_eof = true,
            Ok(Line::Help { name, text }) if self.has_room_to_declare(&name)? => {
                self.declarations.declare_help(&name, &text)
            }
            Ok(Line::Type { name, kind }) if self.has_room_to_declare(&name)? => {
                self.declarations.declare_kind(&name, kind)
            }
            Ok(Line::Help { .. } | Line::Type { .. }) => {}
            Ok(Line::Sample(sample)) => self.take_sample(&sample)?,
            Err(error) => self.take_invalid(line, error)?,
        }
        Ok(())
    }

    fn take_invalid(&mut self, line: &[u8], error: SyntaxError) -> Result<(), ReadError> {
        // The fast path does not look past a dropped name, so the first line of that name is no different.
        // But a body must have one valid sample, or an error page could pass for dropped series.
        let (name, rest) = line.split_at(name_length(line));
        if let (Ok(name), Some(b'{' | b' ')) = (str::from_utf8(name), rest.first())
            && !name.is_empty()
            && self.report.series > 0
            && let Some(rule) = self.router.classify(name, self.declarations.describe(name).0).dropped_by
        {
            self.count_dropped(rule);
            return Ok(());
        }
        let invalid = InvalidLine { line: self.line, error };
        if self.router.options.fail_on_invalid_line {
            return Err(ReadError::InvalidLine(invalid));
        }
        self.report.invalid_lines += 1;
        self.report.first_invalid.get_or_insert(invalid);
        Ok(())
    }

    fn count_dropped(&mut self, rule: u32) {
        self.source.unstaged[rule as usize] += 1;
        self.report.series += 1;
    }

    fn has_room_to_declare(&self, name: &str) -> Result<bool, ReadError> {
        let count = self.declarations.count();
        if count < DROPPED_NAMES {
            Ok(true)
        } else if self.router.classify(name, Role::default()).dropped_by.is_some() {
            Ok(false)
        } else if count < self.router.options.limits.names.saturating_add(DROPPED_NAMES) {
            Ok(true)
        } else {
            Err(self.name_limit())
        }
    }

    fn name_limit(&self) -> ReadError {
        ReadError::NameLimit { line: self.line, limit: self.router.options.limits.names }
    }

    fn take_sample(&mut self, sample: &Sample) -> Result<(), ReadError> {
        let number = match self.open_column(&sample.name)? {
            Ok(number) => number,
            Err(rule) => {
                self.count_dropped(rule);
                return Ok(());
            }
        };
        let limit = self.router.options.limits.labels;
        if sample.labels.len() > limit {
            return Err(ReadError::LabelLimit { line: self.line, limit });
        }
        let rewritten = sample.label_text.is_none().then(|| sample.labels.to_string());
        let text = sample.label_text.or(rewritten.as_deref()).unwrap_or_default().as_bytes();
        let class = self.source.columns[number as usize].class as usize;
        if let Some(row) = self.source.sets.find(text).and_then(|text| self.source.classes[class].find(text))
        {
            return self.stage(number, row, &sample.written);
        }

        let route = self.route(number, &sample.labels);
        let Source { sets, classes, budget, unstaged, .. } = &mut *self.source;
        let staged = route.lanes().next().is_some()
            || classes[class].class.traits.weighs
            || self.router.options.stage_dropped;
        if !staged && sets.bytes() + 32 * self.rows_added > DROPPED_BYTES + 64 * budget.share() {
            count_unstaged(unstaged, self.router, &route, sample.value);
            self.report.series += 1;
            return Ok(());
        }
        self.rows_added += 1;
        let row = classes[class].add(sets.intern(text, &sample.labels), route, staged);
        self.stage(number, row, &sample.written)
    }

    fn route(&mut self, number: u32, scraped: &Labels) -> Route {
        let Source { columns, classes, target_labels, honor_labels, .. } = &mut *self.source;
        let column = &columns[number as usize];
        let Rows { class, lanes, .. } = &mut classes[column.class as usize];
        let with_target =
            (!target_labels.is_empty()).then(|| with_target_labels(scraped, target_labels, *honor_labels));
        Walk::new(
            self.router,
            class,
            lanes,
            (&column.name, column.role),
            with_target.as_ref().unwrap_or(scraped),
        )
        .route()
    }

    /// The name's column, ready for this read, or the rule that drops the name.
    fn open_column(&mut self, name: &str) -> Result<Result<u32, u32>, ReadError> {
        let source = &mut *self.source;
        let known = source.column_numbers.get(name.as_bytes()).copied();
        let number = known.unwrap_or(source.columns.len() as u32);
        if source.columns.get(number as usize).is_none_or(|column| column.seen != source.reads) {
            let (role, help) = self.declarations.describe(name);
            if source
                .columns
                .get(number as usize)
                .is_none_or(|column| column.class == GONE || column.role != role)
            {
                let named = self.router.classify(name, role);
                if known.is_none() {
                    if let Some(rule) = named.dropped_by.filter(|_| source.columns.len() >= DROPPED_NAMES) {
                        return Ok(Err(rule));
                    }
                    source.columns.push(Column::new(name));
                    source.column_numbers.insert(name.as_bytes().into(), number);
                }
                let class =
                    *source.class_numbers.entry(Arc::as_ptr(&named.class) as usize).or_insert_with(|| {
                        source.classes.push(Rows::new(named.class.clone()));
                        source.classes.len() as u32 - 1
                    });
                let column = &mut source.columns[number as usize];
                (column.role, column.class, column.meaning, column.dropped_by) =
                    (role, class, named.meaning, named.dropped_by);
                column.sinks.clear();
            }
            let column = &mut source.columns[number as usize];
            (column.seen, column.help, column.dropped) = (source.reads, help.cloned(), 0);
            source.opened.push(number);
            self.names += usize::from(column.dropped_by.is_none());
        }
        self.column = number;
        let dropped_by = source.columns[number as usize].dropped_by;
        if self.names > self.router.options.limits.names {
            return Err(self.name_limit());
        }
        Ok(dropped_by.map_or(Ok(number), Err))
    }

    #[inline(always)]
    fn stage(&mut self, number: u32, row: u32, value: &Value) -> Result<(), ReadError> {
        let Source { columns, classes, budget, reads, unstaged, .. } = &mut *self.source;
        let column = &mut columns[number as usize];
        let rows = &mut classes[column.class as usize];
        if let Some(last) = rows.list.get_mut(std::mem::replace(&mut column.last_row, row) as usize) {
            last.next = row;
        }
        self.report.series += 1;
        let entry = &mut rows.list[row as usize];
        entry.seen = *reads;
        let routed = &rows.routes[entry.route as usize];
        if !routed.staged {
            count_unstaged(unstaged, self.router, &routed.route, value.number);
            return Ok(());
        }
        let options = &self.router.options;
        if !budget.take(options.limits.series) {
            return Err(ReadError::SeriesLimit { line: self.line, limit: options.limits.series });
        }
        column.rows.push(row);
        column.values.push(value.number);
        if routed.spelled {
            let unit = if self.framing == Framing::OpenMetrics { 1000.0 } else { 1.0 };
            column.spell(value, value.timestamp.filter(|_| options.keep_timestamps).map(|time| time * unit));
        }
        Ok(())
    }
}

#[inline]
fn count_unstaged(by_rule: &mut [u64], router: &Router, route: &Route, value: f64) {
    route.follow(&router.plan, value, |_, rule, _| {
        if rule != PASS {
            by_rule[rule as usize] += 1;
        }
    });
}

fn with_target_labels<'a>(scraped: &Labels<'a>, target: &'a Labels, honor_labels: bool) -> Labels<'a> {
    let mut labels = scraped.clone();
    for (name, value) in target.iter().filter(|(name, _)| !honor_labels || scraped.get(name).is_empty()) {
        if let Some(own) = labels.remove(name) {
            let mut exported = format!("exported_{name}");
            while !labels.get(&exported).is_empty() || !target.get(&exported).is_empty() {
                exported.insert_str(0, "exported_");
            }
            labels.set(exported, own);
        }
        labels.set(name, value);
    }
    labels
}
