//! A copy of every series of a body, whatever the rules do with it. Knows no rules, and cannot fail a scrape.
//!
//! It is a second reader that is shown each block after the first one. The two share nothing, so the scrape is
//! the same with or without the copy. The copy lives in spare memory, and leaves out what does not fit.

mod cache;
mod copy;
mod names;
mod omission;
mod scrape;
mod stager;

pub use cache::RawShelf;
pub use copy::{RawCopy, TimeLimit};
pub use omission::{Cause, Names, Omission, first_word};
pub use scrape::{RawMetric, RawScrape};
