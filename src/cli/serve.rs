//! `promprune serve`: the exporter, from flags or from a config file.

use std::backtrace::Backtrace;
use std::ffi::OsStr;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;

use clap::ArgGroup;
use clap::builder::TypedValueParser;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Period;
use crate::config::address::Address;
use crate::history::{BucketUrl, HistoryConfig};
use crate::query::StoreConfig;
use crate::rules::Budget;
use crate::scrape::{Allowed, JobConfig};
use crate::serve::{Config, LogFormat, Origin, ParsedConfig, Server, Settings, SettingsLayer};

/// Run the exporter: scrape the targets, apply the rules, and serve the result to Prometheus
#[derive(clap::Args)]
#[command(group(ArgGroup::new("what").args(["config", "target", "allow"]).required(true).multiple(true)))]
pub struct Args {
    /// The config file, in place of the flags for one job
    #[arg(long, value_name = "FILE", conflicts_with_all = ["target", "job", "rules", "budget", "allow", "timeout", "interval", "history", "object_store", "prometheus"])]
    config: Option<PathBuf>,
    /// What to scrape: a URL, or HOST:PORT. Several are merged
    #[arg(long, value_name = "URL", num_args = 1.., value_parser = Unquoted(Address::from_str))]
    target: Vec<Address>,
    /// The job's name, which rules can read as the label job. It is served at /metrics/NAME [default: default, and no label]
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Built-in packs or rule files, which act as one in this order. With none, every series passes
    #[arg(long, short, value_name = "PACK|FILE", num_args = 1..)]
    rules: Vec<String>,
    /// The most series to serve, such as 50k. What does not fit is folded into __other__
    #[arg(long, value_name = "SERIES")]
    budget: Option<Budget>,
    /// Host patterns or CIDRs that ?target= and proxy requests may name
    #[arg(long, value_name = "PATTERN", num_args = 1..)]
    allow: Vec<Allowed>,
    /// How long a fetch may take [default: 30s]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Period>,
    /// Scrape in the background at this interval, for targets slower than any scrape time-out
    #[arg(long, value_name = "DURATION")]
    interval: Option<Period>,
    /// Record every scraped series under --state-dir, and keep it for this long, such as 6h
    #[arg(long, value_name = "DURATION")]
    history: Option<Period>,
    /// Keep the history in this S3 bucket. The server and the keys come from the AWS_* variables
    #[arg(long, value_name = "s3://BUCKET/PREFIX", requires = "history", value_parser = Unquoted(BucketUrl::from_str))]
    object_store: Option<BucketUrl>,
    /// The store that scrapes promprune, such as Prometheus or VictoriaMetrics. The query API forwards to it
    #[arg(long, value_name = "URL", value_parser = Unquoted(Address::from_str))]
    prometheus: Option<Address>,
    /// The address to listen on [env: PROMPRUNE_LISTEN] [default: 127.0.0.1:9779]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// The most memory to use, such as 512MiB [env: PROMPRUNE_MEMORY_LIMIT] [default: the container's limit, or else the machine's memory]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<String>,
    /// The directory for what must outlive the process [env: PROMPRUNE_STATE_DIR] [default: store nothing]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// How much to log [env: PROMPRUNE_LOG_LEVEL] [default: info]
    #[arg(long, value_name = "LEVEL", value_parser = ["error", "warn", "info", "debug", "trace"])]
    log_level: Option<String>,
    /// The form of the log [env: PROMPRUNE_LOG_FORMAT] [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

/// Parses a URL without clap's habit of quoting a bad value, which may hold a password.
#[derive(Clone)]
struct Unquoted<T>(fn(&str) -> Result<T, String>);

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Unquoted<T> {
    type Value = T;

    fn parse_ref(
        &self,
        _: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<T, clap::Error> {
        let flag = flag.and_then(clap::Arg::get_long).unwrap_or_default();
        let refuse =
            |cause| clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("--{flag}: {cause}\n"));
        self.0(&value.to_string_lossy()).map_err(refuse)
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let job = JobConfig {
        unnamed: args.job.is_none(),
        name: args.job.unwrap_or_else(|| "default".to_owned()),
        targets: args.target,
        rules: args.rules,
        budget: args.budget,
        allow: args.allow,
        timeout: args.timeout,
        interval: args.interval,
        history: args.history.map(|kept| HistoryConfig {
            retention: Some(kept),
            object_store: args.object_store,
            ..HistoryConfig::default()
        }),
        ..JobConfig::default()
    };
    let config = Config { prometheus: args.prometheus.map(StoreConfig::of_url), ..Config::of_job(job) };
    let by_flags = || Origin::Given { config: Box::new(config), base: PathBuf::new() };
    let origin = args.config.map_or_else(by_flags, Origin::File);
    let config = ParsedConfig::read(origin)?;
    let flags = SettingsLayer {
        listen: args.listen,
        log_level: args.log_level,
        log_format: args.log_format,
        memory_limit: args.memory_limit,
        state_dir: args.state_dir,
    };
    let settings = Settings::layer(&config.settings, &flags)?;
    start_logging(&settings);
    Server::run(config, &settings)?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn start_logging(settings: &Settings) {
    // The libraries' own lines would repeat our faults at every scrape, and can quote a URL's secrets.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), settings.log_level);
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let lines = lines.with_target(settings.log_level > Level::DEBUG);
    let lines = match settings.log_format {
        LogFormat::Text => lines.with_ansi(colour).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(ours).init();
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string);
        let cause = panic.payload_as_str().map(crate::text::printable);
        tracing::error!(place, cause = cause.as_deref(), backtrace = %Backtrace::capture(), "a thread panicked");
    }));
}
