//! What a provider reports: targets as sets of labels, before any relabelling.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;

use crate::model::Labels;

pub(super) const ADDRESS: &str = "__address__";

/// Labels in one shared allocation. A pod has dozens, and a cluster has thousands of pods.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct PackedLabels(Arc<[u8]>);

impl PackedLabels {
    pub fn new(pairs: &[(impl AsRef<str> + Serialize, impl AsRef<str> + Serialize)]) -> PackedLabels {
        PackedLabels(postcard::to_stdvec(pairs).expect("strings can be encoded").into())
    }

    fn pairs(&self) -> Vec<(&str, &str)> {
        postcard::from_bytes(&self.0).expect("the bytes were encoded by `new`")
    }
}

/// A target as discovery describes it. It shares most of its labels with the others of its pod or group.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct DiscoveredTarget {
    /// Where two have the same label, the later one wins.
    layers: Box<[PackedLabels]>,
}

impl DiscoveredTarget {
    pub fn new(layers: impl IntoIterator<Item = PackedLabels>) -> DiscoveredTarget {
        DiscoveredTarget { layers: layers.into_iter().collect() }
    }

    pub fn labels(&self) -> Labels<'_> {
        self.layers.iter().flat_map(PackedLabels::pairs).collect()
    }

    /// Its part of the memory that the labels take.
    pub fn bytes(&self) -> usize {
        let part = |layer: &PackedLabels| layer.0.len() / Arc::strong_count(&layer.0);
        self.layers.iter().map(|layer| size_of::<PackedLabels>() + part(layer)).sum()
    }
}

/// A provider's news. Its targets come in *groups*, one for each file or Kubernetes object, and a group
/// that an update does not mention stays as it was.
#[derive(Default)]
pub(super) struct Update {
    /// By the group's name. An empty list removes the group.
    pub groups: Vec<(String, Vec<DiscoveredTarget>)>,
    /// The names of all groups that exist, if the provider has just listed them.
    pub existing: Option<HashSet<String>>,
    /// What is wrong with the provider now.
    pub error: Option<anyhow::Error>,
}

impl Update {
    /// From a provider that has only one group.
    pub fn whole_list(targets: Vec<DiscoveredTarget>) -> Update {
        Update { groups: vec![(String::new(), targets)], ..Update::default() }
    }

    pub fn failed(error: anyhow::Error) -> Update {
        Update { error: Some(error), ..Update::default() }
    }
}

/// Where a provider sends its updates.
pub(super) type OnUpdate = dyn Fn(Update) + Send + Sync;
