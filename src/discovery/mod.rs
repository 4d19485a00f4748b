//! Finds a job's targets. Knows nothing of how they are scraped, or of what they serve.
//!
//! A *provider* (DNS, files, HTTP or Kubernetes) describes each target that it finds by labels, as in
//! Prometheus. `relabel_configs` then drops the target, or decides its URL and the labels that it keeps.
//! [`Discovery`] runs the providers of a [`Spec`], and publishes the result as a [`TargetSet`].

mod config;
mod discovered;
mod dns;
mod file;
mod http;
mod kubernetes;
mod list;
mod manager;
mod provider;
mod report;
mod shared_labels;
mod spec;
mod target;
mod target_set;

pub use config::{DnsRecordType, DnsSd, FileSd, HttpSd, KubernetesSd, StaticConfig};
pub use manager::Discovery;
pub use report::{ActiveTarget, DroppedTarget, Report};
pub use shared_labels::{SharedLabels, Sharing};
pub use spec::{Config, Spec, too_many_targets};
pub use target::Target;
pub use target_set::TargetSet;
