//! Finds a query on stored series that gives the answer which another gave on the raw ones. Knows no Grafana, no
//! files and no history.
//!
//! A query's answer stays the same if each of its selectors finds what the query needs of it. So `selector` looks
//! for an equal to each affected selector by itself, with `target_up` for `up`. Where that is not enough,
//! `search` tries again after `rollup` and `plain_sum` have changed what the query needs. The judge sees every
//! candidate as a read, so no text is parsed again.

mod kind;
mod plain_sum;
mod rollup;
mod search;
mod selector;
mod target_up;
#[cfg(test)]
mod tests;

pub use kind::EqualKind;
pub use plain_sum::make_sums_plain;
pub use search::{Asked, Equal, Search};
pub use target_up::REMEMBERED_FOR;
