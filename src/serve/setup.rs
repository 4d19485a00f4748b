//! A config and everything that it names, read and checked as a whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};

use super::config::{Origin, ParsedConfig};
use super::settings::SettingsLayer;
use super::web::Web;
use crate::config::Files;
use crate::memory::{MemoryLimit, Reservation};
use crate::query::{Store, StoreConfig};
use crate::query_check;
use crate::replica::ReplicasSpec;
use crate::scrape::JobSpec;
use crate::text::printable;

/// A valid config with its rules and certificates.
pub struct Setup {
    pub jobs: Vec<Arc<JobSpec>>,
    /// What the file says about the process. It counts only at the start.
    pub(super) settings: SettingsLayer,
    /// It too counts only at the start.
    pub(super) replicas: Option<ReplicasSpec>,
    pub(super) web: Arc<Web>,
    pub(super) store: Option<Arc<Store>>,
    /// Every file that was read.
    pub(super) files: Vec<PathBuf>,
    /// About what it takes apart from its plans, which may outlive it.
    pub(super) bytes: usize,
    /// Until it serves, only for what it takes more than the setup that it replaces.
    memory: Reservation,
}

/// What a reload takes over from the setup that is serving.
#[derive(Default)]
pub(super) struct Inherited {
    pub bytes: usize,
    /// The running jobs none of whose files has changed. One whose keys are the same too is left alone.
    pub jobs: Vec<Arc<JobSpec>>,
    /// The running jobs none of whose rule files has changed.
    pub rules: Vec<Arc<JobSpec>>,
}

impl Setup {
    /// Contacts nothing, so it also serves to check a config.
    pub fn load(origin: &Origin) -> anyhow::Result<Setup> {
        Setup::new(ParsedConfig::read(origin.clone())?, Inherited::default(), &MemoryLimit::default())
    }

    pub(super) fn new(
        parsed: ParsedConfig,
        inherited: Inherited,
        memory: &MemoryLimit,
    ) -> anyhow::Result<Setup> {
        let in_file = parsed.in_file();
        let ParsedConfig { origin, mut config, label, base, bytes, settings } = parsed;
        ensure!(!config.jobs.is_empty(), "{in_file}jobs is empty: give at least one");
        let mut reservation = Reservation::new(memory);
        let mut inherited_bytes = inherited.bytes;
        let mut reserve = |bytes: usize| {
            let covered = bytes.min(inherited_bytes);
            inherited_bytes -= covered;
            reservation.grow(bytes - covered)
        };
        reserve(bytes).map_err(|no_room| anyhow!("{in_file}the config {no_room}"))?;
        let mut files = Files::new(&base);
        if let (Origin::File(path), Some(label)) = (origin, &label) {
            files = files.with_config_name(label);
            files.watch(path);
        }

        config.jobs.iter_mut().for_each(|job| job.value.has_store = config.prometheus.is_some());
        let mut jobs: Vec<Arc<JobSpec>> = Vec::new();
        let mut loaded = inherited.rules;
        for job in &config.jobs {
            let line =
                label.as_ref().map(|label| format!("{label}:{}: ", job.position.line)).unwrap_or_default();
            let place = format!("{line}job {}", printable(&job.name));
            ensure!(jobs.iter().all(|other| other.name != job.name), "{place}: an earlier job has this name");
            let running = inherited.jobs.iter().find(|running| running.name == job.name);
            let spec = match running {
                Some(running) if running.config == job.value => {
                    running.files.iter().for_each(|path| files.watch(path.clone()));
                    running.clone()
                }
                _ => Arc::new(with_record_of_rules(
                    JobSpec::new(job, &mut files, &loaded, memory).context(place.clone())?,
                )),
            };
            reserve(spec.bytes).map_err(|no_room| anyhow!("{place}: the jobs up to this one {no_room}"))?;
            loaded.push(spec.clone());
            jobs.push(spec);
        }
        let web = Arc::new(Web::new(&config.web, &mut files).with_context(|| format!("{in_file}web"))?);
        let store = config.prometheus.as_ref().map(|store| store_behind(&web, store, &mut files, memory));
        let store = store.transpose().with_context(|| format!("{in_file}prometheus"))?;
        let replicas = config.replicas.as_ref().map(|replicas| ReplicasSpec::new(replicas, files.base()));
        let replicas = replicas.transpose().with_context(|| format!("{in_file}replicas"))?;
        let mut files = files.paths().to_vec();
        files.sort();
        files.dedup();
        let bytes = bytes + jobs.iter().map(|job| job.bytes).sum::<usize>();
        Ok(Setup { jobs, settings, replicas, web, store, files, bytes, memory: reservation })
    }

    /// `next` takes over the memory too.
    pub(super) fn replace(&mut self, next: Setup) {
        *self = next;
        self.memory.resize(self.bytes);
    }

    /// `state_dir` may come from a flag or the environment, so the file alone cannot be checked for this.
    pub(super) fn check_state_dir(&self, state_dir: Option<&Path>) -> anyhow::Result<()> {
        match self.jobs.iter().find(|job| job.history.is_some() && state_dir.is_none()) {
            Some(job) => anyhow::bail!(
                "job {} has history, which needs a directory: start promprune with state_dir or --state-dir",
                job.name
            ),
            None => Ok(()),
        }
    }

    /// The rule files that have nothing but blanks and comments.
    pub(super) fn blank_rule_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.jobs.iter().flat_map(|job| &job.plan.blank_files)
    }
}

fn store_behind(
    web: &Web,
    config: &StoreConfig,
    files: &mut Files,
    memory: &MemoryLimit,
) -> anyhow::Result<Arc<Store>> {
    ensure!(
        !config.has_credentials() || web.asks_for_credentials,
        "with these credentials, whoever reaches promprune could read the store. Set web.basic_auth_users or \
         web.tls_server_config.client_ca_file, or leave the credentials to Grafana, whose Authorization is passed on"
    );
    Ok(Store::new(config, files, memory)?.into())
}

fn with_record_of_rules(mut spec: JobSpec) -> JobSpec {
    if spec.history.is_some() {
        spec.record_of_rules = query_check::Job::of_spec(&spec).to_record().into();
        spec.bytes += spec.record_of_rules.len();
    }
    spec
}
