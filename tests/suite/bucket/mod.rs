//! History in a bucket, on a mock of S3. `tests/e2e/history/bucket.rs` has a real server.

mod client;
mod config;
mod requests;
pub mod rig;
mod serving;
mod store;
