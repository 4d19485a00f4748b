//! Tests against real programs: Prometheus, promtool, Kubernetes and others. `tests/e2e/run` installs them.

pub mod harness;

mod differential;
mod queries;
mod simulator;
