//! What the reports on queries have in common: a table of counts by file, and wording. Knows no verdicts.

use std::collections::HashMap;
use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::text::printable;

/// A row for each file, in the order in which they are first counted.
pub(super) struct Table {
    columns: Vec<String>,
    rows: Vec<(String, Vec<usize>)>,
    row_by_file: HashMap<String, usize>,
}

impl Table {
    pub fn new(columns: impl IntoIterator<Item = String>) -> Table {
        Table { columns: columns.into_iter().collect(), rows: Vec::new(), row_by_file: HashMap::new() }
    }

    pub fn count(&mut self, file: &str, column: usize) {
        let row = *self.row_by_file.entry(file.to_owned()).or_insert(self.rows.len());
        if row == self.rows.len() {
            self.rows.push((printable(file).into_owned(), vec![0; self.columns.len()]));
        }
        self.rows[row].1[column] += 1;
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            self.rows.iter().map(|(file, _)| file.width()).max().unwrap_or_default().max("file".len());
        let mut line = |first: &str, cells: Vec<String>| {
            write!(f, "{first}{}", " ".repeat(width - first.width()))?;
            cells
                .iter()
                .zip(&self.columns)
                .try_for_each(|(cell, title)| write!(f, "  {cell:>0$}", title.len()))?;
            writeln!(f)
        };
        line("file", self.columns.clone())?;
        self.rows
            .iter()
            .try_for_each(|(file, counts)| line(file, counts.iter().map(ToString::to_string).collect()))
    }
}

/// Such as "1 query" or "2 queries".
pub(super) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A query on one line of a terminal.
pub(super) fn one_line(text: &str) -> String {
    printable(&Vec::from_iter(text.split_whitespace()).join(" ")).into_owned()
}
