//! Finds targets, fetches them and feeds the engine. Knows nothing of the HTTP server in front of it.
//!
//! A [`JobConfig`] compiles to a [`JobSpec`], which a [`Job`] runs. A job has a *view* for each way in
//! which it is asked: one of all its targets, and one for each target named on its own. A view owns an
//! engine and works in *rounds*: it fetches its targets in parallel, merges them, and gives one
//! [`Answer`] to all who wait.

mod allow;
mod answer;
mod body;
mod client;
mod config;
mod connection;
mod discovery;
mod dns;
mod fetch;
mod job;
mod lane;
mod process;
mod prometheus_keys;
mod provider;
mod round;
mod spec;
mod status;
mod target;
mod view;

pub use allow::Allowed;
pub use answer::{Answer, Encoding, Failure};
pub use client::open_url;
pub use config::JobConfig;
pub use job::Job;
pub use process::Process;
pub use prometheus_keys::advice_on_key;
pub use spec::JobSpec;
pub use status::{JobStatus, RuleStatus, TargetStatus};
pub use view::Selection;
