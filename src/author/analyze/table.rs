//! The shape of a report's tables, and their paging. Knows nothing of what they show.

use std::collections::HashMap;
use std::ops::Range;

use crate::text::{grouped, printable};

pub struct Table {
    pub id: &'static str,
    pub title: &'static str,
    pub note: &'static str,
    pub headings: Headings,
    /// Those of the page.
    pub rows: Vec<Row>,
    pub total: Option<Row>,
    pub page: Page,
}

pub struct Headings {
    pub name: &'static str,
    pub numbers: Vec<&'static str>,
    pub remark: &'static str,
}

pub struct Row {
    pub name: String,
    pub numbers: Vec<String>,
    pub remark: String,
    pub bar: Bar,
    pub is_warning: bool,
}

impl Row {
    pub(super) fn new(name: &str, numbers: Vec<String>, remark: &str, bar: Bar) -> Row {
        let name = printable(name).into_owned();
        let remark = printable(remark).into_owned();
        Row { name, numbers, remark, bar, is_warning: false }
    }
}

/// Lengths in percent of the longest bar of a chart.
#[derive(Clone, Copy)]
pub struct Bar {
    pub before: f64,
    pub after: Option<f64>,
}

impl Bar {
    pub(super) fn new(before: u64, after: Option<u64>, longest: u64) -> Bar {
        // What is not nothing stays visible.
        let length =
            |value| if value == 0 { 0.0 } else { (100.0 * value as f64 / longest as f64).clamp(0.5, 100.0) };
        Bar { before: length(before), after: after.map(length) }
    }
}

/// Which rows of each table are wanted.
pub struct Paging {
    pub rows: usize,
    /// By the table's id, counted from 0. The default is the first page.
    pub numbers: HashMap<String, usize>,
}

impl Paging {
    pub fn first(rows: usize) -> Paging {
        Paging { rows, numbers: HashMap::new() }
    }

    /// A page past the end gives the last one, as a table shrinks while rules are typed.
    pub fn page(&self, id: &'static str, total: usize) -> Page {
        let last = total.saturating_sub(1) / self.rows;
        let number = self.numbers.get(id).map_or(0, |&number| number.min(last));
        let start = number * self.rows;
        Page { id, number, rows: start..total.min(start.saturating_add(self.rows)), total }
    }
}

/// The rows of one table that are shown.
pub struct Page {
    pub id: &'static str,
    pub number: usize,
    pub rows: Range<usize>,
    pub total: usize,
}

impl Page {
    pub fn rows_after(&self) -> usize {
        self.total - self.rows.end
    }

    pub fn is_partial(&self) -> bool {
        self.rows.len() < self.total
    }

    pub fn caption(&self) -> String {
        let [first, last, total] =
            [self.rows.start + 1, self.rows.end, self.total].map(|number| grouped(number as u64));
        format!("Rows {first} to {last} of {total}")
    }
}

/// Never rounds a part to all or to nothing.
pub(super) fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        0.0 => "0%".to_owned(),
        100.0 => "100%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        share @ 99.9..100.0 => format!("{:.1}%", share.min(99.9)),
        share => format!("{share:.1}%"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_never_all_or_nothing() {
        let shares = [(0, 0), (0, 9), (1, 1_000_000), (1, 3), (999_999, 1_000_000), (9, 9), (3, 2)];
        let shown = shares.map(|(part, whole)| percent(part, whole));
        assert_eq!(shown, ["0%", "0%", "<0.1%", "33.3%", "99.9%", "100%", "150.0%"]);
    }

    #[test]
    fn a_page_past_the_end_is_the_last() {
        let rows = |rows, number, total| {
            Paging { rows, numbers: [("a".to_owned(), number)].into() }.page("a", total).rows
        };
        assert_eq!([rows(20, 1, 45), rows(20, 9, 45), rows(20, 2, 40)], [20..40, 40..45, 20..40]);
        assert_eq!([rows(20, 3, 0), rows(usize::MAX, usize::MAX, 45)], [0..0, 0..45]);
    }
}
