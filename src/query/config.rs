//! The key `prometheus`, as it is written.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::address::Address;
use crate::config::credentials::{Authorization, BasicAuth};
use crate::config::or_default;
use crate::config::tls::TlsConfig;

/// The store that scrapes promprune: Prometheus, VictoriaMetrics, Thanos or Mimir.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StoreConfig {
    /// What Grafana's data source has had so far, without `/api/v1`.
    pub url: Address,
    /// Sent in place of the caller's `Authorization`. The listener must then ask for credentials too.
    pub basic_auth: Option<BasicAuth>,
    /// As `basic_auth`.
    pub authorization: Option<Authorization>,
    #[serde(default, deserialize_with = "or_default")]
    pub tls_config: TlsConfig,
}

impl StoreConfig {
    pub fn of_url(url: Address) -> StoreConfig {
        StoreConfig { url, basic_auth: None, authorization: None, tls_config: TlsConfig::default() }
    }

    pub fn has_credentials(&self) -> bool {
        self.basic_auth.is_some() || self.authorization.is_some() || self.tls_config.cert_file.is_some()
    }
}
