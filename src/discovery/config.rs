//! Service discovery as it is written in a job. The keys are Prometheus's.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::address::Address;
use crate::config::credentials::{Authorization, BasicAuth};
use crate::config::tls::TlsConfig;
use crate::config::{Period, or_default};

/// Targets that share labels.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StaticConfig {
    pub targets: Option<Vec<Address>>,
    pub labels: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DnsSd {
    pub names: Vec<String>,
    #[serde(default, rename = "type")]
    pub record: DnsRecordType,
    /// Needed for A and AAAA records.
    pub port: Option<u16>,
    /// The default is 30s.
    pub refresh_interval: Option<Period>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum DnsRecordType {
    #[default]
    #[serde(alias = "srv")]
    Srv,
    #[serde(alias = "a")]
    A,
    #[serde(alias = "aaaa")]
    Aaaa,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSd {
    /// JSON or YAML files. The last part of a path may hold `*`.
    pub files: Vec<PathBuf>,
    /// The files are read every 2s, or at this interval if it is shorter.
    pub refresh_interval: Option<Period>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSd {
    pub url: Address,
    /// The default is 1m.
    pub refresh_interval: Option<Period>,
    pub basic_auth: Option<BasicAuth>,
    pub authorization: Option<Authorization>,
    #[serde(default, deserialize_with = "or_default")]
    pub tls_config: TlsConfig,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KubernetesSd {
    pub role: Role,
    /// The default is all namespaces.
    #[serde(default, deserialize_with = "or_default")]
    pub namespaces: Namespaces,
    /// Filters that the API server applies, at most one for each kind of object.
    #[serde(default, deserialize_with = "or_default")]
    pub selectors: Vec<Selector>,
    /// For use outside the cluster. The default is the pod's service account.
    pub kubeconfig_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Pod,
    Endpoints,
    EndpointSlice,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Namespaces {
    #[serde(default, deserialize_with = "or_default")]
    pub names: Vec<String>,
    /// Also the namespace in which promprune runs.
    #[serde(default)]
    pub own_namespace: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selector {
    /// The kind of object that is filtered.
    pub role: ObjectKind,
    /// A label selector, such as `app=pulsar,component=broker`.
    pub label: Option<String>,
    /// A field selector, such as `status.phase=Running`.
    pub field: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ObjectKind {
    Pod,
    Service,
    Endpoints,
    EndpointSlice,
}
