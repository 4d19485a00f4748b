//! One random case: rules, targets and a series of rounds, played to the engine and to the reference model.
//!
//! The fuzzer runs this too.

mod body;
mod broker;
mod dice;
mod engines;
mod hazards;
mod play;
mod rule_maker;
mod schedule;
mod served;
mod target;

pub use dice::Dice;
pub use play::play;
