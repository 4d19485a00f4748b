//! `promprune serve`, as a process, over real sockets.

mod checkpoints;
mod config;
mod config_memory;
mod discovery;
mod faults;
mod isolation;
mod limits;
mod memory;
mod operating;
mod packs;
mod rare;
mod relabelling;
mod reload;
mod replicas;
mod requests;
mod security;
mod shared_labels;
mod sharing;
mod starting;
mod timeouts;
mod ways;

use crate::support::exporter::{Exporter, Folder, job};

/// Merges the counter `sent_total` and the gauge `backlog` over all their labels.
const MERGE: &str = "rules: [{name: merge, aggregate: [sent_total, backlog], by: []}]";
const SENT: &str = r#"sent_total{rollup="true"}"#;

fn sent(count: u64) -> String {
    format!("sent_total{{p=\"0\"}} {count}\nbacklog{{p=\"0\"}} 7\n")
}

/// A job with [`MERGE`] in `rules.yaml`.
fn merging(keys: &str) -> Exporter {
    Folder::new().with("rules.yaml", MERGE).serve(&job(&format!("rules: [rules.yaml], {keys}")))
}
