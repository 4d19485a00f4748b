//! Starts and drives the programs that `tests/e2e/run` installs. A missing program fails the test.

mod daemon;
mod prometheus;
mod tools;

pub use daemon::{Daemon, eventually};
pub use prometheus::{Prometheus, Release, Series, assert_parses};
pub use tools::{succeed, tool};
