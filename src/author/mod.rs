//! Helps to write rules. Every tool here runs the one engine, so what it says is what `serve` will do.

pub mod analyze;
mod edit;
pub mod explain;
pub mod migrate;
pub mod queries;
pub mod rule_test;
pub mod suggest;
mod table;
#[expect(clippy::disallowed_methods, reason = "its server reads the clock")]
pub mod workbench;
