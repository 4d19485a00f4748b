//! Discovery from the Kubernetes API, with the targets and `__meta_kubernetes_*` labels that Prometheus
//! gives. Knows nothing of relabelling.
//!
//! `watch` keeps a `Store` of each kind of object up to date, and `provider` turns the objects that have
//! changed into targets. Only the fields that become labels are read.

mod endpoints;
mod meta;
mod pod;
mod provider;
mod service;
mod store;
mod watch;

pub(super) use provider::KubernetesProvider;
