//! What the reports on queries have in common: a table of counts by file, and wording. Knows no verdicts.

use std::collections::HashMap;
use std::fmt;
use std::iter::{once, repeat_n};

use crate::table::{Column, aligned};
use crate::text::printable;

/// A row for each file, in the order in which they are first counted.
pub(super) struct Table {
    columns: Vec<String>,
    rows: Vec<(String, Vec<usize>)>,
}

impl Table {
    /// Each entry is a file and one of the columns.
    pub fn new<'a, C: PartialEq + ToString>(
        columns: &[C],
        entries: impl Iterator<Item = (&'a str, C)>,
    ) -> Table {
        let mut rows = Vec::new();
        let mut row_by_file = HashMap::new();
        for (file, entry) in entries {
            let row = *row_by_file.entry(file).or_insert_with(|| {
                rows.push((printable(file).into_owned(), vec![0; columns.len()]));
                rows.len() - 1
            });
            if let Some(column) = columns.iter().position(|column| *column == entry) {
                rows[row].1[column] += 1;
            }
        }
        Table { columns: columns.iter().map(ToString::to_string).collect(), rows }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![[vec!["file".to_owned()], self.columns.clone()].concat()];
        for (file, counts) in &self.rows {
            rows.push(once(file.clone()).chain(counts.iter().map(ToString::to_string)).collect());
        }
        let columns = Vec::from_iter(once(Column::Text).chain(repeat_n(Column::Number, self.columns.len())));
        f.write_str(&aligned(&columns, &rows))
    }
}

/// Such as "1 query" or "2 queries".
pub(super) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A query on one line of a terminal.
pub(super) fn one_line(text: &str) -> String {
    printable(&single_spaced(text)).into_owned()
}

/// With one space for each run of white space, and none at the ends.
pub(super) fn single_spaced(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
