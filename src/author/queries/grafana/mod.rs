//! What Grafana makes of a query before it asks Prometheus. Knows no pruning rules.
//!
//! `options` fills in the variables that shape a query, `menu` knows the functions of a variable's own query, and
//! `variant` parses what results. `lookback` tells how far back a panel reads.

mod lookback;
mod menu;
mod options;
#[cfg(test)]
mod tests;
mod variant;

pub use lookback::{has_range, lookback};
pub use menu::Menu;
pub use variant::{Variant, common_edits, reads, variants};
