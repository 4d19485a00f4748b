//! The `replicas` key of the config file.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::kubernetes::check_name;

/// Replicas that share one set of merged counters.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplicasConfig {
    /// The name of the Kubernetes Lease on which they elect the one that scrapes. It is created if need be.
    pub lease: String,
    /// The Lease's namespace. The default is the pod's own, or that of the kubeconfig's context.
    pub namespace: Option<String>,
    /// For use outside the cluster. The default is the pod's service account.
    pub kubeconfig_file: Option<PathBuf>,
    /// This replica's IP address for the others. The default is the one from which it reaches the API server.
    pub address: Option<IpAddr>,
    /// The port on which it listens for the others. The default is any free one.
    pub port: Option<u16>,
}

/// A checked [`ReplicasConfig`], with its path resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplicasSpec(pub(super) ReplicasConfig);

impl ReplicasSpec {
    /// Contacts nothing.
    pub fn new(config: &ReplicasConfig, base: &Path) -> anyhow::Result<ReplicasSpec> {
        check_name("lease", &config.lease)?;
        config.namespace.iter().try_for_each(|name| check_name("namespace", name))?;
        ensure!(
            config.address.is_none_or(|address| !address.is_unspecified()),
            "address: the other replicas connect to it, so it must be one address: leave it out for the pod's"
        );
        let kubeconfig_file = config.kubeconfig_file.as_ref().map(|path| base.join(path));
        Ok(ReplicasSpec(ReplicasConfig { kubeconfig_file, ..config.clone() }))
    }
}
