//! The discovery keys of a job, checked and compiled. It is immutable: a reload makes a new one.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::config::{DnsSd, FileSd, HttpSd, KubernetesSd, StaticConfig};
use super::dns::DnsProvider;
use super::file::FileProvider;
use super::http::HttpProvider;
use super::kubernetes::KubernetesProvider;
use super::list::with_labels;
use super::provider::Provider;
use super::shared_labels::{DifferingLabels, SharedLabels};
use super::target::{Outcome, Target, TargetSettings};
use super::target_set::{self, Entry};
use crate::config::Files;
use crate::config::address::{Address, HostPort, Scheme};
use crate::exposition::legacy_name;
use crate::rules::RelabelConfigs;

/// The keys of a job that discovery reads.
pub struct Config<'a> {
    pub job: &'a str,
    pub targets: &'a [Address],
    pub static_configs: &'a [StaticConfig],
    pub dns_sd_configs: &'a [DnsSd],
    pub file_sd_configs: &'a [FileSd],
    pub http_sd_configs: &'a [HttpSd],
    pub kubernetes_sd_configs: &'a [KubernetesSd],
    pub relabel_configs: &'a RelabelConfigs,
    pub shared_labels: Option<&'a [String]>,
    pub params: &'a BTreeMap<String, Vec<String>>,
    pub scheme: Scheme,
    pub metrics_path: &'a str,
    pub max_targets: usize,
}

pub struct Spec {
    pub(super) settings: TargetSettings,
    /// From `targets` and `static_configs`.
    pub(super) listed: Vec<Entry>,
    /// By a name that is unique in the job.
    pub(super) providers: BTreeMap<String, Arc<Provider>>,
    pub max_targets: usize,
    /// Series get their target's `instance`: the job may have several targets, relabels them, or has a store.
    pub adds_instance: bool,
}

impl Spec {
    /// Contacts nothing.
    pub fn new(config: Config<'_>, files: &mut Files) -> anyhow::Result<Spec> {
        let relabel_configs =
            config.relabel_configs.compile(files.config_name()).context("relabel_configs")?;
        let settings = TargetSettings {
            job: config.job.to_owned(),
            scheme: config.scheme,
            metrics_path: config.metrics_path.to_owned(),
            params: config.params.clone(),
            shared_labels: match config.shared_labels {
                Some(listed) => listed_as_shared(listed)?,
                None => SharedLabels::infer(&relabel_configs),
            },
            relabel_configs,
        };
        let listed = listed(&config, &settings)?;
        let count = target_set::choose(&Vec::from_iter(&listed)).len();
        ensure!(count <= config.max_targets, too_many_targets(count, config.max_targets));
        let providers = by_name(providers(&config, files)?);
        let adds_instance = count > 1 || !providers.is_empty() || !settings.relabel_configs.is_empty();
        Ok(Spec { settings, listed, providers, max_targets: config.max_targets, adds_instance })
    }

    /// False for a job that has only `allow`.
    pub fn has_targets(&self) -> bool {
        !self.providers.is_empty() || !self.listed.is_empty()
    }

    pub fn shared_labels(&self) -> &SharedLabels {
        &self.settings.shared_labels
    }

    /// All of the job's targets, if the config lists them and none is discovered.
    pub fn fixed_targets(&self) -> Option<Vec<Arc<Target>>> {
        if !self.providers.is_empty() || self.listed.is_empty() {
            return None;
        }
        let chosen = target_set::choose(&Vec::from_iter(&self.listed));
        let mut targets: Vec<_> = chosen.into_iter().map(|(_, target)| target).collect();
        let mut differing = DifferingLabels::default();
        differing.compare(self.shared_labels(), &targets);
        targets.iter_mut().for_each(|target| differing.unshare(target));
        Some(targets)
    }

    /// The target for a host that only `allow` admits, with the job's scheme, path and `params`.
    pub fn unlisted_target(&self, host: &HostPort) -> Option<Target> {
        self.settings.unlisted(host)
    }
}

pub fn too_many_targets(count: usize, limit: usize) -> String {
    format!("{count} targets are more than the limit of {limit} (limits.targets)")
}

fn listed_as_shared(labels: &[String]) -> anyhow::Result<SharedLabels> {
    for label in labels {
        ensure!(
            label != "instance",
            "shared_labels: instance tells the targets apart, so it cannot be shared"
        );
        let is_a_name = !label.is_empty() && !label.starts_with("__") && legacy_name(label, false) == *label;
        ensure!(is_a_name, "shared_labels: {label:?} is not the name of a label that a target can have");
    }
    Ok(SharedLabels::Listed(labels.iter().cloned().collect()))
}

fn listed(config: &Config<'_>, settings: &TargetSettings) -> anyhow::Result<Vec<Entry>> {
    let no_labels = BTreeMap::new();
    let mut targets = with_labels(config.targets.iter().map(Address::expose), &no_labels);
    for group in config.static_configs {
        let addresses = group.targets.iter().flatten().map(Address::expose);
        targets.extend(with_labels(addresses, group.labels.as_ref().unwrap_or(&no_labels)));
    }
    let entry = |target| match Entry::new(target, settings) {
        Entry { outcome: Outcome::Unusable(reason), .. } => bail!(reason),
        entry => Ok(entry),
    };
    targets.into_iter().map(entry).collect()
}

fn providers(config: &Config<'_>, files: &mut Files) -> anyhow::Result<Vec<Provider>> {
    let mut all = Vec::new();
    for dns in config.dns_sd_configs {
        all.extend(DnsProvider::all(dns).context("dns_sd_configs")?.into_iter().map(Provider::Dns));
    }
    for file in config.file_sd_configs {
        let providers = FileProvider::all(file, files.base()).context("file_sd_configs")?;
        all.extend(providers.into_iter().map(Provider::File));
    }
    for http in config.http_sd_configs {
        all.push(Provider::Http(Box::new(HttpProvider::new(http, files).context("http_sd_configs")?)));
    }
    for kubernetes in config.kubernetes_sd_configs {
        let providers = KubernetesProvider::all(kubernetes, files.base()).context("kubernetes_sd_configs")?;
        all.extend(providers.into_iter().map(Provider::Kubernetes));
    }
    Ok(all)
}

fn by_name(providers: Vec<Provider>) -> BTreeMap<String, Arc<Provider>> {
    let mut named = BTreeMap::new();
    for (index, provider) in providers.into_iter().enumerate() {
        let mut name = provider.name();
        // Two may differ only in what a name does not show, such as a query or a selector.
        if named.contains_key(&name) {
            name += &format!(" #{index}");
        }
        named.insert(name, Arc::new(provider));
    }
    named
}
