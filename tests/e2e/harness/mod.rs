//! Starts and drives the programs that `tests/e2e/run` installs. A missing program fails the test.

mod daemon;
mod kubernetes;
mod prometheus;
mod seaweed;
mod tools;

pub use daemon::{Daemon, eventually, eventually_ok};
pub use kubernetes::Kubernetes;
pub use prometheus::{Prometheus, Release, Series, assert_parses, now, scrape_config};
pub use seaweed::Seaweed;
pub use tools::{output, succeed, tool};
