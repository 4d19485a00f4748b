//! YAML into typed values, with errors that say where and what to do. Knows no schema.
//!
//! Rule files, configs, lists of targets and rule tests are all read here. What we write as YAML is written here too.

mod document;
mod messages;
mod unclosed;
mod values;
mod write;

pub use document::{Document, KeyAdvice};
pub use values::{At, Position, Strings};
pub use write::{to_yaml, to_yaml_items};
