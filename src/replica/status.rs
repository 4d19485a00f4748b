//! What the status page and the exporter's own metrics say about checkpoints and replicas.

use std::net::SocketAddr;

#[derive(Clone, Copy, Default)]
pub struct CheckpointCounts {
    pub restored: u64,
    /// Those that could not be had or used, in whole or in part.
    pub discarded: u64,
}

/// Scrape requests by where their response came from.
#[derive(Clone, Copy, Default)]
pub struct ResponseCounts {
    pub own: u64,
    pub holder: u64,
    pub without_counters: u64,
}

/// A replica at one moment.
pub struct ReplicaStatus {
    /// As `namespace/name`.
    pub lease: String,
    /// It serves merged counters of its own.
    pub is_holder: bool,
    /// Another replica that held the lease when it was last read.
    pub other_holder: Option<SocketAddr>,
    pub lease_error: Option<String>,
    pub lease_failures: u64,
    pub responses: ResponseCounts,
}
