//! A job as it is written in the config file. Keys that Prometheus has are spelled as it spells them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Deserializer};

use super::allow::Allowed;
use super::target::Address;

/// A set of targets and the rules for them.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobConfig {
    /// The job is served at `/metrics/NAME`.
    pub name: String,
    /// URLs, or `host:port`.
    #[serde(default, deserialize_with = "or_default")]
    pub targets: Vec<Address>,
    /// Built-in packs, or paths relative to this file. They act as one file, in this order.
    #[serde(default, deserialize_with = "or_default")]
    pub rules: Vec<String>,
    /// Targets with labels of their own.
    #[serde(default, deserialize_with = "or_default")]
    pub static_configs: Vec<Group>,
    #[serde(default, deserialize_with = "or_default")]
    pub dns_sd_configs: Vec<DnsSd>,
    #[serde(default, deserialize_with = "or_default")]
    pub file_sd_configs: Vec<FileSd>,
    #[serde(default, deserialize_with = "or_default")]
    pub http_sd_configs: Vec<HttpSd>,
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
    /// How long a fetch may take. The default is 30s, or `interval` where that is set.
    pub timeout: Option<Period>,
    /// Serve a finished scrape again for this long.
    #[serde(default)]
    pub reuse_for: Period,
    /// Scrape in the background at this interval, and answer at once with the latest result.
    pub interval: Option<Period>,
    /// Free the state of a `?target=` or proxy target that nobody has asked for. The default is 15m.
    pub forget_after: Option<Period>,
    #[serde(default)]
    pub on_invalid_line: OnInvalidLine,
    #[serde(default)]
    pub timestamps: Timestamps,
    #[serde(default, deserialize_with = "or_default")]
    pub limits: LimitsConfig,
}

/// Reads a key that has nothing under it, as when its entries are commented out, like one that is absent.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// A duration such as `30s` or `1m30s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Anything longer is a slip, and would overflow the clock arithmetic.
        const YEAR: Duration = Duration::from_secs(366 * 24 * 60 * 60);
        match humantime::parse_duration(text.trim()) {
            Ok(duration) if duration <= YEAR => Ok(Period(duration)),
            Ok(_) => Err("a duration may be a year at most".to_owned()),
            Err(_) => Err("expected a duration with its unit, such as 30s or 1m30s".to_owned()),
        }
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    #[default]
    Http,
    Https,
}

impl Scheme {
    pub fn as_str(self) -> &'static str {
        match self {
            Scheme::Http => "http",
            Scheme::Https => "https",
        }
    }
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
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

/// A number of bytes, or a size such as `64MiB`.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes ByteSize to the schema")]
enum Size {
    Bytes(u64),
    WithUnit(String),
}

/// Targets that share labels.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub targets: Option<Vec<Address>>,
    pub labels: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DnsSd {
    pub names: Vec<String>,
    #[serde(default, rename = "type")]
    pub record: Record,
    /// Needed for A and AAAA records.
    pub port: Option<u16>,
    /// The default is 30s.
    pub refresh_interval: Option<Period>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Record {
    #[default]
    #[serde(alias = "srv")]
    Srv,
    #[serde(alias = "a")]
    A,
    #[serde(alias = "aaaa")]
    Aaaa,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSd {
    /// JSON or YAML files. The last part of a path may hold `*`.
    pub files: Vec<PathBuf>,
    /// The files are read every 2s, or at this interval if it is shorter.
    pub refresh_interval: Option<Period>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    pub username: Option<String>,
    pub username_file: Option<PathBuf>,
    #[schemars(with = "Option<String>")]
    pub password: Option<SecretString>,
    /// Read again for each fetch.
    pub password_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Authorization {
    /// The default is `Bearer`.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[schemars(with = "Option<String>")]
    pub credentials: Option<SecretString>,
    /// Read again for each fetch.
    pub credentials_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    /// Trust these authorities instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// A client certificate, with `key_file`.
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// The name that the target's certificate must have, where it is not the target's host.
    pub server_name: Option<String>,
    /// Accept any certificate.
    #[serde(default)]
    pub insecure_skip_verify: bool,
    #[serde(default)]
    pub min_version: TlsVersion,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum TlsVersion {
    #[default]
    Tls12,
    Tls13,
}
