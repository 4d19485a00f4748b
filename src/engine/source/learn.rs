//! The slow path of a read: any line at all, and what there is to learn from it for the fast path.

use std::sync::Arc;

use super::column::Column;
use super::read::Reader;
use super::sets::{GONE, label_bit};
use super::stage::count_unstaged;
use super::ways::{ReadLabels, Ways};
use super::{InvalidLine, ReadError, Source};
use crate::engine::routing::{Reads, Walk};
use crate::exposition::{Line, Sample, SyntaxError, Value, name_length, parse_line};
use crate::model::{Labels, Role};

/// What is dropped counts against no limit, so it is remembered only up to these sizes. Past them it is
/// routed again each time.
const DROPPED_NAMES: usize = 100_000;
const DROPPED_BYTES: usize = 512 << 20;

impl Reader<'_> {
    /// `text` is the number of the line's label text, if the fast path got that far.
    #[inline(never)]
    pub(super) fn take_any(&mut self, line: &[u8], text: Option<u32>) -> Result<(), ReadError> {
        self.saw_lone_return = self.line == 1 && line.trim_ascii().contains(&b'\r');
        match &parse_line(line) {
            Ok(Line::Blank) => {}
            Ok(Line::Eof) => self.saw_eof = true,
            Ok(header @ (Line::Help { name, .. } | Line::Type { name, .. }))
                if self.has_room_to_declare(name)? =>
            {
                self.source.headers.declare(line, header)
            }
            Ok(Line::Help { .. } | Line::Type { .. }) => {}
            Ok(Line::Sample(sample)) => self.take_sample(sample, text)?,
            Err(error) => self.take_invalid(line, *error)?,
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
            && let Some(rule) =
                self.router.classify(name, self.source.headers.declarations().describe(name).0).dropped_by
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

    fn has_room_to_declare(&mut self, name: &str) -> Result<bool, ReadError> {
        let count = self.source.headers.declarations().count();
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

    pub(super) fn name_limit(&self) -> ReadError {
        ReadError::NameLimit { line: self.line, limit: self.router.options.limits.names }
    }

    fn take_sample(&mut self, sample: &Sample, text: Option<u32>) -> Result<(), ReadError> {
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
        let written = sample.label_text.or(rewritten.as_deref()).unwrap_or_default().as_bytes();
        let Source { sets, classes, columns, budget, target_labels, honor_labels, unstaged, .. } =
            &mut *self.source;
        let column = &mut columns[number as usize];
        let ways = &mut classes[column.class as usize];
        let has_room = sets.bytes() < DROPPED_BYTES + 256 * budget.share();
        let text = text.or_else(|| sets.find(written));
        let text = text.or_else(|| has_room.then(|| sets.add(written, &sample.labels, &mut column.anchor)));
        if let Some(text) = text
            && let way = ways.find_or_inherit(text, &mut column.cursor, sets, (self.router, &self.memo))
            && way != GONE
        {
            return self.stage(number, (text, way), &sample.written);
        }

        let with_target = (!target_labels.is_empty())
            .then(|| with_target_labels(&sample.labels, target_labels, *honor_labels));
        let labels = with_target.as_ref().unwrap_or(&sample.labels);
        let mut walk =
            Walk::new(self.router, &ways.class, &mut ways.lanes, (&column.name, column.role), labels);
        walk.from_target = target_labels
            .iter()
            .map(|(name, _)| name)
            .filter(|name| !*honor_labels || sample.labels.get(name).is_empty())
            .collect();
        let walked = walk.route(text.map(|text| (text, &mut self.memo)));
        let route = &walked.0;
        let staged =
            route.lanes().next().is_some() || ways.class.traits.weighs || self.router.options.stage_dropped;
        if !staged && text.is_none() {
            count_unstaged(unstaged, self.router, route, (sample.value, 1));
            self.report.series += 1;
            return Ok(());
        }
        let text = text.unwrap_or_else(|| sets.add(written, &sample.labels, &mut column.anchor));
        let mut reads = ReadLabels::ALL;
        if sets.texts[text as usize].anchor == text {
            reads.anyhow = 0;
            for (position, (name, _)) in sample.labels.iter().enumerate() {
                match self.router.reads(&ways.class, route, name) {
                    // A label that the target has too reaches the rules under another name.
                    _ if !target_labels.get(name).is_empty() => reads.anyhow |= label_bit(position),
                    Reads::Anyhow => reads.anyhow |= label_bit(position),
                    Reads::ByMemo => reads.by_memo |= label_bit(position),
                    Reads::Not => {}
                }
            }
        }
        let way = ways.add(text, walked, reads, staged);
        self.stage(number, (text, way), &sample.written)
    }

    /// The name's column, ready for this read, or the rule that drops the name.
    fn open_column(&mut self, name: &str) -> Result<Result<u32, u32>, ReadError> {
        let source = &mut *self.source;
        let known = source.column_numbers.get(name.as_bytes()).copied();
        let number = known.unwrap_or(source.columns.len() as u32);
        if source.columns.get(number as usize).is_none_or(|column| column.seen != source.reads) {
            let (role, help) = source.headers.declarations().describe(name);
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
                    source.columns.push(Column::new(named.name.clone()));
                    source.column_numbers.insert(named.name.into(), number);
                }
                let class =
                    *source.class_numbers.entry(Arc::as_ptr(&named.class) as usize).or_insert_with(|| {
                        source.classes.push(Ways::new(named.class.clone()));
                        source.classes.len() as u32 - 1
                    });
                let column = &mut source.columns[number as usize];
                (column.role, column.class, column.dropped_by) = (role, class, named.dropped_by);
                column.sinks = Arc::default();
            }
            let column = &mut source.columns[number as usize];
            column.help = help.cloned();
            column.described_at = source.headers.position();
            self.open(number)?;
        }
        self.follow_with(number);
        Ok(self.source.columns[number as usize].dropped_by.map_or(Ok(number), Err))
    }

    fn stage(&mut self, number: u32, text_and_way: (u32, u32), value: &Value) -> Result<(), ReadError> {
        self.report.series += 1;
        self.source.stage(number, self.router, self.framing).put(text_and_way, value, self.line)
    }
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
