//! Works out which series each selector of a parsed query reads, and what the query needs of them.
//! Knows no pruning rules.

mod matcher_facts;
mod need;
mod read;
mod selection;
mod tree;

pub use matcher_facts::MatcherFacts;
pub use need::{Combine, Join, LabelSet, Need, Quantity};
pub use read::{HISTORY, Read};
pub use selection::Selection;
pub use tree::reads;
