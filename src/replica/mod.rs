//! Keeps merged counters right across restarts and among replicas. Knows nothing of how a total is made.
//!
//! There is only ever one set of totals. It is continued exactly, from a checkpoint, or it starts again
//! at 0. A lone process leaves its checkpoint in `state_dir`. Each replica takes part in an
//! election on a Kubernetes Lease: the *holder* scrapes, a *standby* forwards requests to it, and a holder
//! that stops hands its checkpoint to its successor.
//!
//! [`Continuity`] is the way in. `election` makes every decision, and does no input or output. `driver`
//! carries the decisions out, with `lease` for the API server and `peer_*` for the other replicas. `history`
//! lets the replicas copy history from each other over the same port.

mod answer;
mod checkpoint;
mod checkpoint_format;
mod config;
mod continuity;
mod driver;
#[cfg_attr(not(test), deny(clippy::disallowed_methods))]
mod election;
mod exporter;
mod history;
mod lease;
mod peer_client;
mod peer_server;
mod peer_tls;
mod pieces;
mod record;
mod state_dir;
mod status;

pub use config::{ReplicasConfig, ReplicasSpec};
pub use continuity::{Continuity, Opened};
pub use exporter::{Exporter, MergedCounters, SavedLoop, ScrapeRequest};
pub use status::{CheckpointCounts, ReplicaStatus, ResponseCounts};
