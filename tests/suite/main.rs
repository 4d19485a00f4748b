//! Tests that need nothing but Rust, in one binary so that they link once.

#![expect(clippy::disallowed_methods, reason = "it waits for other processes, in real time")]

mod author;
mod bucket;
mod budget;
mod closed_pipe;
#[cfg(target_os = "linux")]
mod combined;
mod demo;
mod docs;
mod engine;
mod history;
mod packs;
mod peers;
mod promql;
mod properties;
mod queries;
mod query_api;
mod reference;
mod rule_check;
mod rule_errors;
mod rule_files;
mod serve;
mod soak;
#[path = "../support/mod.rs"]
mod support;
mod yaml_errors;
