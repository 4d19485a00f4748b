//! All that a source knows of one metric name, and the values that the last read staged for it.

use std::ops::Range;
use std::sync::Arc;

use super::baselines::Baseline;
use super::headers::Position;
use super::sets::{Anchor, GONE, Sets, starts_with};
use super::ways::{Cursor, KnownRoute, Ways};
use crate::engine::out_sets::Destination;
use crate::engine::routing::{Router, Sink};
use crate::exposition::{Value, name_length, write_number};
use crate::model::Role;

/// Longer spellings are written afresh, so that a value costs a bounded amount of memory.
const LONGEST_SPELLING: usize = 40;

#[derive(Default)]
pub struct Column {
    pub name: Arc<str>,
    /// The name can stand in front of the braces.
    pub is_unquoted: bool,
    pub role: Role,
    pub help: Option<Arc<str>>,
    /// Where the read `seen` found the role and the help.
    pub described_at: Position,
    /// A position in the source's classes, or `GONE` until the current router has classified the name.
    pub class: u32,

    pub dropped_by: Option<u32>,
    /// One for each lane of the class.
    pub sinks: Arc<[Sink]>,

    /// The last read that met the name.
    pub seen: u32,
    /// The column of the line that followed last time, and the last other column that did.
    pub next: u32,
    pub next_other: u32,
    /// The text of this name's last line.
    pub last_text: u32,
    /// That text had the number after the one before it.
    pub counts_up: bool,
    /// These two are valid within a read.
    pub cursor: Cursor,
    pub anchor: Option<Box<Anchor>>,
    /// Lines of the last read that were dropped by their name.
    pub dropped: u64,

    /// The staged series: a label text and a value for each.
    pub texts: Vec<u32>,
    pub values: Vec<f64>,
    /// A line for each staged series whose route is `spelled`: its value and any timestamp.
    pub spellings: Vec<u8>,
    /// For each staged series, if any is a member of a counter: its increase, or NaN for a new member.
    pub increases: Vec<f64>,
    pub baselines: Vec<Baseline>,
}

impl Column {
    pub fn new(name: Arc<str>) -> Column {
        Column {
            is_unquoted: name_length(name.as_bytes()) == name.len(),
            name,
            class: GONE,
            next: GONE,
            next_other: GONE,
            ..Column::default()
        }
    }

    /// Whether a sample line starts with this name.
    #[inline(always)]
    pub fn starts(&self, line: &[u8]) -> bool {
        matches!(line.get(self.name.len()), Some(b'{' | b' ')) && starts_with(line, self.name.as_bytes())
    }

    #[inline]
    pub fn spell(&mut self, value: &Value, timestamp_ms: Option<f64>) {
        if value.spelling.len() <= LONGEST_SPELLING {
            self.spellings.extend_from_slice(value.spelling);
        } else {
            write_number(&mut self.spellings, value.number);
        }
        if let Some(milliseconds) = timestamp_ms {
            self.spellings.push(b' ');
            self.spellings
                .extend_from_slice(itoa::Buffer::new().format(milliseconds.round() as i64).as_bytes());
        }
        self.spellings.push(b'\n');
    }

    /// Empties the staging area, but keeps room for as much again.
    pub fn unstage(&mut self) {
        let (series, spelled) = (self.texts.len(), self.spellings.len());
        self.texts.clear();
        self.values.clear();
        self.spellings.clear();
        self.increases.clear();
        self.increases.shrink_to(2 * series);
        self.anchor = None;
        self.texts.shrink_to(2 * series);
        self.values.shrink_to(2 * series);
        self.spellings.shrink_to(2 * spelled);
    }

    /// The staged series, cut where their way changes: their positions, and the way's route and sets.
    #[inline]
    pub fn runs<'a>(
        &'a self,
        ways: &'a Ways,
    ) -> impl Iterator<Item = (Range<usize>, &'a KnownRoute, &'a [Destination])> {
        let mut cursor = Cursor::default();
        let mut numbers = self.texts.iter().map(move |&text| ways.find(text, &mut cursor));
        let (mut next, mut end) = (numbers.next(), 0);
        std::iter::from_fn(move || {
            let (way, start) = (next?, end);
            while next == Some(way) {
                (next, end) = (numbers.next(), end + 1);
            }
            let (route, sets) = ways.get(way);
            Some((start..end, route, sets))
        })
    }

    /// Gives the lanes that this read added their sinks.
    pub fn add_sinks(&mut self, router: &Router, ways: &Ways) {
        if self.sinks.len() < ways.lanes.list.len() {
            self.sinks = router.sinks(&self.name, self.role, &ways.lanes.list);
        }
    }

    /// Keeps the first of the series with the same labels, and gives the number of the others.
    /// `marks`, by set, holds no `mark` beforehand.
    pub fn remove_duplicates(&mut self, ways: &Ways, sets: &Sets, marks: &mut [u32], mark: u32) -> u64 {
        let mut is_repeat =
            |text: u32| std::mem::replace(&mut marks[sets.set_of(text) as usize], mark) == mark;
        let Some(first) = self.texts.iter().position(|&text| is_repeat(text)) else { return 0 };

        let all_spellings = std::mem::take(&mut self.spellings);
        let mut spellings = all_spellings.split_inclusive(|&byte| byte == b'\n');
        let (count, mut kept) = (self.texts.len(), 0);
        for at in 0..count {
            let text = self.texts[at];
            let spelling =
                ways.get(ways.find(text, &mut self.cursor)).0.spelled.then(|| spellings.next()).flatten();
            if at < first || (at > first && !is_repeat(text)) {
                (self.texts[kept], self.values[kept]) = (text, self.values[at]);
                self.spellings.extend_from_slice(spelling.unwrap_or_default());
                kept += 1;
            }
        }
        self.texts.truncate(kept);
        self.values.truncate(kept);
        (count - kept) as u64
    }
}
