//! A report as aligned plain text.

use std::fmt::{self, Display, Formatter};

use super::report::Report;
use super::table::Table;
use crate::table::{Column, aligned};
use crate::text::grouped;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.summary)?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        writeln!(f)?;
        let mut lines = Vec::new();
        for figure in &self.figures {
            let mut numbers = vec![figure.before.as_str()];
            numbers.extend(figure.after.iter().flat_map(|after| ["->", after]));
            lines.push(cells(figure.name, numbers, &figure.change));
        }
        align(f, &lines)?;
        writeln!(f, "{}", self.assumptions)?;
        self.tables.iter().try_for_each(|table| write!(f, "\n{table}"))
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", format!("{}. {}", self.title, self.note).trim_end())?;
        let mut lines = vec![cells(self.headings.name, self.headings.numbers.clone(), self.headings.remark)];
        for row in self.rows.iter().chain(&self.total) {
            lines.push(cells(&row.name, row.numbers.iter().map(String::as_str).collect(), &row.remark));
        }
        align(f, &lines)?;
        match self.page.rows_after() {
            0 => Ok(()),
            more => writeln!(f, "  … and {} more (--limit 0 shows all)", grouped(more as u64)),
        }
    }
}

/// The empty first cell indents the line.
fn cells<'a>(name: &'a str, numbers: Vec<&'a str>, remark: &'a str) -> Vec<&'a str> {
    [vec!["", name], numbers, vec![remark]].concat()
}

fn align(f: &mut Formatter<'_>, lines: &[Vec<&str>]) -> fmt::Result {
    let Some([_indent, _name, numbers @ .., _remark]) = lines.first().map(Vec::as_slice) else {
        return Ok(());
    };
    let columns = [vec![Column::Text; 2], vec![Column::Number; numbers.len()], vec![Column::Text]].concat();
    f.write_str(&aligned(&columns, lines))
}
