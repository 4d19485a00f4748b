//! Changes a JSON or YAML text where it stands, so that comments, quoting and layout stay. Knows nothing of what
//! the values mean.
//!
//! `layout` finds each value's place. `patch` changes values, with `scalar` for the inside of a string, and
//! `append` adds to a list. Callers prove the result by reading it back.

mod append;
mod layout;
mod patch;
mod scalar;

pub(super) use append::appended;
pub(super) use patch::{Change, Patch, patched};
