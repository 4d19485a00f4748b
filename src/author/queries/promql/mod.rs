//! Works out what a query reads, what it needs of those series, and where its parts stand in its text.
//! Knows no pruning rules.

mod lookback;
mod menu;
mod need;
mod prepare;
mod read;
mod reads;
mod selection;
pub mod syntax;
mod variables;
mod walk;

pub use lookback::lookback;
pub use menu::Menu;
pub use need::{Combine, Join, Quantity};
pub use read::{HISTORY, Read};
pub use reads::{numbered_reads, reads, syntax_of};
pub use selection::QueryMatcher;

#[cfg(test)]
mod tests;
