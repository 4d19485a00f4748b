//! Starts and drives the programs that `tests/e2e/run` installs. A missing program fails the test.

mod captures;
mod daemon;
mod kubernetes;
mod prometheus;
mod remote_write;
mod seaweed;
mod tools;
mod victoria;

pub use captures::{captured, grown, strimzi_labels};
pub use daemon::{Daemon, eventually, eventually_ok};
pub use kubernetes::Kubernetes;
pub use prometheus::{Prometheus, Release, Series, assert_parses, now, scrape_config};
pub use remote_write::remote_write;
pub use seaweed::Seaweed;
pub use tools::{output, succeed, tool};
pub use victoria::{VictoriaMetrics, Vmalert};
