//! Checks the entries of one rule file and turns them into rules and merge policies. Knows no other file.

mod aggregate;
mod entry;
mod time;
mod values;

pub(super) use entry::Entry;
pub use time::{format_time, parse_time};
pub(super) use values::Compiler;
