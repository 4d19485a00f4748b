//! Discovery and fetches that happen once, for commands that run no scrape loop. They all block.

use std::io::BufRead;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::{Method, StatusCode};
use url::Url;

use super::protocol::{BodyFormat, for_metrics};
use super::scope::Scope;
use super::spec::JobSpec;
use crate::config::address::{Address, HostPort, shown};
use crate::config::http::TlsAdvice;
use crate::config::one_off::OneOffClient;
use crate::config::tls::TlsConfig;
use crate::discovery::{Discovery, too_many_targets};
use crate::engine::{Framing, TargetLabels};
use crate::memory::MemoryLimit;

/// A JMX endpoint can take minutes to start its response.
const MAX_SILENCE: Duration = Duration::from_secs(10 * 60);
const MAX_DISCOVERY: Duration = Duration::from_secs(60);
const NEEDS_CONFIG: &str = "a job's CA and credentials are used only with --config";

/// The job's targets as they are now, each with the labels that its series get when all are merged.
pub fn discover_targets(job: &JobSpec) -> anyhow::Result<Vec<(Url, TargetLabels)>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let discovery = Discovery::start(Arc::clone(&job.discovery), &MemoryLimit::default());
        let set = tokio::time::timeout(MAX_DISCOVERY, discovery.settled()).await;
        // A sample of some of the targets would pass for one of all.
        if let Some(problem) = discovery.failures().1.first() {
            bail!("{problem}");
        }
        let set = set.ok().context("discovery gave no answer in a minute")?;
        let count = set.targets.len();
        let limit = job.discovery.max_targets;
        ensure!(count <= limit, too_many_targets(count, limit));
        ensure!(count > 0, "it has no targets at present");
        Ok(set
            .targets
            .iter()
            .map(|target| (target.url.clone(), Scope::Job.labelled(job, target.clone()).labels))
            .collect())
    })
}

/// The URL that an address stands for. A bare `host:port` gets the job's scheme, path and `params`.
pub fn url_of(address: &str, job: Option<&JobSpec>) -> anyhow::Result<Url> {
    let is_bare = !address.contains(['/', '@']);
    if let Some(job) = job
        && is_bare
        && let Some(host) = HostPort::parse(address, job.default_port())
        && let Some(target) = job.discovery.unlisted_target(&host)
    {
        return Ok(target.url);
    }
    let url = address.parse::<Address>().and_then(|address| address.url("http", "/metrics"));
    url.map_err(|cause| anyhow!(cause))
}

/// Fetches one scrape with no credentials but the URL's, and the system's authorities.
pub fn open_url(url: &str) -> anyhow::Result<(Box<dyn BufRead + Send>, Framing)> {
    open_target(&url_of(url, None)?, None)
}

/// Fetches one scrape, with the job's credentials, authorities and proxy if there is a job.
pub fn open_target(url: &Url, job: Option<&JobSpec>) -> anyhow::Result<(Box<dyn BufRead + Send>, Framing)> {
    let open = || {
        let client = match job {
            Some(job) => OneOffClient::from_config(&job.http, MAX_SILENCE)?,
            None => OneOffClient::new(
                &TlsConfig::default(),
                TlsAdvice::without_config(NEEDS_CONFIG),
                MAX_SILENCE,
            )?,
        };
        let compress = job.and_then(|job| job.config.enable_compression);
        let response = client.send(for_metrics(client.request(Method::GET, url.clone()), url, compress))?;
        let status = response.status();
        if job.is_none() && matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            bail!("answered HTTP {status} ({NEEDS_CONFIG})");
        }
        let (format, response) = BodyFormat::of(response)?;
        anyhow::Ok((format.decode(client.stream(response)), format.framing))
    };
    open().with_context(|| shown(url))
}
