//! Helps to write rules.

pub mod queries;
pub mod suggest;
