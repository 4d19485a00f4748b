//! Writes the rule file that serves a set of queries with the fewest series.
//!
//! `stored` tells which queries need storage. `propose` makes a step for each metric from what they need of it,
//! `search` has the query check strike out any step that it cannot clear, and `write` turns the rest into
//! commented YAML. `ways` makes the same steps for rules that stand before a job's own.

mod propose;
mod search;
mod step;
mod stored;
mod ways;
mod write;

pub use search::suggest;
pub use step::{Blocked, Suggestion};
pub(super) use ways::{Way, ways_to_serve};
pub(super) use write::extra_rules;
