//! `promprune check`: finds mistakes in a config or in rules, and the queries that they would break.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, ValueEnum};

use super::input::{self, Source};
use super::output;
use super::query_flags::QueryFlags;
use super::subject::{JobFlags, ServingFlags, Subject};
use crate::author::queries::{self, Baseline, Detail, Report, Sample, Targets, Verdict};
use crate::config::Period;
use crate::engine::{Counters, Engine, Options, Time};
use crate::rules::{Action, Aggregate, Budget, Rule};
use crate::text::{printable, printable_path};

/// Validate a config or rules, try them on a sample, and list the queries that they would break
#[derive(clap::Args)]
#[command(group(ArgGroup::new("what").args(["config", "rules", "budget"]).required(true).multiple(true)))]
pub struct Args {
    #[command(flatten)]
    job: JobFlags,
    /// Built-in packs or rule files, which act as one in this order
    #[arg(long, short, num_args = 1.., value_name = "PACK|FILE")]
    rules: Vec<String>,
    /// The most series to serve, such as 50k. What does not fit is folded into __other__
    #[arg(long, value_name = "SERIES")]
    budget: Option<Budget>,
    /// Raw scrapes, one for each target: a file (plain or gzip), a URL, HOST:PORT, or -. With no SOURCE, the
    /// targets of the config's job are fetched
    #[arg(long, num_args = 0.., value_name = "SOURCE")]
    sample: Option<Vec<String>>,
    #[command(flatten)]
    queries: QueryFlags,
    #[command(flatten)]
    serving: ServingFlags,
    /// The job keeps history, so panels may read it
    #[arg(long, value_name = "RETENTION", requires = "queries")]
    history: Option<Option<Period>>,
    /// How to print the verdicts
    #[arg(long, value_enum, default_value = "table", requires = "queries")]
    format: Format,
    /// List every affected query with all of its reasons, and not only a few for each cause
    #[arg(long, requires = "queries")]
    all: bool,
    /// Verdicts to list without failing on them
    #[arg(long, value_enum, value_delimiter = ',', value_name = "VERDICTS", requires = "queries")]
    allow: Vec<Allowed>,
    /// A file of known findings, which do not fail the check
    #[arg(long, value_name = "FILE", requires = "queries")]
    baseline: Option<PathBuf>,
    /// Write today's findings to this file, and accept them
    #[arg(long, value_name = "FILE", requires = "queries", conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Allowed {
    Changed,
    Undecided,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut subjects = args.job.subjects(&args.rules)?;
    let collection = args.queries.load()?;
    let has_queries = !collection.queries.is_empty();
    let sources = args.sample.as_ref().map(|given| sources(given, &mut subjects)).transpose()?;
    if has_queries || sources.is_some() {
        subjects.iter_mut().try_for_each(|subject| args.serving.apply(args.history, &mut subject.job))?;
    }

    let now = Time::now();
    let mut fine = true;
    let mut remarks = String::new();
    let mut sample = (has_queries && sources.is_some()).then(Sample::default);
    for (number, subject) in subjects.iter_mut().enumerate() {
        let count = subject.job.plan.rules.len();
        remarks += &format!("{}: valid, {count} rule{}\n", subject.title, if count == 1 { "" } else { "s" });
        for rule in subject.job.plan.rules.iter().filter(|rule| rule.has_expired(now.wall)) {
            remarks += &note(rule, "has expired");
        }
        let options = subject.options(args.budget);
        if let Some(sources) = &sources {
            let sample = if number == 0 { sample.as_mut() } else { None };
            fine &= try_sample(subject, options, sources, sample, now, &mut remarks)?;
        } else if has_queries && let Some(Budget::Series(_)) = options.budget.or(subject.job.plan.budget) {
            bail!("{} has a budget, and what that folds depends on the series: add --sample", subject.title);
        }
    }
    if !has_queries {
        write!(output::stdout(), "{remarks}")?;
        return Ok(if fine { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }

    if args.job.job.is_some() {
        for other in subjects.iter().flat_map(Subject::others) {
            remarks += &format!("note: the queries are not checked against the rules of {}\n", other.title);
        }
    }
    let jobs: Vec<_> = subjects.into_iter().map(|subject| subject.job).collect();
    let mut report = queries::check(&collection.queries, &jobs, sample.as_ref(), now.wall);
    report.skipped_files = collection.without_queries;
    args.use_baseline(&mut report, &mut remarks)?;
    fine &= report.queries.iter().filter(|query| !query.accepted).all(|query| match query.verdict {
        Verdict::Unaffected => true,
        Verdict::Changed => args.allow.contains(&Allowed::Changed),
        Verdict::Undecided => args.allow.contains(&Allowed::Undecided),
        Verdict::Broken | Verdict::Unreadable => false,
    });
    args.print(&remarks, &report)?;
    Ok(if fine { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn sources(given: &[String], subjects: &mut [Subject]) -> Result<Vec<Source>> {
    let job_count = subjects.iter().filter(|subject| subject.spec.is_some()).count();
    ensure!(
        !given.is_empty() || job_count > 0,
        "--sample needs a SOURCE, or --config to fetch a job's targets"
    );
    ensure!(!given.is_empty() || job_count == 1, "choose the job whose targets are fetched with --job NAME");
    // With several jobs, nothing tells whose credentials an address may be given.
    let mut sources = match job_count {
        1 => input::sources(given, &mut subjects[0])?,
        _ => input::sources(given, &mut JobFlags::default().subject(&[])?)?,
    };
    if subjects.len() > 1 {
        sources.iter_mut().try_for_each(Source::hold)?;
    }
    Ok(sources)
}

impl Args {
    fn use_baseline(&self, report: &mut Report, remarks: &mut String) -> Result<()> {
        let Some(path) = self.baseline.as_ref().or(self.write_baseline.as_ref()) else { return Ok(()) };
        let name = printable_path(path);
        if self.write_baseline.is_some() {
            let may_overwrite = match crate::text::read(path) {
                Ok(old) => old.trim().is_empty() || Baseline::parse(&name, &old).is_ok(),
                Err(error) if error.kind() == io::ErrorKind::NotFound => true,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => false,
                Err(error) => return Err(error).context(format!("cannot read {name}")),
            };
            ensure!(may_overwrite, "{name} is not a baseline, so it is not overwritten");
            std::fs::write(path, Baseline::text_for(report))
                .with_context(|| format!("cannot write {name}"))?;
        }
        let text = crate::text::read(path).with_context(|| format!("cannot read {name}"))?;
        let unused = Baseline::parse(&name, &text)?.accept(report);
        if unused > 0 {
            *remarks += &format!("note: {name}: entries that fit no finding any more: {unused}\n");
        }
        Ok(())
    }

    fn print(&self, remarks: &str, report: &Report) -> io::Result<()> {
        let mut out = io::BufWriter::new(output::stdout());
        match self.format {
            Format::Table => {
                writeln!(out, "{remarks}")?;
                report.write_text(if self.all { Detail::All } else { Detail::Examples }, &mut out)?;
            }
            Format::Json => {
                write!(output::stderr(), "{remarks}")?;
                report.write_json(&mut out)?;
            }
        }
        out.flush()
    }
}

/// Runs the rules on the sources, adds what it reads to `sample`, and gives the job the folds of its budget. False if
/// two rules write the same series.
fn try_sample(
    subject: &mut Subject,
    options: Options,
    sources: &[Source],
    mut sample: Option<&mut Sample>,
    now: Time,
    remarks: &mut String,
) -> Result<bool> {
    let plan = subject.job.plan.clone();
    let options = Options { counters: Counters::PlainSums, stage_dropped: sample.is_some(), ..options };
    let mut series_in = 0;
    let mut series_out = 0;
    let mut fine = true;
    let mut series_by_rule = vec![0; plan.rules.len()];
    let mut names = HashSet::new();
    let is_merged = subject.job.targets == Some(Targets::Merged);
    let merged_at_once = if is_merged { sources.len() } else { 1 };
    for group in sources.chunks(merged_at_once) {
        let mut engine = Engine::new(plan.clone(), options.clone());
        let round = engine.start_round(now);
        let mut scrapes = Vec::new();
        for (number, source) in group.iter().enumerate() {
            let reader = round.reader(&number.to_string(), &source.target(number, subject, is_merged));
            let scrape = match sample.as_deref_mut() {
                Some(sample) => source.open()?.read_sample(reader).inspect(|scrape| sample.add(scrape))?,
                None => source.open()?.read(reader)?,
            };
            series_in += scrape.report().series;
            names.extend(scrape.metrics().map(|metric| metric.name().to_owned()));
            scrapes.push(scrape);
        }
        let snapshot = engine.commit(round, scrapes, now);
        let report = snapshot.report();
        report.budget.check().context(subject.title.clone())?;
        report.budget.findings.iter().for_each(|finding| *remarks += &format!("note: {finding}\n"));
        subject.job.folds.extend(report.budget.folds.iter().map(|fold| fold.without_kept_values()));
        series_out += report.series_out;
        series_by_rule.iter_mut().zip(&report.rules).for_each(|(series, flow)| *series += flow.series_in);
        report.conflicts.iter().for_each(|conflict| output::say(format!("error: {conflict}")));
        fine &= report.conflicts.is_empty();
    }

    *remarks += &format!("{}: {series_in} series in, {series_out} out\n", subject.title);
    for pack in plan.idle_packs(series_by_rule.iter().copied(), now.wall) {
        *remarks += &format!("warning: {pack}\n");
    }
    for (rule, series) in plan.rules.iter().zip(series_by_rule) {
        // A pack serves many versions of a broker, so some of its rules are always idle.
        if rule.has_expired(now.wall) || rule.pack.is_some() {
            continue;
        }
        if series == 0 {
            *remarks += &note(rule, "takes no series of the sample");
        } else if let Action::Aggregate(Aggregate { top: Some(top), .. }) = &rule.action {
            for name in top.rank_by.iter().filter(|name| !names.contains(*name)) {
                *remarks +=
                    &note(rule, &format!("ranks by {}, which the sample does not have", printable(name)));
            }
        }
    }
    Ok(fine)
}

/// Something that is often a slip, but may be meant.
fn note(rule: &Rule, remark: &str) -> String {
    format!("note: {}: the rule \"{}\" {remark}\n", rule.location, printable(&rule.name))
}
