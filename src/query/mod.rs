//! The query API: where a query goes, and joining the parts. Knows no listener and no passwords.
//!
//! 1. `request` reads the parameters, and `api` gathers what is known: each `job`'s rules over time and the `outline`
//!    of its metrics, and a `survey` of what the store has of it.
//! 2. `verdict` tells for each time whether the store has the raw answer, and `route` picks a source for each step.
//! 3. `answer` has the `store` or the evaluator answer each run of steps, and joins them. The evaluator reads from a
//!    `source` that has history's series for our jobs, and the store's for all others. `labels` does the same for the
//!    calls that list labels and series.
//! 4. `reply` writes the JSON, and `log` keeps what the status page shows.
//!
//! All of it runs on `threads` of its own, which yield to scrapes.

mod answer;
mod api;
mod config;
mod error;
mod job;
mod labels;
mod log;
mod outline;
mod refresh;
mod reply;
mod request;
mod route;
mod source;
mod store;
mod store_rules;
mod survey;
mod threads;
mod verdict;

pub use api::{QueryApi, Running};
pub use config::StoreConfig;
pub use error::ApiError;
pub use log::{LoggedQuery, QueryStatus};
pub use request::{MAX_REQUEST_BYTES, Request};
pub use route::SOURCE_HEADER;
pub use store::Store;
pub use store_rules::{AffectedRule, StoreRules};
