//! YAML into typed values, with errors that say where and what to do. Knows no schema.
//!
//! Rule files, configs, lists of targets and rule tests are all read here.

mod document;
mod messages;
mod unclosed;
mod values;

pub use document::{Document, KeyAdvice};
pub use values::{At, Position, Strings};
