//! promprune drops and merges high-cardinality metrics between a broker and Prometheus.
//!
//! Imports run one way, down this list:
//!
//! - [`cli`] wires the rest together, a file per command.
//! - [`serve`] answers HTTP requests, and [`author`] helps to write rules.
//! - [`query`] is the query API, which answers from history or the store.
//! - [`query_check`] tells what the rules do to a query.
//! - [`replica`] keeps merged counters right across restarts and among replicas.
//! - [`scrape`] fetches targets, which [`discovery`] finds.
//! - [`history`] records raw scrapes, and reads them back.
//! - [`engine`] applies a plan to scrapes and keeps merged counters.
//! - [`rules`] turns YAML into a plan.
//! - [`promql`] parses and evaluates queries.
//! - [`exposition`] reads and writes the text format.
//! - [`config`] has what every YAML file needs, and [`memory`] the limit on the process.
//! - [`model`] has labels and metric types.
//! - [`simulate`] is a Pulsar broker for the demo, the tests and the benchmarks.
//! - [`text`] decodes files as people save them.

#![cfg_attr(test, allow(clippy::disallowed_methods, reason = "a test needs some time to start from"))]

pub mod author;
#[expect(clippy::disallowed_methods, reason = "a command reads the clock")]
pub mod cli;
pub mod config;
#[expect(clippy::disallowed_methods, reason = "its tasks read the clock")]
pub mod discovery;
pub mod engine;
pub mod exposition;
mod fault;
pub mod history;
pub mod memory;
pub mod model;
pub mod promql;
#[expect(clippy::disallowed_methods, reason = "its tasks read the clock")]
pub mod query;
pub mod query_check;
#[expect(clippy::disallowed_methods, reason = "its tasks read the clock")]
pub mod replica;
pub mod rules;
#[expect(clippy::disallowed_methods, reason = "its tasks read the clock")]
pub mod scrape;
#[expect(clippy::disallowed_methods, reason = "its tasks read the clock")]
pub mod serve;
pub mod simulate;
mod sync;
mod table;
pub mod text;
