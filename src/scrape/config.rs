//! A job as it is written in the config file. Keys that Prometheus has are spelled as it spells them.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use super::allow::Allowed;
use crate::config::address::{Address, Scheme};
use crate::config::credentials::{Authorization, BasicAuth};
use crate::config::tls::TlsConfig;
use crate::config::{Period, Size, or_default};
use crate::discovery::{DnsSd, FileSd, HttpSd, KubernetesSd, StaticConfig};
use crate::history::HistoryConfig;
use crate::rules::{Budget, RelabelConfigs};

/// A set of targets and the rules for them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobConfig {
    /// The job is served at `/metrics/NAME`.
    #[serde(alias = "job_name")]
    pub name: String,
    /// The job was given by flags with no `--job`, so rules cannot read a `job` label.
    #[serde(skip)]
    pub unnamed: bool,
    /// The query API joins the store's series with history's, so both need the target's `instance`.
    #[serde(skip)]
    pub has_store: bool,
    /// URLs, or `host:port`.
    #[serde(default, deserialize_with = "or_default")]
    pub targets: Vec<Address>,
    /// Built-in packs, or paths relative to this file. They act as one file, in this order.
    #[serde(default, deserialize_with = "or_default")]
    pub rules: Vec<String>,
    /// The most series in a response. What does not fit is folded into `__other__`. The default is that of the rules.
    pub budget: Option<Budget>,
    /// Targets with labels of their own.
    #[serde(default, deserialize_with = "or_default")]
    pub static_configs: Vec<StaticConfig>,
    #[serde(default, deserialize_with = "or_default")]
    pub dns_sd_configs: Vec<DnsSd>,
    #[serde(default, deserialize_with = "or_default")]
    pub file_sd_configs: Vec<FileSd>,
    #[serde(default, deserialize_with = "or_default")]
    pub http_sd_configs: Vec<HttpSd>,
    #[serde(default, deserialize_with = "or_default")]
    pub kubernetes_sd_configs: Vec<KubernetesSd>,
    /// Chooses among the targets, and sets their URLs and labels.
    #[serde(default, deserialize_with = "or_default")]
    pub relabel_configs: RelabelConfigs,
    /// Applied to each series before `rules`.
    #[serde(default, deserialize_with = "or_default")]
    pub metric_relabel_configs: RelabelConfigs,
    /// Query parameters for each fetch.
    #[serde(default, deserialize_with = "or_default")]
    pub params: BTreeMap<String, Vec<String>>,
    /// Host patterns or CIDRs that `?target=` and proxy requests may name, besides the job's targets.
    #[serde(default, deserialize_with = "or_default")]
    pub allow: Vec<Allowed>,
    /// For targets that are given without one.
    #[serde(default)]
    pub scheme: Scheme,
    /// For targets that are given without a path. The default is `/metrics`.
    pub metrics_path: Option<String>,
    pub basic_auth: Option<BasicAuth>,
    pub authorization: Option<Authorization>,
    #[serde(default, deserialize_with = "or_default")]
    pub tls_config: TlsConfig,
    /// An HTTP proxy through which to reach the targets.
    pub proxy_url: Option<Address>,
    /// Obey `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.
    #[serde(default)]
    pub proxy_from_environment: bool,
    /// Ask targets for gzip. The default is to ask all but those on loopback.
    pub enable_compression: Option<bool>,
    /// On a clash, keep the scraped label instead of renaming it to `exported_*`.
    #[serde(default)]
    pub honor_labels: bool,
    /// The targets' labels that stay on merged series, beside `job`. By default their names and sources decide.
    pub shared_labels: Option<Vec<String>>,
    /// How long a fetch may take. The default is 30s, or `interval` where that is set.
    pub timeout: Option<Period>,
    /// Serve a finished scrape again for this long.
    #[serde(default)]
    pub reuse_for: Period,
    /// Scrape in the background at this interval, and answer at once with the latest result.
    pub interval: Option<Period>,
    /// Forget the counters of a `?target=` or proxy target that nobody has asked for. The default is 48h.
    pub forget_after: Option<Period>,
    #[serde(default)]
    pub on_invalid_line: OnInvalidLine,
    #[serde(default)]
    pub timestamps: Timestamps,
    #[serde(default, deserialize_with = "or_default")]
    pub limits: LimitsConfig,
    #[serde(default, deserialize_with = "on_if_present")]
    pub history: Option<HistoryConfig>,
}

/// `history:` with nothing under it is on, like `history: {}`.
fn on_if_present<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<HistoryConfig>, D::Error> {
    or_default(input).map(Some)
}

/// What a line that cannot be read does to its target's scrape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnInvalidLine {
    #[default]
    Skip,
    Fail,
}

/// What becomes of the timestamps of series that pass through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Timestamps {
    #[default]
    Drop,
    Keep,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitsConfig {
    /// The decoded size of one target's body. The default is 8GiB.
    #[schemars(with = "Option<Size>")]
    pub body_size: Option<ByteSize>,
    /// The size of one line. The default is 1MiB.
    #[schemars(with = "Option<Size>")]
    pub line_size: Option<ByteSize>,
    /// The labels of one series. The default is 256.
    pub labels: Option<usize>,
    /// The series that the job tracks. Dropped series do not count. The default is 20 million.
    pub series: Option<usize>,
    /// The distinct metric names in one body. The default is a million.
    pub metric_names: Option<usize>,
    /// The job's targets. The default is 10,000.
    pub targets: Option<usize>,
}
