//! What the engine must serve, worked out the slow and obvious way from `docs/rules.md`.
//!
//! It shares the plan with the engine and nothing else: it reads no text and caches nothing. Where the manual
//! allows more than one answer, it expects any of them and carries on from the one that was served.
//!
//! A sample goes through `input`, `types`, `route`, `increases`, `top`, `groups` and `totals`, in that order.

mod catch_up;
mod commit;
mod coverage;
mod expected;
mod groups;
mod increases;
mod input;
mod model;
mod retention;
mod route;
mod rule_counts;
mod series;
mod top;
mod totals;
mod types;

pub use commit::{Commit, Targets};
pub use coverage::{Coverage, Event};
pub use input::Scrape;
pub use model::Model;
pub use retention::Moment;
pub use series::Series;
