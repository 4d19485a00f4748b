//! What all Kubernetes objects have, and the labels that are made of it.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::discovery::config::ObjectKind;
use crate::discovery::discovered::{ADDRESS, PackedLabels};

/// An object as the API server sends it.
pub(super) trait ApiObject: DeserializeOwned + Clone + Send {
    const KIND: ObjectKind;
    /// The API's path, and the resource under it.
    const API: &str;
    const RESOURCE: &str;

    /// What discovery keeps of it.
    type Kept: PartialEq + Send;

    fn metadata(&self) -> &Metadata;
    fn keep(self) -> Self::Kept;
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    pub owner_references: Vec<Reference>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Reference {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub controller: bool,
}

/// Names an object among those of its kind.
pub(super) fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

/// Collects labels whose names start with `__meta_kubernetes_`.
#[derive(Clone, Default)]
pub(super) struct MetaLabels(Vec<(String, String)>);

impl MetaLabels {
    /// The object's name, labels and annotations.
    pub fn of(kind: &str, metadata: &Metadata) -> MetaLabels {
        let mut labels = MetaLabels::default();
        labels.set(&format!("{kind}_name"), &metadata.name);
        for (map, word) in [(&metadata.labels, "label"), (&metadata.annotations, "annotation")] {
            labels.set_all(&format!("{kind}_{word}_"), &format!("{kind}_{word}present_"), map);
        }
        labels
    }

    pub fn set(&mut self, name: &str, value: impl Display) {
        self.0.push((["__meta_kubernetes_", name].concat(), value.to_string()));
    }

    pub fn set_if(&mut self, name: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.set(name, value);
        }
    }

    /// Two labels for each entry: its value, and `true`, which tells an empty value from none.
    pub fn set_all(&mut self, prefix: &str, present_prefix: &str, entries: &BTreeMap<String, String>) {
        for (name, value) in entries {
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            self.set(&[prefix, &name].concat(), value);
            self.set(&[present_prefix, &name].concat(), true);
        }
    }

    pub fn set_address(&mut self, host: &str, port: Option<u16>) {
        let address = match port {
            Some(port) if host.contains(':') => format!("[{host}]:{port}"),
            Some(port) => format!("{host}:{port}"),
            None => host.to_owned(),
        };
        self.0.push((ADDRESS.to_owned(), address));
    }

    pub fn pack(&self) -> PackedLabels {
        PackedLabels::new(&self.0)
    }
}
