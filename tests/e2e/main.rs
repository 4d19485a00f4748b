//! Tests against real programs: Prometheus, promtool, Kubernetes and others. `tests/e2e/run` installs them.

#![expect(clippy::disallowed_methods, reason = "it waits for other processes, in real time")]

pub mod harness;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../support/mod.rs"]
mod support;

mod budget;
mod churn;
mod differential;
mod discovery;
mod estimate;
mod history;
mod manual;
mod migrate;
mod pages;
mod promql;
mod queries;
mod query_api;
mod replicas;
mod shipping;
mod simulator;
mod ways;
