//! The loop over a body's lines: a fast path for lines like those seen before, and a slow path for any line.

use std::io::BufRead;

use super::cache::ReaderCache;
use super::consumer::{Consumer, KnownSample};
use super::error::{InvalidLine, ReadError, Refusal};
use super::interner::RawLabelsId;
use super::lines::{name_of, split_line};
use super::lookahead::{LookedUp, look_ahead};
use super::names::MetricId;
use super::skip::skip_while;
use crate::exposition::{
    Blocks, BlocksError, Line, SampleLine, SyntaxError, name_length, parse_line, split_value,
};

/// The most samples that the consumer gets at once. They stay in the processor's fastest cache.
const BATCH: usize = 256;

/// Past this many wrong guesses in a row, the body has no order to go by. The reader then looks ahead,
/// with one guess after each look in case an order sets in.
const MAX_WRONG_GUESSES: u32 = 16;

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

#[derive(Clone, Copy)]
pub struct ReadLimits {
    pub body_bytes: u64,
    pub line_bytes: usize,
    /// Of one series.
    pub labels: usize,
    pub fail_on_invalid_line: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadReport {
    pub bytes: u64,
    pub lines: u64,
    /// Sample lines, the dropped ones and the duplicates included.
    pub series: u64,
    pub invalid_lines: u64,
    /// Among the series that are staged. The reader leaves it to the consumer to count them.
    pub duplicates: u64,
    pub first_invalid: Option<InvalidLine>,
}

/// Reads a body to its end, or to the first error. `show` gets each block of whole lines after it is read.
pub fn read(
    input: &mut dyn BufRead,
    framing: Framing,
    limits: ReadLimits,
    cache: &mut ReaderCache,
    consumer: &mut impl Consumer,
    show: &mut dyn FnMut(&[u8]),
) -> Result<ReadReport, ReadError> {
    cache.begin_read();
    let outcome = Reader::new(cache, consumer, limits).read_all(input, framing, show);
    cache.end_read();
    outcome
}

pub(super) struct Reader<'a, C> {
    cache: &'a mut ReaderCache,
    consumer: &'a mut C,
    limits: ReadLimits,
    report: ReadReport,
    /// The number of the last line that was taken, from 1.
    line: u64,
    /// Of the last sample. Until there is one, lines take the slow path, which proves that the body is metrics.
    pub previous_metric: Option<MetricId>,
    pub previous_labels: Option<RawLabelsId>,
    saw_eof: bool,
    /// The first line has a carriage return inside.
    saw_lone_return: bool,
    /// How many guesses in a row were wrong about raw labels that are known.
    pub wrong_guesses: u32,
    /// One for each of the next lines, to be taken from the end.
    looked_up: Vec<LookedUp>,
}

impl<'a, C: Consumer> Reader<'a, C> {
    pub fn new(cache: &'a mut ReaderCache, consumer: &'a mut C, limits: ReadLimits) -> Self {
        Reader {
            cache,
            consumer,
            // The interner has 32-bit lengths.
            limits: ReadLimits { line_bytes: limits.line_bytes.min(u32::MAX as usize / 2), ..limits },
            report: ReadReport::default(),
            line: 0,
            previous_metric: None,
            previous_labels: None,
            saw_eof: false,
            saw_lone_return: false,
            wrong_guesses: 0,
            looked_up: Vec::new(),
        }
    }

    fn read_all(
        &mut self,
        input: &mut dyn BufRead,
        framing: Framing,
        show: &mut dyn FnMut(&[u8]),
    ) -> Result<ReadReport, ReadError> {
        let ReadLimits { body_bytes, line_bytes, .. } = self.limits;
        let mut blocks = Blocks::new(input, body_bytes, line_bytes);
        loop {
            match blocks.next_block() {
                Ok(Some(block)) => {
                    self.read_block(block)?;
                    show(block);
                }
                Ok(None) => break,
                Err(BlocksError::Io(error)) => return Err(ReadError::Io(error)),
                Err(BlocksError::BodyTooLong) => return Err(ReadError::BodyLimit(body_bytes)),
                Err(BlocksError::LineTooLong) => {
                    return Err(ReadError::LineLimit { line: self.line + 1, limit: line_bytes });
                }
            }
        }
        match (self.report.first_invalid, framing) {
            // All of such a body is one line, which would pass for a comment if it starts with one.
            _ if self.saw_lone_return && self.line == 1 && self.report.series == 0 => {
                Err(ReadError::CarriageReturns)
            }
            (Some(invalid), _) if self.report.series == 0 => Err(ReadError::NotMetrics(invalid)),
            (_, Framing::TextUntilClose) if !blocks.ends_in_newline() => {
                Err(ReadError::CutInsideLine(self.line))
            }
            (_, Framing::OpenMetrics) if !self.saw_eof => Err(ReadError::NoEof),
            _ => Ok(ReadReport { bytes: blocks.bytes(), lines: self.line, ..self.report }),
        }
    }

    pub fn read_block(&mut self, mut lines: &[u8]) -> Result<(), ReadError> {
        let mut batch = Vec::with_capacity(BATCH.min(lines.len() / 4));
        while !lines.is_empty() {
            let rest = self.take_known(lines, &mut batch)?;
            let took_none = rest.len() == lines.len();
            lines = rest;
            if took_none || lines.is_empty() || batch.len() == BATCH {
                self.flush(&mut batch)?;
            }
            if took_none {
                let (line, rest) = split_line(lines);
                self.line += 1;
                self.take_any(&line[..line.len() - 1])?;
                lines = rest;
            }
        }
        debug_assert!(batch.is_empty());
        Ok(())
    }

    fn flush(&mut self, batch: &mut Vec<KnownSample<'_>>) -> Result<(), ReadError> {
        if !batch.is_empty() {
            self.consumer.take(batch, self.cache).map_err(refused_at(self.line))?;
            batch.clear();
        }
        Ok(())
    }

    /// The fast path: takes a header as in the last body, or samples of one known name with known raw labels.
    /// Returns the lines that are left.
    #[inline(always)]
    fn take_known<'b>(
        &mut self,
        lines: &'b [u8],
        batch: &mut Vec<KnownSample<'b>>,
    ) -> Result<&'b [u8], ReadError> {
        let looked_up = self.looked_up.pop();
        if lines.first() == Some(&b'#') {
            let (line, rest) = split_line(lines);
            let repeats = self.cache.headers.repeat(line);
            self.line += u64::from(repeats);
            return Ok(if repeats { rest } else { lines });
        }
        let Some(id) = self.known_metric(lines, looked_up) else { return Ok(lines) };
        if self.cache.metric(id).last_read != Some(self.cache.reads) && !self.reopen(id)? {
            return Ok(lines);
        }
        let metric = &mut self.cache.names.list[id];
        // In a body that is grouped by name, all lines of the name are taken in one loop.
        let is_grouped = metric.next == Some(id) && looked_up.is_none();
        let (rest, taken) = match metric.skipped_lines {
            Some(_) => self.skip_lines(id, lines, is_grouped),
            None => self.take_samples(id, lines, looked_up, is_grouped, batch),
        };
        self.line += taken;
        self.report.series += taken;
        Ok(rest)
    }

    #[inline(always)]
    fn skip_lines<'b>(&mut self, id: MetricId, lines: &'b [u8], is_grouped: bool) -> (&'b [u8], u64) {
        let metric = &mut self.cache.names.list[id];
        let after_first = split_line(&lines[metric.name().len()..]).1;
        let (rest, others) = skip_while(after_first, |line| is_grouped && metric.starts(line));
        metric.skipped_lines = Some(metric.skipped_lines() + 1 + others);
        (rest, 1 + others)
    }

    #[inline(always)]
    fn take_samples<'b>(
        &mut self,
        id: MetricId,
        mut lines: &'b [u8],
        looked_up: Option<LookedUp>,
        is_grouped: bool,
        batch: &mut Vec<KnownSample<'b>>,
    ) -> (&'b [u8], u64) {
        let ReaderCache { names, interner, reads, .. } = &mut *self.cache;
        let metric = &mut names.list[id];
        let before = batch.len();
        let mut guess = metric.labels_guess;
        let mut previous = self.previous_labels;
        let mut wrong_guesses = self.wrong_guesses;
        loop {
            let after_name = &lines[metric.name().len()..];
            let Some(found) =
                guess.find(after_name, interner, looked_up.and_then(|line| line.labels), previous)
            else {
                wrong_guesses = 0;
                break;
            };
            let Some((value, rest)) = split_value(found.rest) else { break };
            if looked_up.is_none() {
                wrong_guesses = if found.was_guessed { 0 } else { wrong_guesses + 1 };
            }
            guess.advance(found.id, interner);
            interner.mark_read(found.id, *reads);
            batch.push(KnownSample { metric: id, labels: found.id, value });
            (lines, previous) = (rest, Some(found.id));
            if !is_grouped
                || batch.len() == BATCH
                || wrong_guesses > MAX_WRONG_GUESSES
                || !metric.starts(lines)
            {
                break;
            }
        }
        (metric.labels_guess, self.previous_labels) = (guess, previous);
        self.wrong_guesses = wrong_guesses.min(MAX_WRONG_GUESSES);
        if wrong_guesses > MAX_WRONG_GUESSES {
            look_ahead(self.cache, lines, &mut self.looked_up);
        }
        (lines, (batch.len() - before) as u64)
    }

    #[inline(always)]
    fn known_metric(&mut self, lines: &[u8], looked_up: Option<LookedUp>) -> Option<MetricId> {
        let names = &self.cache.names;
        let previous = self.previous_metric?;
        let is_it = |&id: &MetricId| names.list[id].starts(lines);
        let last = &names.list[previous];
        if let Some(id) = looked_up.map_or(last.next, |line| line.metric).filter(is_it) {
            self.previous_metric = Some(id);
            return Some(id);
        }
        let other_guess = if last.next == Some(previous) { last.next_other } else { Some(previous) };
        let id = other_guess.filter(is_it).or_else(|| names.find(name_of(lines)).filter(is_it))?;
        self.follow_with(id);
        Some(id)
    }

    /// Makes a name the guess for what follows the previous one.
    #[inline]
    fn follow_with(&mut self, id: MetricId) {
        if let Some(previous) = self.previous_metric.replace(id) {
            let metric = &mut self.cache.names.list[previous];
            metric.next = Some(id);
            metric.next_other = if id == previous { metric.next_other } else { Some(id) };
        }
    }

    /// Opens a name as the last read described it, unless the headers may have changed.
    #[inline(never)]
    fn reopen(&mut self, id: MetricId) -> Result<bool, ReadError> {
        let metric = self.cache.metric(id);
        let is_unchanged = metric.last_read == Some(self.cache.reads - 1)
            && self.cache.headers.are_as_at(metric.described_at);
        if is_unchanged {
            self.open(id).map_err(refused_at(self.line + 1))?;
        }
        Ok(is_unchanged)
    }

    fn open(&mut self, id: MetricId) -> Result<(), Refusal> {
        self.cache.names.list[id].last_read = Some(self.cache.reads);
        self.cache.opened.push(id);
        let is_wanted = self.consumer.open(id, self.cache)?;
        self.cache.names.list[id].skipped_lines = (!is_wanted).then_some(0);
        Ok(())
    }

    /// The slow path: parses a line, which has no newline, and leaves in the cache what the fast path needs.
    #[inline(never)]
    fn take_any(&mut self, line: &[u8]) -> Result<(), ReadError> {
        self.saw_lone_return = self.line == 1 && line.trim_ascii().contains(&b'\r');
        match &parse_line(line) {
            Ok(Line::Blank) => {}
            Ok(Line::Eof) => self.saw_eof = true,
            Ok(header @ (Line::Help { name, .. } | Line::Type { name, .. })) => {
                if self.consumer.admit_header(name, self.cache).map_err(refused_at(self.line))? {
                    self.cache.headers.declare(line, header);
                }
            }
            Ok(Line::Sample(sample)) => {
                self.take_sample(sample)?;
                self.report.series += 1;
            }
            Err(error) => self.take_invalid(line, *error)?,
        }
        Ok(())
    }

    fn take_invalid(&mut self, line: &[u8], error: SyntaxError) -> Result<(), ReadError> {
        // The fast path does not look past a name that it skips, so the first line of that name is no different.
        // But a body must have one valid sample, or an error page could pass for dropped series.
        let (name, rest) = line.split_at(name_length(line));
        if let (Ok(name), Some(b'{' | b' ')) = (str::from_utf8(name), rest.first())
            && !name.is_empty()
            && self.report.series > 0
            && self.consumer.skip_invalid(name, self.cache.headers.declarations().describe(name).0)
        {
            self.report.series += 1;
            return Ok(());
        }
        let invalid = InvalidLine { line: self.line, error };
        if self.limits.fail_on_invalid_line {
            return Err(ReadError::InvalidLine(invalid));
        }
        self.report.invalid_lines += 1;
        self.report.first_invalid.get_or_insert(invalid);
        Ok(())
    }

    fn take_sample(&mut self, sample: &SampleLine) -> Result<(), ReadError> {
        let refused = refused_at(self.line);
        let Some(id) = self.open_by_name(&sample.name).map_err(refused)? else { return Ok(()) };
        if let Some(count) = &mut self.cache.names.list[id].skipped_lines {
            *count += 1;
            return Ok(());
        }
        if sample.labels.len() > self.limits.labels {
            return Err(ReadError::LabelLimit { line: self.line, limit: self.limits.labels });
        }
        let rewritten = sample.label_text.is_none().then(|| sample.labels.to_string());
        let text = sample.label_text.or(rewritten.as_deref()).unwrap_or_default().as_bytes();
        let known = self.cache.interner.find(text);
        if known.is_none()
            && !self.consumer.admit_labels(id, &sample.labels, sample.value, self.cache).map_err(refused)?
        {
            return Ok(());
        }
        let ReaderCache { names, interner, reads, .. } = &mut *self.cache;
        let metric = &mut names.list[id];
        let labels = known.unwrap_or_else(|| interner.add(text, &sample.labels, &mut metric.anchor));
        metric.labels_guess.advance(labels, interner);
        interner.mark_read(labels, *reads);
        self.previous_labels = Some(labels);
        let known = KnownSample { metric: id, labels, value: sample.written };
        self.consumer.take_parsed(known, &sample.labels, self.cache).map_err(refused)
    }

    /// `None` if the consumer does not have the name cached.
    fn open_by_name(&mut self, name: &str) -> Result<Option<MetricId>, Refusal> {
        let known = self.cache.names.find(name.as_bytes());
        if let Some(id) = known.filter(|&id| self.cache.metric(id).last_read == Some(self.cache.reads)) {
            self.follow_with(id);
            return Ok(Some(id));
        }
        let (role, help) = self.cache.headers.declarations().describe(name);
        let help = help.cloned();
        let id = match known {
            Some(id) => id,
            None => match self.consumer.admit_name(name, role, self.cache)? {
                Some(name) => self.cache.names.add(name),
                None => return Ok(None),
            },
        };
        let metric = &mut self.cache.names.list[id];
        (metric.role, metric.help, metric.described_at) = (role, help, self.cache.headers.position());
        self.open(id)?;
        self.follow_with(id);
        Ok(Some(id))
    }
}

fn refused_at(line: u64) -> impl Fn(Refusal) -> ReadError + Copy {
    move |refusal| ReadError::Refused { line, refusal }
}
