//! From a discovered target's labels, through `relabel_configs`, to the URL that is fetched.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv6Addr;
use std::sync::Arc;

use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::discovered::{ADDRESS, DiscoveredTarget};
use super::shared_labels::SharedLabels;
use crate::config::address::{Address, HostPort, Scheme, shown};
use crate::exposition::legacy_name;
use crate::model::Labels;
use crate::rules::Relabel;

const SCHEME: &str = "__scheme__";
pub(super) const METRICS_PATH: &str = "__metrics_path__";
pub(super) const PARAM_PREFIX: &str = "__param_";

/// Something to scrape.
#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    /// It may hold secrets.
    pub url: Url,
    /// Unique in the job.
    pub instance: String,
    /// Without `instance`, and with `job` only if discovery or relabelling sets it.
    pub labels: Labels<'static>,
    /// The names of those `labels` that describe the whole job, and stay on merged series.
    pub shared_labels: BTreeSet<String>,
    /// The `job` that rules read.
    pub job: String,
    /// Only `allow` admits it, so its addresses are checked when it is dialled.
    pub guarded: bool,
}

impl Target {
    /// What a target is known by, whatever its labels: its counters' baselines follow it. A checkpoint
    /// stores it, so it leaves out the password, and has only a hash of the user and the query.
    pub fn address(&self) -> String {
        match (self.url.username(), self.url.query()) {
            ("", None) => shown(&self.url),
            (user, query) => {
                let hash = xxh3_64(format!("{user}?{}", query.unwrap_or_default()).as_bytes());
                format!("{}#{hash:016x}", shown(&self.url))
            }
        }
    }
}

/// What relabelling made of a discovered target.
pub(super) enum Outcome {
    Kept(Candidate),
    /// By the step at this position.
    Dropped(usize),
    /// With the reason, which quotes no secret.
    Unusable(String),
}

/// A target that is scraped unless another has the same URL.
pub(super) struct Candidate {
    pub target: Arc<Target>,
    /// [`Target::address`], which is compared with all others after each change.
    pub address: String,
    /// A pod that has ended keeps its IP address in the API, though a new pod may have it by now.
    pub has_ended: bool,
}

/// The keys of a job that decide what becomes of a discovered target.
pub(super) struct TargetSettings {
    pub job: String,
    pub scheme: Scheme,
    pub metrics_path: String,
    pub params: BTreeMap<String, Vec<String>>,
    pub relabel_configs: Vec<Relabel>,
    pub shared_labels: SharedLabels,
}

/// What relabelling starts from.
pub(super) struct Prepared<'a> {
    pub labels: Labels<'a>,
    /// An address that was given as a URL. Its user and query stay out of the labels.
    given_url: Option<Url>,
    has_own_job: bool,
}

impl TargetSettings {
    /// Adds the job's defaults to the discovered labels.
    pub fn prepare<'a>(&'a self, mut labels: Labels<'a>) -> Result<Prepared<'a>, String> {
        let has_own_job = !labels.get("job").is_empty();
        let defaults =
            [("job", &*self.job), (SCHEME, self.scheme.as_str()), (METRICS_PATH, &*self.metrics_path)];
        for (name, value) in defaults {
            if labels.get(name).is_empty() {
                labels.set(name, value);
            }
        }
        for (name, values) in &self.params {
            let name = format!("{PARAM_PREFIX}{name}");
            if let Some(first) = values.first()
                && labels.get(&name).is_empty()
            {
                labels.set(name, first.as_str());
            }
        }
        let is_url = labels.get(ADDRESS).contains(['/', '@', '?', '#']);
        let given_url = is_url.then(|| url_of(&labels)).transpose()?;
        if let Some(url) = &given_url {
            labels.set(ADDRESS, HostPort::of(url).to_string());
            labels.set(SCHEME, url.scheme().to_owned());
            labels.set(METRICS_PATH, url.path().to_owned());
        }
        Ok(Prepared { labels, given_url, has_own_job })
    }

    pub fn relabel(&self, discovered: &DiscoveredTarget) -> Outcome {
        let outcome = self.prepare(discovered.labels()).and_then(|mut prepared| {
            let phase = prepared.labels.get("__meta_kubernetes_pod_phase");
            let has_ended = matches!(phase, "Succeeded" | "Failed");
            if let Some(step) = Relabel::apply_until_dropped(&self.relabel_configs, &mut prepared.labels) {
                return Ok(Outcome::Dropped(step));
            }
            let target = Arc::new(self.target(prepared)?);
            Ok(Outcome::Kept(Candidate { address: target.address(), target, has_ended }))
        });
        outcome.unwrap_or_else(Outcome::Unusable)
    }

    /// A target that a request named and `allow` admits. It is not relabelled.
    pub fn unlisted(&self, host: &HostPort) -> Option<Target> {
        let prepared = self.prepare(Labels::from_iter([(ADDRESS, host.to_string())])).ok()?;
        let target = self.target(prepared).ok()?;
        Some(Target { labels: Labels::default(), shared_labels: BTreeSet::new(), guarded: true, ..target })
    }

    fn target(&self, Prepared { labels, given_url, has_own_job }: Prepared<'_>) -> Result<Target, String> {
        let mut url = url_of(&labels)?;
        if let Some(given) = given_url {
            // These fail only for a URL with no host.
            let _ = url.set_username(given.username());
            let _ = url.set_password(given.password());
            if url.query().is_none() {
                url.set_query(given.query());
            }
        }
        for (name, values) in self.params_of(&labels) {
            for value in values {
                url.query_pairs_mut().append_pair(name, value);
            }
        }

        let job = labels.get("job");
        let sets_job = || self.relabel_configs.iter().any(|step| step.target() == Some("job"));
        let serves_job = has_own_job || job != self.job || sets_job();
        let mut kept = Labels::default();
        for (name, value) in labels.iter() {
            if !name.starts_with("__") && name != "instance" && (name != "job" || serves_job) {
                kept.set(label_name(name)?, value.to_owned());
            }
        }
        let instance = instance_of(&labels, &url);
        let shared_labels = self.shared_labels.among(&kept);
        Ok(Target { url, instance, labels: kept, shared_labels, job: job.to_owned(), guarded: false })
    }

    /// As in Prometheus, a `__param_NAME` label replaces the first value of that parameter.
    fn params_of<'a>(&'a self, labels: &'a Labels<'_>) -> BTreeMap<&'a str, Vec<&'a str>> {
        let mut params = BTreeMap::<&str, Vec<&str>>::new();
        for (name, values) in &self.params {
            params.insert(name, values.iter().map(String::as_str).collect());
        }
        for (name, value) in labels.iter() {
            if let Some(name) = name.strip_prefix(PARAM_PREFIX) {
                let values = params.entry(name).or_default();
                match values.first_mut() {
                    Some(first) => *first = value,
                    None => values.push(value),
                }
            }
        }
        params
    }
}

fn url_of(labels: &Labels<'_>) -> Result<Url, String> {
    let address = match labels.get(ADDRESS) {
        "" => return Err(format!("cannot use a target with no {ADDRESS}")),
        // That is how a container with no port is discovered.
        bare if bare.parse::<Ipv6Addr>().is_ok() => Address::unchecked(&format!("[{bare}]")),
        address => Address::unchecked(address),
    };
    let url = address.url(labels.get(SCHEME), labels.get(METRICS_PATH));
    url.map_err(|cause| format!("cannot use {address}: {cause}"))
}

/// `host:port`, except that a pod with no port is named by its bare address, as Prometheus 3 names it.
fn instance_of(labels: &Labels<'_>, url: &Url) -> String {
    match (labels.get("instance"), labels.get(ADDRESS)) {
        ("", address) if address == labels.get("__meta_kubernetes_pod_ip") => address.to_owned(),
        ("", _) => HostPort::of(url).to_string(),
        (instance, _) => instance.to_owned(),
    }
}

/// Spells a label as the output will: with underscores for what Prometheus 2 would refuse.
fn label_name(name: &str) -> Result<String, String> {
    if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(format!("cannot use a target with the label {name:?}: it is not a label name"));
    }
    Ok(legacy_name(name, false).into_owned())
}
