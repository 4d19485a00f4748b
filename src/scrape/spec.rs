//! A job's config, checked and compiled. It is immutable: a reload makes a new one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};

use super::allow::AllowList;
use super::config::{JobConfig, LimitsConfig, OnInvalidLine, Timestamps};
use crate::config::address::{HostPort, Scheme};
use crate::config::credentials::Credentials;
use crate::config::http::{HttpSettings, Proxy};
use crate::config::{Files, positive, tls};
use crate::discovery;
use crate::engine::{Limits, Options, SharedRouter};
use crate::history::{BucketSettings, HistorySettings};
use crate::memory::MemoryLimit;
use crate::rules::{self, Budget, Plan};

pub struct JobSpec {
    pub name: String,
    /// As it was written, and the files that it named. A reload leaves the job alone while both are the same.
    pub config: JobConfig,
    pub files: Vec<PathBuf>,
    pub plan: Arc<Plan>,
    /// About what the job takes apart from its plan, its scrape loop and its targets.
    pub bytes: usize,
    pub options: Options,
    pub discovery: Arc<discovery::Spec>,
    pub history: Option<HistorySettings>,
    pub bucket: Option<BucketSettings>,
    /// What history keeps of the rules. It is empty without history, and until the exporter has set it.
    pub record_of_rules: Arc<str>,
    pub(super) allow: AllowList,
    pub(super) http: HttpSettings,
    pub(super) timeout: Duration,
    pub(super) reuse_for: Duration,
    pub(super) interval: Option<Duration>,
    pub(super) forget_after: Option<Duration>,
}

impl JobSpec {
    /// Checks a job and reads its rules and certificates. Contacts nothing.
    ///
    /// If one of the `loaded` jobs names the same rules, it shares that job's plan, and does not read them again.
    pub fn new(
        config: &JobConfig,
        files: &mut Files,
        loaded: &[Arc<JobSpec>],
        memory: &MemoryLimit,
    ) -> anyhow::Result<JobSpec> {
        let files_of_others = files.paths().len();
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
        ensure!(
            config.name.chars().all(plain) && !config.name.chars().all(|c| c == '.'),
            "the name becomes part of a URL: use letters, digits, '_', '-' and '.'"
        );
        let discovery = Arc::new(discovery_spec(config, files)?);
        ensure!(
            discovery.has_targets() || !config.allow.is_empty(),
            "there is nothing to scrape: give targets, a *_sd_configs list or allow"
        );

        let interval = positive("interval", config.interval)?;
        ensure!(
            interval.is_none() || config.reuse_for.0.is_zero(),
            "reuse_for has no effect with interval: remove one of them"
        );
        let (plan, router) = match loaded.iter().find(|other| other.has_the_rules_of(config)) {
            Some(other) => (other.plan.clone(), other.options.router.clone()),
            None => {
                let relabelling = &config.metric_relabel_configs;
                let plan = rules::load_for_job(
                    relabelling,
                    files.config_name(),
                    &config.rules,
                    files.base(),
                    memory,
                )?;
                (Arc::new(plan), SharedRouter::default())
            }
        };
        let http = http_settings(config, files)?;
        let bytes = job_bytes(config, &plan, &files.paths()[files_of_others..]);
        plan.files.iter().for_each(|path| files.watch(path.clone()));
        Ok(JobSpec {
            name: config.name.clone(),
            config: config.clone(),
            plan,
            options: Options {
                limits: limits(&config.limits)?,
                budget: config.budget,
                fail_on_invalid_line: config.on_invalid_line == OnInvalidLine::Fail,
                keep_timestamps: config.timestamps == Timestamps::Keep,
                copy_raw: config.history.is_some(),
                router,
                ..Options::default()
            },
            discovery,
            history: config.history.as_ref().map(HistorySettings::new).transpose()?,
            bucket: config
                .history
                .as_ref()
                .map_or(Ok(None), |history| BucketSettings::new(history, &config.name))?,
            record_of_rules: Arc::default(),
            allow: AllowList::new(&config.allow),
            http,
            timeout: positive("timeout", config.timeout)?.or(interval).unwrap_or(Duration::from_secs(30)),
            reuse_for: config.reuse_for.0,
            interval,
            forget_after: positive("forget_after", config.forget_after)?,
            files: files.paths()[files_of_others..].to_vec(),
            bytes,
        })
    }

    fn has_the_rules_of(&self, config: &JobConfig) -> bool {
        self.config.rules == config.rules
            && self.config.metric_relabel_configs == config.metric_relabel_configs
    }

    /// Whether a text that history has kept is [`record_of_rules`](Self::record_of_rules), with any folds.
    pub fn has_the_rules_of_record(&self, record: &str) -> bool {
        self.record_of_rules.strip_prefix('{').is_some_and(|keys| record.ends_with(keys))
    }

    pub fn budget(&self) -> Option<Budget> {
        self.options.budget.or(self.plan.budget)
    }

    /// False for a job that has only `allow`.
    pub fn has_targets(&self) -> bool {
        self.discovery.has_targets()
    }

    /// Whether `allow` admits the host, or leaves that to the check made when its name is resolved.
    pub(super) fn may_allow(&self, host: &HostPort) -> bool {
        // Behind a proxy we never see the address that is dialled.
        let checked_later = host.ip().is_none() && matches!(self.http.proxy, Proxy::None);
        self.allow.names(host) || (checked_later && !self.allow.is_empty())
    }

    /// The port of a host that is named without one.
    pub fn default_port(&self) -> u16 {
        if self.config.scheme == Scheme::Https { 443 } else { 80 }
    }
}

fn job_bytes(config: &JobConfig, plan: &Plan, certificates: &[PathBuf]) -> usize {
    const JOB_BYTES: usize = 8 << 10;
    const REGEX_BYTES: usize = 8 << 10;
    /// A job has figures of its own for each rule, which the status page and our metrics write out.
    const RULE_BYTES: usize = 400;
    let certificate_bytes: u64 = certificates.iter().flat_map(std::fs::metadata).map(|file| file.len()).sum();
    JOB_BYTES
        + config.relabel_configs.regex_count() * REGEX_BYTES
        + plan.rules.len() * RULE_BYTES
        + certificate_bytes as usize
}

/// In Prometheus 0 means no limit. Here it would refuse everything, so it is an error.
fn at_least_one<N: PartialEq + Default>(key: &str, given: Option<N>, default: N) -> anyhow::Result<N> {
    ensure!(given != Some(N::default()), "limits.{key} must be above 0; leave it out for the default");
    Ok(given.unwrap_or(default))
}

fn discovery_spec(config: &JobConfig, files: &mut Files) -> anyhow::Result<discovery::Spec> {
    let keys = discovery::Config {
        job: &config.name,
        targets: &config.targets,
        static_configs: &config.static_configs,
        dns_sd_configs: &config.dns_sd_configs,
        file_sd_configs: &config.file_sd_configs,
        http_sd_configs: &config.http_sd_configs,
        kubernetes_sd_configs: &config.kubernetes_sd_configs,
        relabel_configs: &config.relabel_configs,
        shared_labels: config.shared_labels.as_deref(),
        params: &config.params,
        scheme: config.scheme,
        metrics_path: config.metrics_path.as_deref().unwrap_or("/metrics"),
        max_targets: at_least_one("targets", config.limits.targets, 10_000)?,
    };
    let mut spec = discovery::Spec::new(keys, files)?;
    spec.adds_instance |= config.has_store && spec.has_targets();
    Ok(spec)
}

fn limits(given: &LimitsConfig) -> anyhow::Result<Limits> {
    let default = Limits::default();
    let line_size = given.line_size.map(|size| usize::try_from(size.0).unwrap_or(usize::MAX));
    Ok(Limits {
        body_bytes: at_least_one("body_size", given.body_size.map(|size| size.0), default.body_bytes)?,
        line_bytes: at_least_one("line_size", line_size, default.line_bytes)?,
        labels: at_least_one("labels", given.labels, default.labels)?,
        series: at_least_one("series", given.series, default.series)?,
        names: at_least_one("metric_names", given.metric_names, default.names)?,
    })
}

fn http_settings(config: &JobConfig, files: &mut Files) -> anyhow::Result<HttpSettings> {
    Ok(HttpSettings {
        tls: tls::client_config(&config.tls_config, files).context("tls_config")?,
        credentials: Credentials::new(
            config.basic_auth.as_ref(),
            config.authorization.as_ref(),
            files.base(),
        )?,
        proxy: match (&config.proxy_url, config.proxy_from_environment) {
            (Some(_), true) => bail!("give proxy_url or proxy_from_environment, not both"),
            (Some(address), false) => Proxy::Url(address.url("http", "/").map_err(|cause| anyhow!(cause))?),
            (None, true) => Proxy::FromEnvironment,
            (None, false) => Proxy::None,
        },
    })
}
