//! A seeded Pulsar cluster for the demo, the tests and the benchmarks.
//!
//! It prints what brokers print and knows the true totals behind it. It knows nothing of the rest of the
//! crate, so a fault in the product cannot hide in the data that tests it.
//!
//! ```
//! use promprune::simulate::{Cluster, Config};
//! use std::time::Duration;
//!
//! let mut cluster = Cluster::new(Config { topics: 100, brokers: 2, ..Config::default() });
//! cluster.advance(Duration::from_secs(30));
//! cluster.move_partitions(0.05);
//! assert!(cluster.body(0).contains("pulsar_rate_in{"));
//! assert!(cluster.totals().in_messages > 0);
//! ```

mod body;
mod broker_series;
mod cluster;
mod config;
mod families;
mod http;
mod partition;
#[expect(clippy::disallowed_methods, reason = "a running cluster follows the clock")]
mod shared;
#[cfg(test)]
mod tests;
mod text;

pub use cluster::{Cluster, Gauges};
pub use config::{Config, Order, Version};
pub use http::{Fault, Server};
pub use partition::Totals;
pub use shared::SharedCluster;
