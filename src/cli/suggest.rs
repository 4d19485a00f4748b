//! `promprune suggest`: a rule file from a sample and the queries that read it.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::bail;

use super::query_flags::QueryFlags;
use super::subject::{JobFlags, ServingFlags};
use super::{input, output};
use crate::author::queries::{Detail, Report, write_skipped};
use crate::author::suggest::suggest;
use crate::config::Period;
use crate::text::printable;

/// Write the rules that serve a set of dashboards and alerts with the fewest series
#[derive(clap::Args)]
#[command(mut_arg("queries", |queries| queries.required(true)))]
pub struct Args {
    /// Raw scrapes, one for each target: a file (plain or gzip), a URL, HOST:PORT, or -. The default is the
    /// targets of the config's job, or else standard input
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    #[command(flatten)]
    queries: QueryFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    serving: ServingFlags,
    /// Leave the panels that show single topics to history, which keeps 6h unless this says otherwise
    #[arg(long, value_name = "RETENTION", require_equals = true)]
    history: Option<Option<Period>>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let is_retention = |source: &&String| source.parse::<Period>().is_ok() && !Path::new(source).exists();
    if let Some(retention) = args.sources.iter().find(is_retention)
        && matches!(args.history, Some(None))
    {
        bail!("there is no file {0}: for a retention, write --history={0}", printable(retention));
    }
    let collection = args.queries.load()?;
    let mut subject = args.job.subject(&[])?;
    let sample = input::sample(&input::sources(&args.sources, &mut subject)?)?;
    args.serving.apply(args.history, &mut subject.job)?;
    let suggestion = suggest(&sample, &collection.queries, &subject.job, SystemTime::now())?;

    output::stdout().write_all(suggestion.yaml.as_bytes())?;
    output::say(format!("{} series become {}", suggestion.series_before, suggestion.series_after));
    suggestion.blocked.iter().for_each(output::say);
    write_skipped(&collection.without_queries, Detail::Examples, &mut output::stderr())?;
    if suggestion.unverified.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    output::say("\nThese queries could not be verified against the suggested rules:\n");
    let report = Report {
        queries: suggestion.unverified,
        with_sample: true,
        assumes_target_labels: false,
        skipped_files: Vec::new(),
    };
    report.write_text(Detail::Examples, &mut output::stderr())?;
    Ok(ExitCode::FAILURE)
}
