//! A job's folder in an S3 bucket: lists, reads, uploads and deletes its objects. Knows nothing of what they hold.
//!
//! Every call blocks. No error has a key, a token or a server's own text in it.

mod client;
mod connect;
mod error;
mod upload;
mod url;

pub use client::{Bucket, CONCURRENT_REQUESTS, Object};
pub use url::BucketUrl;
