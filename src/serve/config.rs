//! The config file, and everything that it names, read and checked as a whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use super::settings::{LogFormat, SettingsLayer};
use super::web::{Web, WebConfig};
use crate::config::yaml::{At, Document};
use crate::config::{Error, Files, Size, or_default};
use crate::replica::{ReplicasConfig, ReplicasSpec};
use crate::rules::MAX_FILE_BYTES;
use crate::scrape::{JobConfig, JobSpec, advice_on_key};
use crate::text::{self, printable};

/// The config file of `promprune serve`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The address to listen on. The default is 127.0.0.1:9779.
    pub listen: Option<String>,
    /// error, warn, info (the default), debug or trace.
    pub log_level: Option<String>,
    pub log_format: Option<LogFormat>,
    /// The most memory that the process may use. The default is the container's limit, or else the machine's memory.
    #[schemars(with = "Option<Size>")]
    pub memory_limit: Option<ByteSize>,
    /// The directory for what must outlive the process. With none, nothing is stored.
    pub state_dir: Option<PathBuf>,
    pub replicas: Option<ReplicasConfig>,
    /// TLS, passwords and limits for the listener.
    #[serde(default, deserialize_with = "or_default")]
    pub web: WebConfig,
    pub jobs: Vec<At<JobConfig>>,
}

impl Config {
    /// Reads a config's text. `label` names it in errors, which quote no value.
    pub fn parse(label: &str, yaml: &str) -> Result<Config, Error> {
        let config: Option<Config> =
            Document::with_secrets(label, yaml).with_key_advice(advice_on_key).parse()?;
        config.ok_or_else(|| Error::new(format!("{label} is empty: it needs a list of jobs")))
    }

    /// A config of one job, and defaults for all else.
    pub fn of_job(job: JobConfig) -> Config {
        Config { jobs: vec![At { value: job, position: Default::default() }], ..Config::default() }
    }
}

/// Where a server's config comes from. Rule files are reloaded in either case.
#[derive(Clone, Debug)]
pub enum Origin {
    File(PathBuf),
    /// Paths in `config` are relative to `base`.
    Given {
        config: Box<Config>,
        base: PathBuf,
    },
}

/// A valid config with its rules and certificates.
pub struct Setup {
    pub jobs: Vec<Arc<JobSpec>>,
    /// What the file says about the process. It counts only at the start.
    pub settings: SettingsLayer,
    /// It too counts only at the start.
    pub(super) replicas: Option<ReplicasSpec>,
    pub(super) web: Arc<Web>,
    /// Every file that was read.
    pub(super) files: Vec<PathBuf>,
}

impl Setup {
    /// Contacts nothing, so it also serves to check a config.
    pub fn load(origin: &Origin) -> anyhow::Result<Setup> {
        let path = match origin {
            Origin::Given { config, base } => return Setup::new(config, None, Files::new(base)),
            Origin::File(path) => path,
        };
        let label = printable(&path.to_string_lossy()).into_owned();
        let yaml =
            text::read_at_most(path, MAX_FILE_BYTES).with_context(|| format!("cannot read {label}"))?;
        let mut files = Files::new(path.parent().unwrap_or(Path::new(""))).with_config_name(&label);
        files.watch(path.clone());
        Setup::new(&Config::parse(&label, &yaml)?, Some(&label), files)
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

    fn new(config: &Config, label: Option<&str>, mut files: Files) -> anyhow::Result<Setup> {
        let in_file = label.map(|label| format!("{label}: ")).unwrap_or_default();
        ensure!(!config.jobs.is_empty(), "{in_file}jobs is empty: give at least one");
        let mut jobs: Vec<Arc<JobSpec>> = Vec::new();
        for job in &config.jobs {
            let line = label.map(|label| format!("{label}:{}: ", job.position.line)).unwrap_or_default();
            let place = format!("{line}job {}", printable(&job.name));
            ensure!(jobs.iter().all(|other| other.name != job.name), "{place}: an earlier job has this name");
            jobs.push(Arc::new(JobSpec::new(job, &mut files).context(place)?));
        }
        let web = Arc::new(Web::new(&config.web, &mut files).with_context(|| format!("{in_file}web"))?);
        let settings = SettingsLayer {
            listen: config.listen.clone(),
            log_level: config.log_level.clone(),
            log_format: config.log_format,
            memory_limit: config.memory_limit.map(|size| size.0.to_string()),
            state_dir: config.state_dir.as_ref().map(|path| files.base().join(path)),
        };
        settings.check().map_err(|error| anyhow::anyhow!("{in_file}{error}"))?;
        let replicas = config.replicas.as_ref().map(|replicas| ReplicasSpec::new(replicas, files.base()));
        let replicas = replicas.transpose().with_context(|| format!("{in_file}replicas"))?;
        Ok(Setup { jobs, settings, replicas, web, files: files.paths().to_vec() })
    }
}
