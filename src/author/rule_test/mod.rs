//! Unit tests for rules: scrapes go through the engine, and what it serves is compared with what is expected.

mod case;
mod expectation;
mod load;
mod schema;

pub use case::{Case, Failure};
pub use load::load;
pub use schema::json_schema;
