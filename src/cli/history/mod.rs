//! `promprune history`: recorded series in a terminal, from a running exporter, its files or its bucket.

mod source;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use self::source::Source;
use super::output;
use crate::history::export::{self, Answer};
use crate::history::{Series, TimeRange, Timestamp, TypedQuery};
use crate::text::printable;

/// Show series that history has recorded, whatever the rules did with them
#[derive(clap::Args)]
pub struct Args {
    /// The exporter's URL, with USER:PASSWORD@ if it needs them, its state_dir, or its s3://BUCKET/PREFIX
    source: String,
    /// A selector, such as 'pulsar_storage_*{topic=~".*orders.*"}', or PromQL
    query: String,
    /// Rank this label's values, such as topic, by how much of the change in the query's total each explains
    #[arg(long, value_name = "LABEL")]
    by: Option<String>,
    /// The job. It can be left out if only one has history
    #[arg(long)]
    job: Option<String>,
    /// A duration before the end, or a time such as 17:18 in UTC or 2027-03-01T03:00:00Z
    #[arg(long, value_name = "TIME", default_value = "1h")]
    since: String,
    /// A time, or a duration before now
    #[arg(long, value_name = "TIME", default_value = "now")]
    until: String,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// For `--format tsdb`: the folder to which the block is added, for Prometheus's --storage.tsdb.path
    #[arg(long, value_name = "DIR", required_if_eq("format", "tsdb"))]
    out: Option<PathBuf>,
    /// For `--format openmetrics`: write it even if series end, which Prometheus then counts for five more minutes
    #[arg(long)]
    without_stale_markers: bool,
    /// The authority that signed the exporter's certificate
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A client certificate, for an exporter that asks for one
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// The key of the client certificate
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each series
    Table,
    /// Every sample, as Prometheus's query API gives a range
    Json,
    /// Every sample and stale marker, as a block on which Prometheus can start
    Tsdb,
    /// Every sample as text. It cannot say that a series ends, so it is refused if one does
    Openmetrics,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        args.out.is_none() || args.format == Format::Tsdb,
        "--out is for --format tsdb: the others are printed"
    );
    ensure!(
        !args.without_stale_markers || args.format == Format::Openmetrics,
        "--without-stale-markers is for --format openmetrics"
    );
    let now = Timestamp::now();
    let range = TimeRange::parse(&args.since, &args.until, now)?;
    let asked = TypedQuery::new(&args.query, range)?;
    let is_raw = args.by.is_none() && matches!(asked, TypedQuery::Selector(_));
    ensure!(
        is_raw || matches!(args.format, Format::Table | Format::Json),
        "PromQL and --by take --format table or json: the others are for the series as they were scraped"
    );
    let mut source = Source::open(&args)?;
    let warn = |warnings: &[String]| {
        warnings.iter().for_each(|warning| output::say(format!("warning: {}", printable(warning))))
    };
    let mut out = BufWriter::new(output::stdout());
    let all = match asked {
        TypedQuery::Selector(query) if is_raw => {
            let mut warnings = Vec::new();
            let all = source.select(&query, &mut warnings);
            warn(&warnings);
            all?
        }
        _ => {
            let evaluated = source.evaluate(&args.query, args.by.as_deref(), range)?;
            warn(&evaluated.warnings);
            match evaluated.answer {
                Answer::Graph(all) => all.into_iter().map(Series::from).collect(),
                Answer::Ranking(ranking) => {
                    match args.format {
                        Format::Json => writeln!(out, "{}", serde_json::to_string(&ranking)?)?,
                        _ => export::write_ranking(&mut out, &ranking)?,
                    }
                    out.flush()?;
                    return Ok(ExitCode::SUCCESS);
                }
            }
        }
    };
    if all.is_empty() {
        output::say(format!(
            "No series matches from {} to {} in what was recorded and could be read. History has the series as they \
             were scraped, before any rule: so no global_* totals, and each partition under its own name. Try \
             '{{topic=~\".*NAME.*\"}}'.",
            range.start, range.end
        ));
    }
    match args.format {
        Format::Table => export::write_table(&mut out, &all)?,
        Format::Json => export::write_json(&mut out, &all)?,
        Format::Openmetrics => {
            check_for_stale_markers(&all, args.without_stale_markers)?;
            export::write_openmetrics(&mut out, &all)?;
        }
        Format::Tsdb => {
            let directory = args.out.context("--format tsdb needs --out")?;
            let block = export::write_tsdb_block(&directory, &all, range.end.min(now), now)?;
            writeln!(out, "Wrote {} series to {}", all.len(), block.display())?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Without its marker a series lasts five more minutes, so a partition that has moved counts on two brokers.
fn check_for_stale_markers(all: &[Series], may_lack_them: bool) -> Result<()> {
    let Some((series, time)) = export::first_stale_marker(all) else { return Ok(()) };
    ensure!(
        may_lack_them,
        "{series} ends at {time}, which OpenMetrics cannot say, so Prometheus would count it for five more minutes. \
         Run this command with `--format tsdb --out data` in place of `--format openmetrics`. That writes the folder \
         which promtool would, with the ends. To get the values alone, add --without-stale-markers"
    );
    if let Some(lookback) = export::lookback_in_place_of_markers(all) {
        output::say(format!(
            "warning: some series end early. Start Prometheus with --query.lookback-delta={}ms, or it counts \
             them for five more minutes",
            lookback.as_millis()
        ));
    }
    Ok(())
}
