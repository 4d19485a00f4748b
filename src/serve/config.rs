//! The config file, as it is written.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use super::settings::{LogFormat, SettingsLayer};
use super::web::WebConfig;
use crate::config::yaml::{At, Document};
use crate::config::{Error, Size, or_default};
use crate::memory::{self, MemoryLimit, Reservation};
use crate::query::StoreConfig;
use crate::replica::ReplicasConfig;
use crate::rules::MAX_FILE_BYTES;
use crate::scrape::{JobConfig, advice_on_key};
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
    /// The store, for the query API. Without it, all answers come from history.
    pub prometheus: Option<StoreConfig>,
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

/// A config that has been parsed. The files that it names have not been read.
pub struct ParsedConfig {
    pub(super) origin: Origin,
    pub(super) config: Config,
    /// What errors call the file.
    pub(super) label: Option<String>,
    pub(super) base: PathBuf,
    /// About what it takes in memory.
    pub(super) bytes: usize,
    /// What the file says about the process. It counts only at the start.
    pub settings: SettingsLayer,
}

impl ParsedConfig {
    pub fn read(origin: Origin) -> anyhow::Result<ParsedConfig> {
        // `memory_limit` may be in the file, so only the container's limit is known yet.
        ParsedConfig::read_within(origin, &memory::available().map(MemoryLimit::new).unwrap_or_default())
    }

    /// Refuses a file that is too large to parse in the memory that is free.
    pub(super) fn read_within(origin: Origin, memory: &MemoryLimit) -> anyhow::Result<ParsedConfig> {
        const BYTES_PER_CHARACTER: usize = 24;
        let mut bytes = 0;
        let (config, label, base) = match &origin {
            Origin::Given { config, base } => ((**config).clone(), None, base.clone()),
            Origin::File(path) => {
                let label = printable(&path.to_string_lossy()).into_owned();
                let yaml = text::read_at_most(path, MAX_FILE_BYTES)
                    .with_context(|| format!("cannot read {label}"))?;
                let lines = yaml.lines().map(str::trim).filter(|line| !line.starts_with('#'));
                bytes = lines.map(str::len).sum::<usize>() * BYTES_PER_CHARACTER;
                let mut parsing = Reservation::new(memory);
                parsing.grow(bytes).map_err(|no_room| anyhow!("{label} {no_room}"))?;
                let base = path.parent().unwrap_or(Path::new("")).to_owned();
                (Config::parse(&label, &yaml)?, Some(label), base)
            }
        };
        let settings = SettingsLayer {
            listen: config.listen.clone(),
            log_level: config.log_level.clone(),
            log_format: config.log_format,
            memory_limit: config.memory_limit.map(|size| size.0.to_string()),
            state_dir: config.state_dir.as_ref().map(|path| base.join(path)),
        };
        let parsed = ParsedConfig { origin, config, label, base, bytes, settings };
        parsed.settings.check().map_err(|error| anyhow!("{}{error}", parsed.in_file()))?;
        Ok(parsed)
    }

    /// The start of an error that has no line.
    pub(super) fn in_file(&self) -> String {
        self.label.as_ref().map(|label| format!("{label}: ")).unwrap_or_default()
    }
}
