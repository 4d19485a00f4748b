//! The settings of the process, in layers: defaults, the config file, `PROMPRUNE_*`, flags.

use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::Level;

/// The only variables that are read. For a Service named promprune, Kubernetes injects others with the
/// same prefix, such as `PROMPRUNE_PORT=tcp://…`.
const VARIABLES: [&str; 5] = [
    "PROMPRUNE_LISTEN",
    "PROMPRUNE_LOG_LEVEL",
    "PROMPRUNE_LOG_FORMAT",
    "PROMPRUNE_MEMORY_LIMIT",
    "PROMPRUNE_STATE_DIR",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

/// What one source says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SettingsLayer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listen: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_level: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_format: Option<LogFormat>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_dir: Option<PathBuf>,
}

impl SettingsLayer {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        self.listen.as_deref().map(listen_address).transpose()?;
        self.log_level.as_deref().map(log_level).transpose()?;
        self.memory_limit.as_deref().map(memory_limit).transpose()?;
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Settings {
    pub listen: String,
    pub log_level: Level,
    pub log_format: LogFormat,
    /// In bytes. With none, the limit is what the container or the machine has.
    pub memory_limit: Option<usize>,
    pub state_dir: Option<PathBuf>,
}

impl Settings {
    pub fn layer(file: &SettingsLayer, flags: &SettingsLayer) -> anyhow::Result<Settings> {
        let set = VARIABLES.iter().filter_map(|&name| Some((name.to_owned(), std::env::var(name).ok()?)));
        let environment = ::config::Environment::with_prefix("PROMPRUNE").ignore_empty(true);
        let layers = ::config::Config::builder()
            .set_default("listen", "127.0.0.1:9779")?
            .set_default("log_level", "info")?
            .set_default("log_format", "text")?
            .add_source(::config::Config::try_from(file)?)
            .add_source(environment.source(Some(set.collect())))
            .add_source(::config::Config::try_from(flags)?)
            .build()?;
        Ok(Settings {
            listen: listen_address(&layers.get_string("listen")?)?,
            log_level: log_level(&layers.get_string("log_level")?)?,
            log_format: layers
                .get("log_format")
                .map_err(|_| anyhow!("the log format must be text or json"))?,
            memory_limit: layers.get_string("memory_limit").ok().as_deref().map(memory_limit).transpose()?,
            state_dir: layers.get_string("state_dir").ok().map(PathBuf::from),
        })
    }
}

fn listen_address(text: &str) -> anyhow::Result<String> {
    let (host, port) = text.trim().rsplit_once(':').unwrap_or_default();
    ensure!(
        port.parse::<u16>().is_ok() && !host.contains('/') && (!host.contains(':') || host.starts_with('[')),
        "cannot listen on {text:?}: expected HOST:PORT, such as 127.0.0.1:9779 or [::1]:9779, or :9779 for every address"
    );
    Ok(text.trim().to_owned())
}

fn memory_limit(text: &str) -> anyhow::Result<usize> {
    /// Below this, the limit is more likely a number whose unit was forgotten.
    const MIN: ByteSize = ByteSize::mib(32);
    let size: ByteSize = text
        .trim()
        .parse()
        .map_err(|_| anyhow!("memory_limit is {text:?}: expected a size such as 512MiB"))?;
    ensure!(size >= MIN, "memory_limit is {size}, and the process needs at least {MIN}");
    Ok(usize::try_from(size.0).unwrap_or(usize::MAX))
}

fn log_level(text: &str) -> anyhow::Result<Level> {
    text.trim()
        .parse()
        .map_err(|_| anyhow!("unknown log level {text:?}: use error, warn, info, debug or trace"))
}
