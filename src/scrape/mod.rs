//! Fetches targets and hands their bodies to the engine. Knows nothing of the HTTP server in front of it.
//!
//! A [`JobConfig`] compiles to a [`JobSpec`], which a [`Job`] runs. A job has one *scrape loop* for all of
//! its targets, and one for each target that a request names on its own. A loop owns an engine and works
//! in *rounds*: it fetches its targets in parallel, commits what they sent, and gives one [`Response`] to
//! all clients that wait.
//!
//! A request goes down this list, and its response comes back up:
//!
//! - `job` finds the request's loop, and `handle` passes the request to it.
//! - `scrape_loop` answers it from what it has kept, or has it wait for one of its `rounds`.
//! - A `round` has a `fetch` of each target, and is committed when they have ended or its `clients` are due.
//! - `connection` sends the request, and a `reader_thread` parses the `body` as it arrives.

mod allow;
mod body;
mod clients;
mod config;
mod connection;
mod context;
mod fetch;
mod folds;
mod handle;
mod job;
mod once;
mod outcome;
mod process;
mod prometheus_keys;
mod protocol;
mod reader_thread;
mod render;
mod response;
mod round;
mod rounds;
mod schedule;
mod scope;
mod scrape_loop;
mod spec;
mod status;
mod target_status;

pub use allow::Allowed;
pub use config::JobConfig;
pub use job::{Job, ProxyRefusal};
pub use once::{discover_targets, open_target, open_url, url_of};
pub use outcome::FOLDED_SERIES;
pub use process::Process;
pub use prometheus_keys::advice_on_key;
pub use render::Rendered;
pub use response::{Encoding, Failure, Format, Response};
pub use scope::Scope;
pub use spec::JobSpec;
pub use status::{JobStatus, RuleStatus};
pub use target_status::TargetStatus;
