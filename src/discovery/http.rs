//! Discovery from a URL that serves a list of targets.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use reqwest::header;
use url::Url;

use super::config::HttpSd;
use super::discovered::Update;
use super::list::TargetList;
use crate::config::address::shown;
use crate::config::credentials::Credentials;
use crate::config::http::{HttpSettings, Proxy, expect_ok, explain};
use crate::config::{Files, positive, tls};

const MAX_LIST_BYTES: usize = 32 << 20;

pub(super) struct HttpProvider {
    url: Url,
    settings: HttpSettings,
    client: reqwest::Client,
    pub refresh: Duration,
}

impl HttpProvider {
    pub fn new(config: &HttpSd, files: &mut Files) -> anyhow::Result<HttpProvider> {
        let basic = config.basic_auth.as_ref();
        let authorization = config.authorization.as_ref();
        let settings = HttpSettings {
            tls: tls::client_config(&config.tls_config, files).context("tls_config")?,
            credentials: Credentials::new(basic, authorization, files.base())?,
            proxy: Proxy::None,
        };
        Ok(HttpProvider {
            url: config.url.url("http", "/").map_err(|cause| anyhow!(cause))?,
            client: settings.client()?,
            settings,
            refresh: positive("refresh_interval", config.refresh_interval)?
                .unwrap_or(Duration::from_secs(60)),
        })
    }

    pub fn name(&self) -> String {
        shown(&self.url)
    }

    pub async fn fetch(&self) -> anyhow::Result<Update> {
        let request = self.settings.get(&self.client, &self.url).await?;
        let request = request
            .header(header::ACCEPT, "application/json")
            .header("X-Prometheus-Refresh-Interval-Seconds", self.refresh.as_secs_f64().to_string());
        let mut response = expect_ok(request.send().await.map_err(explain)?)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(explain)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= MAX_LIST_BYTES, "the list is larger than 32 MiB");
        }
        Ok(Update::whole_list(TargetList::from_json(&body)?.targets("__meta_url", &self.name())))
    }
}
