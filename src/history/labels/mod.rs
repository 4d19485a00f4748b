//! Label tables: the distinct label sets of a block, in order, and in little memory. Knows no files.
//!
//! A table numbers its distinct (label, value) pairs in ascending order, and keeps each set as a run of those
//! numbers. So two runs compare as their label sets do, and no text is touched to sort or merge sets.

mod builder;
mod columns;
mod dictionary;
mod runs;
mod select;
mod subset;
mod table;
#[cfg(test)]
mod tests;
mod union;

pub use builder::TableBuilder;
pub use columns::LabelColumn;
pub use table::LabelTable;

/// A table that has grown to this size takes no more sets.
pub const MAX_TABLE_BYTES: usize = 16 << 20;
