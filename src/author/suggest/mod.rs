//! Writes the rule file that serves a set of queries with the fewest series.
//!
//! `stored` tells which queries need storage. `propose` makes a step for each metric from what they need of it,
//! `search` has the query check strike out any step that it cannot clear, and `write` turns the rest into
//! commented YAML.

mod propose;
mod search;
mod step;
mod stored;
mod write;

pub use search::suggest;
pub use step::{Blocked, Suggestion};
