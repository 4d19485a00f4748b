//! All that a source knows of one metric name, and the values that the last read staged for it.

use std::sync::Arc;

use super::baselines::Baseline;
use super::rows::Rows;
use super::sets::{GONE, Sets};
use crate::engine::routing::{Router, Sink};
use crate::exposition::{Role, Value, write_number};

/// Longer spellings are written afresh, so that a value costs a bounded amount of memory.
const LONGEST_SPELLING: usize = 40;

#[derive(Default)]
pub struct Column {
    pub name: Arc<str>,
    pub role: Role,
    pub help: Option<Arc<str>>,
    /// A position in the source's classes, or `GONE` until the current router has classified the name.
    pub class: u32,
    pub meaning: Option<u32>,
    pub dropped_by: Option<u32>,
    /// One for each lane of the class.
    pub sinks: Vec<Sink>,

    /// The last read that met the name.
    pub seen: u32,
    /// The column of the line that followed last time, and the row of this name's last line.
    pub next: u32,
    pub last_row: u32,
    /// Lines of the last read that were dropped by their name.
    pub dropped: u64,

    /// The staged series: a row and a value for each.
    pub rows: Vec<u32>,
    pub values: Vec<f64>,
    /// A line for each staged series whose route is `spelled`: its value and any timestamp.
    pub spellings: Vec<u8>,
    /// For each staged series, if any is a member of a counter: its increase, or NaN for a new member.
    pub increases: Vec<f64>,
    pub baselines: Vec<Baseline>,
}

impl Column {
    pub fn new(name: &str) -> Column {
        Column { name: name.into(), class: GONE, next: GONE, ..Column::default() }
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
        let (series, spelled) = (self.rows.len(), self.spellings.len());
        self.rows.clear();
        self.values.clear();
        self.spellings.clear();
        self.increases = Vec::new();
        self.rows.shrink_to(2 * series);
        self.values.shrink_to(2 * series);
        self.spellings.shrink_to(2 * spelled);
    }

    /// Gives the lanes that this read added their sinks.
    pub fn add_sinks(&mut self, router: &Router, rows: &Rows) {
        for lane in &rows.lanes.list[self.sinks.len()..] {
            self.sinks.push(Sink::new(router, lane, &self.name, self.role, self.meaning));
        }
    }

    /// Keeps the first of the series with the same labels, and gives the number of the others.
    /// `marks`, by set, holds no `mark` beforehand.
    pub fn remove_duplicates(&mut self, rows: &Rows, sets: &Sets, marks: &mut [u32], mark: u32) -> u64 {
        let mut is_repeat = |row: u32| {
            let set = sets.set_of(rows.list[row as usize].text);
            std::mem::replace(&mut marks[set as usize], mark) == mark
        };
        let Some(first) = self.rows.iter().position(|&row| is_repeat(row)) else { return 0 };

        let all_spellings = std::mem::take(&mut self.spellings);
        let mut spellings = all_spellings.split_inclusive(|&byte| byte == b'\n');
        let (count, mut kept) = (self.rows.len(), 0);
        for at in 0..count {
            let row = self.rows[at];
            let spelling = rows.routed(row).spelled.then(|| spellings.next()).flatten();
            if at < first || (at > first && !is_repeat(row)) {
                (self.rows[kept], self.values[kept]) = (row, self.values[at]);
                self.spellings.extend_from_slice(spelling.unwrap_or_default());
                kept += 1;
            }
        }
        self.rows.truncate(kept);
        self.values.truncate(kept);
        (count - kept) as u64
    }
}
