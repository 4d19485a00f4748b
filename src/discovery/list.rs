//! Prometheus's list of targets with labels, which `static_configs`, files and HTTP discovery share.

use std::collections::BTreeMap;

use anyhow::anyhow;
use serde::Deserialize;

use super::discovered::{ADDRESS, DiscoveredTarget, PackedLabels};

/// Go programs write `null` for an empty list.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct TargetList(Option<Vec<TargetGroup>>);

#[derive(Deserialize)]
struct TargetGroup {
    /// It must be there, so that a misspelt key does not empty the job.
    #[serde(deserialize_with = "Option::deserialize")]
    targets: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
}

impl TargetList {
    pub fn from_json(text: &[u8]) -> anyhow::Result<TargetList> {
        // serde's own message would quote the text, which may hold a secret.
        serde_json::from_slice(text).map_err(|error| {
            let line = error.line();
            let column = error.column();
            anyhow!(r#"line {line}, column {column}: expected JSON like [{{"targets": ["host:port"]}}]"#)
        })
    }

    /// The targets, each with a label that says where the list came from.
    pub fn targets(self, origin_label: &str, origin: &str) -> Vec<DiscoveredTarget> {
        let mut targets = Vec::new();
        for group in self.0.into_iter().flatten() {
            let mut labels = group.labels.unwrap_or_default();
            labels.insert(origin_label.to_owned(), origin.to_owned());
            targets.extend(with_labels(group.targets.iter().flatten().map(String::as_str), &labels));
        }
        targets
    }
}

pub(super) fn with_labels<'a>(
    addresses: impl Iterator<Item = &'a str>,
    labels: &BTreeMap<String, String>,
) -> Vec<DiscoveredTarget> {
    let shared = PackedLabels::new(&Vec::from_iter(labels));
    let own = |address: &str| PackedLabels::new(&[(ADDRESS, address.trim())]);
    addresses.map(|address| DiscoveredTarget::new([shared.clone(), own(address)])).collect()
}
