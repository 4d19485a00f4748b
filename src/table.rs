//! Rows of text as aligned columns, for a terminal. Knows nothing of what they show.

use unicode_width::UnicodeWidthStr;

/// A longer text does not widen its column, so that it does not push every other row off the screen.
const MAX_TEXT_WIDTH: usize = 60;
const GAP: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    /// Aligned to the left. After a very long text, the row goes on in the next line.
    Text,
    /// Aligned to the right.
    Number,
}

/// A line for each row. The cells must be [`printable`](crate::text::printable).
pub fn aligned<Cell: AsRef<str>>(columns: &[Column], rows: &[Vec<Cell>]) -> String {
    // The formatter pads by characters, but some take two cells of a terminal and some none.
    let mut widths = vec![0; columns.len()];
    for row in rows {
        for ((cell, &column), width) in row.iter().zip(columns).zip(&mut widths) {
            let cell_width = cell.as_ref().width();
            if column == Column::Number || cell_width <= MAX_TEXT_WIDTH {
                *width = cell_width.max(*width);
            }
        }
    }
    let spaces = |count| " ".repeat(count);
    let mut table = String::new();
    for row in rows {
        let mut line = String::new();
        let mut next_column_start = 0;
        for ((cell, column), width) in row.iter().zip(columns).zip(&widths) {
            let cell = cell.as_ref();
            next_column_start += width + GAP;
            line += &match (width.checked_sub(cell.width()), column) {
                (Some(room), Column::Text) => format!("{cell}{}", spaces(room + GAP)),
                (Some(room), Column::Number) => format!("{}{cell}{}", spaces(room), spaces(GAP)),
                (None, _) => format!("{cell}\n{}", spaces(next_column_start)),
            };
        }
        table += line.trim_end();
        table.push('\n');
    }
    table
}

#[cfg(test)]
mod tests {
    use super::Column::{Number, Text};
    use super::*;

    #[test]
    fn wide_characters_take_two_cells() {
        let rows = [vec!["订单", "1", "a"], vec!["b", "100", ""]];
        assert_eq!(aligned(&[Text, Number, Text], &rows), "订单    1  a\nb     100\n");
    }

    #[test]
    fn a_very_long_text_widens_no_other_row() {
        let long = "x".repeat(MAX_TEXT_WIDTH + 1);
        let rows = [vec![&*long, "1", &*long], vec!["ab", "20", "c"]];
        assert_eq!(aligned(&[Text, Number, Text], &rows), format!("{long}\n     1  {long}\nab  20  c\n"));
    }
}
