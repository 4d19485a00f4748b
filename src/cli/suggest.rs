//! `promprune suggest`: a rule file from a scrape and the queries that read it.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use super::{input, output};
use crate::author::queries::{self, Report};
use crate::author::suggest::suggest;

/// Write the rules that serve a set of dashboards and alerts with the fewest series
#[derive(clap::Args)]
pub struct Args {
    /// A scrape: a file (plain or .gz), a URL, or - for standard input
    #[arg(default_value = "-")]
    source: String,

    /// Grafana dashboards, Prometheus rule files, PrometheusRule manifests, or folders of them
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    queries: Vec<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let queries = queries::load(&args.queries)?;
    let sample = input::open(&args.source)?.sample()?;
    let suggestion = suggest(&sample, &queries)?;
    output::stdout().write_all(suggestion.yaml.as_bytes())?;
    output::say(format!("{} series become {}", suggestion.series_before, suggestion.series_after));
    if suggestion.unverified.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    output::say("\nThese queries could not be verified against the suggested rules:\n");
    Report { queries: suggestion.unverified, with_sample: true }.write_table(&mut output::stderr())?;
    Ok(ExitCode::FAILURE)
}
