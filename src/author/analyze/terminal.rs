//! A report as aligned plain text.

use std::fmt::{self, Display, Formatter};

use unicode_width::UnicodeWidthStr;

use super::report::Report;
use super::table::Table;
use crate::text::grouped;

/// A longer name gets a line of its own, so that it does not push every number off the screen.
const MAX_NAME_WIDTH: usize = 60;

/// A name, numbers that are aligned to the right, and a remark.
type Line<'a> = (&'a str, Vec<&'a str>, &'a str);

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.summary)?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        writeln!(f)?;
        let mut lines = Vec::new();
        for figure in &self.figures {
            let mut numbers = vec![figure.before.as_str()];
            numbers.extend(figure.after.iter().flat_map(|after| ["->", after]));
            lines.push((figure.name, numbers, figure.change.as_str()));
        }
        align(f, &lines)?;
        writeln!(f, "{}", self.assumptions)?;
        self.tables.iter().try_for_each(|table| write!(f, "\n{table}"))
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", format!("{}. {}", self.title, self.note).trim_end())?;
        let mut lines = vec![self.headings.clone()];
        for row in self.rows.iter().chain(&self.total) {
            lines.push((&row.name, row.numbers.iter().map(String::as_str).collect(), &row.remark));
        }
        align(f, &lines)?;
        match self.page.rows_after() {
            0 => Ok(()),
            more => writeln!(f, "  … and {} more (--limit 0 shows all)", grouped(more as u64)),
        }
    }
}

fn align(f: &mut Formatter<'_>, lines: &[Line]) -> fmt::Result {
    // The formatter pads by characters, but some take two cells of a terminal and some none.
    let width = |text: &str| text.width();
    let names =
        lines.iter().map(|(name, ..)| width(name)).filter(|&name| name <= MAX_NAME_WIDTH).max().unwrap_or(0);
    let widest =
        |column: usize| lines.iter().map(|(_, numbers, _)| width(numbers[column])).max().unwrap_or(0);
    let widths: Vec<usize> =
        (0..lines.first().map_or(0, |(_, numbers, _)| numbers.len())).map(widest).collect();
    for (name, numbers, remark) in lines {
        let mut line = match width(name) <= names {
            true => format!("  {name}{}", " ".repeat(names - width(name))),
            false => format!("  {name}\n  {:names$}", ""),
        };
        line.extend(numbers.iter().zip(&widths).map(|(number, width)| format!("  {number:>width$}")));
        writeln!(f, "{}", format!("{line}  {remark}").trim_end())?;
    }
    Ok(())
}
