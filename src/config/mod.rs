//! What every YAML file needs: loading, and errors that name their place. Knows no schema.

mod error;
pub mod yaml;

pub(crate) use error::advice;
pub use error::{Error, Location, Mistake, closest};
