//! Reads format 1, which release 0.2.0 stored, in order to convert it. Knows no queries and no retention.
//!
//! It has a directory for up to 16 successive rounds of one scrape loop. A directory numbers its label sets, and
//! has two kinds of Parquet file: `labels` gives the text of each number, and `samples` has the values. Each round
//! added a samples file, and a labels file if it met new label sets. Compaction left one of each.
//!
//! Each samples file counts as a block. If a compaction was cut short, some of them are covered by another.

mod convert;
mod labels;
mod layout;
mod source;
mod table;

pub use convert::Conversion;
pub use layout::{directory_start, exists, list_blocks, parse_directory, remove};
