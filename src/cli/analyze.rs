//! `promprune analyze`: where a scrape's series come from, and what rules save.

use std::io::{BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use askama::Template;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::input::{self, Input, Source};
use super::output;
use super::subject::{JobFlags, ServingFlags, Subject};
use super::workbench::{WebFlags, rules_of_job};
use crate::author::analyze::{Analysis, HtmlPage, Paging, Report, SampledJob, Storage, fold_rules};
use crate::author::queries::Targets;
use crate::model::parse_duration;
use crate::rules::Budget;

/// Show where the series of a scrape come from, and what rules save
#[derive(clap::Args)]
pub struct Args {
    /// A built-in pack or a rule file. Several act as one, in the order given
    #[arg(long, short, value_name = "PACK|FILE")]
    rules: Vec<String>,
    /// The most series to serve, such as 50k. What does not fit is folded into __other__
    #[arg(long, value_name = "SERIES")]
    budget: Option<Budget>,
    /// Raw scrapes, one for each target: a file (plain or gzip), a URL, HOST:PORT, or -. The default is the
    /// targets of the config's job, or else standard input
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    serving: ServingFlags,
    /// What to write to standard output [default: table, or with --budget its folds as a rule file]
    #[arg(long, value_enum, conflicts_with = "web")]
    format: Option<Format>,
    /// The rows shown of each table, or 0 for all of them. JSON always has all rows
    #[arg(long, value_name = "ROWS", default_value_t = 20)]
    limit: usize,
    /// Prometheus's scrape interval, for the estimate
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    interval: Duration,
    /// Prometheus's retention, for the estimate
    #[arg(long, value_name = "DURATION", default_value = "15d", value_parser = duration)]
    retention: Duration,
    #[command(flatten)]
    web: WebFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Html,
}

fn duration(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    ensure!(!duration.is_zero(), "it must be longer than 0");
    Ok(duration)
}

impl Args {
    fn storage(&self) -> Storage {
        Storage { interval: self.interval, retention: self.retention }
    }

    fn rows(&self) -> usize {
        if self.limit == 0 { usize::MAX } else { self.limit }
    }

    /// Where the scrapes come from, and how they are served. Several are counted as merged unless something says
    /// otherwise. The subject does not learn of that guess, so queries get the verdicts of `check`.
    fn sample(&self, subject: &mut Subject) -> Result<(Vec<Source>, SampledJob)> {
        let sources = input::sources(&self.sources, subject)?;
        self.serving.apply(self.web.history, &mut subject.job)?;
        let merges_targets =
            subject.job.targets.map_or(sources.len() > 1, |targets| targets == Targets::Merged);
        let job = SampledJob {
            now: crate::engine::Time::now(),
            targets: sources
                .iter()
                .enumerate()
                .map(|(number, source)| source.target(number, subject, merges_targets))
                .collect(),
            merges_targets,
            options: subject.options(self.budget),
        };
        Ok((sources, job))
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.web.web { open_workbench(&args) } else { print(&args) }.map(|()| ExitCode::SUCCESS)
}

fn print(args: &Args) -> Result<()> {
    let mut subject = args.job.subject(&args.rules)?;
    let (sources, job) = args.sample(&mut subject)?;
    let plan = (!args.rules.is_empty() || subject.spec.is_some() || args.budget.is_some())
        .then_some(&subject.job.plan);
    let analysis = Analysis::new(job, plan, args.storage(), |number, reader| {
        let Input { name, body, framing } = open(&sources[number])?;
        reader.read(body, framing).context(name)
    })?;
    let report = Report::new(&analysis, analysis.after.as_ref(), &Paging::first(args.rows()));
    let mut out = BufWriter::new(output::stdout());
    match args.format {
        None if args.budget.is_some() => {
            write!(output::stderr(), "{report}")?;
            let folds = analysis.after.iter().flat_map(|saving| &saving.folds);
            write!(out, "{}", fold_rules::rule_file(folds.map(|fold| &**fold)))?;
        }
        None | Some(Format::Table) => write!(out, "{report}")?,
        Some(Format::Json) => writeln!(out, "{}", serde_json::to_string_pretty(&analysis)?)?,
        Some(Format::Html) => {
            let mut page = HtmlPage::new(report, name_of(&sources), Timestamp::now());
            if let Some(plan) = plan {
                let names =
                    if args.rules.is_empty() { names_in_config(&subject) } else { args.rules.clone() };
                page = page.with_rules(&names, plan).context("cannot read the rules for the report")?;
            }
            writeln!(out, "{}", page.render()?)?;
        }
    }
    Ok(out.flush()?)
}

/// Shows progress if standard error is a terminal, until the body is dropped.
fn open(source: &Source) -> Result<Input> {
    let spinner = ProgressStyle::with_template("{spinner} {decimal_bytes} read")?;
    let progress = ProgressBar::no_length().with_style(spinner).with_finish(ProgressFinish::AndClear);
    let input = source.open_with_progress(&progress)?;
    if progress.length().is_some() {
        let bar = "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left";
        progress.set_style(ProgressStyle::with_template(bar)?);
    }
    Ok(input)
}

fn name_of(sources: &[Source]) -> String {
    match sources {
        [first, _, _, _, ..] => format!("{} and {} more", first.name, sources.len() - 1),
        few => Vec::from_iter(few.iter().map(|source| source.name.as_str())).join(", "),
    }
}

fn names_in_config(subject: &Subject) -> Vec<String> {
    let pasted = subject.job.plan.rules.first().filter(|rule| rule.name == "metric_relabel_configs");
    let listed = subject.spec.iter().flat_map(|spec| &spec.config.rules);
    pasted.map(|rule| &rule.name).into_iter().chain(listed).cloned().collect()
}

fn open_workbench(args: &Args) -> Result<()> {
    // The rules are not loaded here, since the editor is the place to fix them.
    let mut subject = args.job.subject(&[])?;
    let prepared = match &args.rules[..] {
        [] => args.web.prepare(&rules_of_job(&subject, args.job.config.as_deref())?),
        given => args.web.prepare(given),
    }?;
    let (sources, job) = args.sample(&mut subject)?;
    let hold = |source| open(source).and_then(|mut input| Ok((input.hold()?, input.framing)));
    let bodies: Vec<_> = sources.iter().map(hold).collect::<Result<_>>()?;
    let analysis = Analysis::new(job, None, args.storage(), |number, reader| {
        let (body, framing) = &bodies[number];
        reader.read(&body[..], *framing).context(sources[number].name.clone())
    })?;
    prepared.serve(name_of(&sources), bodies, analysis, subject.job, args.rows())
}
