//! Tests that need nothing but Rust, in one binary so that they link once.
mod author;
mod closed_pipe;
mod demo;
mod docs;
mod engine;
mod properties;
mod pulsar;
mod queries;
mod reference;
mod rule_check;
mod rule_errors;
mod rule_files;
mod serve;
mod soak;
mod streaming_packs;
#[path = "../support/mod.rs"]
mod support;
