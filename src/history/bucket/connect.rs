//! Turns the `AWS_*` variables into an S3 client. Contacts nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use url::Url;

use super::error::cause;
use crate::config::Files;
use crate::config::address::HostPort;
use crate::config::http::{HttpSettings, Proxy, explain};
use crate::config::tls::{self, TlsConfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The `AWS_*` variables that are set and not empty.
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Values are trimmed, since a Secret that was made from a file ends in a line break.
    pub fn new(all: impl IntoIterator<Item = (String, String)>) -> Variables {
        let ours =
            all.into_iter().filter(|(name, value)| name.starts_with("AWS_") && !value.trim().is_empty());
        Variables(ours.map(|(name, value)| (name, value.trim().to_owned())).collect())
    }

    pub fn has_keys(&self) -> bool {
        self.0.contains_key("AWS_ACCESS_KEY_ID")
    }

    /// The server, unless it is Amazon's.
    fn endpoint(&self) -> Result<Option<Url>> {
        let names = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
        let Some((name, text)) = names.iter().find_map(|&name| self.0.get_key_value(name)) else {
            return Ok(None);
        };
        ensure!(
            !text.contains(['@', '?', '#']),
            "{name} may have no user, password or query: keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        );
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Some).ok_or_else(|| anyhow!("{name} must be a URL that starts with https:// or http://"))
    }

    fn check_keys(&self) -> Result<()> {
        ensure!(
            self.has_keys() == self.0.contains_key("AWS_SECRET_ACCESS_KEY"),
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY go together: set both"
        );
        for name in ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION"] {
            ensure!(
                self.0.get(name).is_none_or(|value| value.bytes().all(|byte| byte.is_ascii_graphic())),
                "{name} has a character that cannot be sent in an HTTP header"
            );
        }
        Ok(())
    }
}

pub fn connect(bucket: &str, variables: &Variables) -> Result<AmazonS3> {
    variables.check_keys()?;
    let endpoint = variables.endpoint()?;
    let mut builder = AmazonS3Builder::new()
        // Not every compatible server deletes several objects in one request.
        .with_disable_bulk_delete(true);
    for (name, value) in &variables.0 {
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            builder = builder.with_config(key, value);
        }
    }
    if let Some(endpoint) = &endpoint {
        builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint.as_str().trim_end_matches('/'));
    }
    // The callers try again by themselves, and meanwhile report the fault.
    let backoff = BackoffConfig { max_backoff: Duration::from_millis(300), ..BackoffConfig::default() };
    builder
        .with_bucket_name(bucket)
        .with_retry(RetryConfig { backoff, max_retries: 2, retry_timeout: CONNECT_TIMEOUT })
        .with_http_connector(Connector(http_client(variables, endpoint.as_ref())?))
        .build()
        .map_err(|error| anyhow!("the AWS_* variables are not valid: {}", cause(&error)))
}

fn http_client(variables: &Variables, endpoint: Option<&Url>) -> Result<reqwest::Client> {
    let tls =
        TlsConfig { ca_file: variables.0.get("AWS_CA_BUNDLE").map(PathBuf::from), ..TlsConfig::default() };
    let is_local = endpoint.is_some_and(|url| HostPort::of(url).is_loopback());
    let settings = HttpSettings {
        tls: tls::client_config(&tls, &mut Files::new(Path::new(""))).context("AWS_CA_BUNDLE")?,
        credentials: None,
        proxy: if is_local { Proxy::None } else { Proxy::FromEnvironment },
    };
    let builder = settings.client_builder()?.connect_timeout(CONNECT_TIMEOUT);
    builder.pool_max_idle_per_host(super::client::CONCURRENT_REQUESTS).build().map_err(explain)
}

/// The crate's own client would load the system's certificates even for plain HTTP, ignore `AWS_CA_BUNDLE`, and
/// follow a redirect to any host with the session token.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}
