//! The lab: real servers with real traffic, scraped by a real Prometheus both raw and through
//! their packs. `tests/lab/run` installs the tools and runs it; see `CONTRIBUTING.md`.

#![expect(clippy::disallowed_methods, reason = "it waits for other processes, in real time")]

mod bookkeeper;
mod compare;
mod flink;
#[path = "../e2e/harness/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the end-to-end tests use the rest")]
mod harness;
mod java;
mod kafka;
mod meaning;
mod process;
mod pulsar;
mod rig;
mod sample;
#[path = "../support/mod.rs"]
#[allow(dead_code, reason = "the suite uses the rest")]
mod support;
mod zookeeper;
