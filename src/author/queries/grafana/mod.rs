//! What Grafana makes of a query before it asks Prometheus. Knows no pruning rules.
//!
//! `options` fills in the variables that shape a query, `menu` knows the functions of a variable's own query, and
//! `variant` parses what results.

mod menu;
mod options;
#[cfg(test)]
mod tests;
mod variant;

pub use variant::{Variant, common_edits, reads, variants};
