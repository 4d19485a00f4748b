//! Helps to write rules. Every tool here runs the one engine, so what it says is what `serve` will do.

pub mod analyze;
pub mod explain;
pub mod queries;
pub mod rule_test;
pub mod suggest;
pub mod workbench;

use crate::rules::Action;

/// A count with commas between its thousands.
fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// The key under which a rule is written.
fn action_word(action: &Action) -> &'static str {
    match action {
        Action::Drop => "drop",
        Action::Keep => "keep",
        Action::Relabel(_) => "relabel",
        Action::Aggregate(_) => "aggregate",
    }
}
