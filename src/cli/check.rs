//! `promprune check`: finds mistakes in a config or in rules, and the queries that they would break.

use std::collections::HashSet;
use std::io::{self, Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::{ArgGroup, ValueEnum};

use super::input::{self, Input};
use super::output;
use crate::author::queries::{self, Job, Report, Verdict};
use crate::engine::{Counters, Engine, Framing, Options, TargetLabels, Time};
use crate::rules::{self, Action, Aggregate, Plan, Rule};
use crate::serve::{Origin, Setup};
use crate::text::printable;

/// Validate a config or rules, try them on a sample scrape, and list the queries that they break
#[derive(clap::Args)]
#[command(group(ArgGroup::new("what").args(["config", "rules"]).required(true).multiple(true)))]
pub struct Args {
    /// A config file, with the rule files and certificates that it names
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Check only this job of the config
    #[arg(long, value_name = "NAME", requires = "config")]
    job: Option<String>,
    /// Built-in packs or rule files, which act as one in this order
    #[arg(long, short, num_args = 1.., value_name = "PACK|FILE")]
    rules: Vec<String>,
    /// A raw scrape to try the rules and to judge the queries on: a file (plain or gzip), a URL, or -
    #[arg(long, value_name = "SOURCE")]
    sample: Option<String>,
    /// Grafana dashboards, Prometheus rule files, PrometheusRule manifests, or folders of them
    #[arg(long, num_args = 1.., value_name = "PATH")]
    queries: Vec<PathBuf>,
    /// How to print the verdicts on the queries
    #[arg(long, value_enum, default_value = "table", requires = "queries")]
    format: Format,
    /// Verdicts to list without failing on them
    #[arg(long, value_enum, value_delimiter = ',', value_name = "VERDICTS", requires = "queries")]
    allow: Vec<Allowed>,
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

/// One job of the config, or the rules on the command line.
struct Subject {
    name: String,
    job: Option<String>,
    plan: Arc<Plan>,
    options: Options,
    /// Its series get an `instance` label before the rules run.
    merges_targets: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let subjects = subjects(&args)?;
    let queries = queries::load(&args.queries)?;
    let readings = subjects.len() + usize::from(!queries.is_empty());
    let scrape = args.sample.as_deref().map(|source| Scrape::new(source, readings)).transpose()?;

    let (now, mut fine) = (Time::now(), true);
    let mut remarks = String::new();
    for subject in &subjects {
        let count = subject.plan.rules.len();
        remarks += &format!("{}: valid, {count} rule{}\n", subject.name, if count == 1 { "" } else { "s" });
        for rule in subject.plan.rules.iter().filter(|rule| rule.has_expired(now.wall)) {
            remarks += &note(rule, "has expired");
        }
        if let Some(scrape) = &scrape {
            fine &= try_sample(subject, scrape.open()?, now, &mut remarks)?;
        }
    }
    let mut report = None;
    if !queries.is_empty() {
        let sample = scrape.as_ref().map(|scrape| scrape.open()?.sample()).transpose()?;
        let jobs: Vec<_> = subjects.iter().map(Subject::job).collect();
        let checked = report.insert(queries::check(&queries, &jobs, sample.as_ref(), now.wall));
        fine &= checked.queries.iter().all(|query| match query.verdict {
            Verdict::Unaffected => true,
            Verdict::Changed => args.allow.contains(&Allowed::Changed),
            Verdict::Undecided => args.allow.contains(&Allowed::Undecided),
            Verdict::Broken | Verdict::Unreadable => false,
        });
    }
    print(&remarks, report.as_ref(), args.format)?;
    Ok(if fine { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(remarks: &str, report: Option<&Report>, format: Format) -> io::Result<()> {
    let mut out = io::BufWriter::new(output::stdout());
    match (report, format) {
        (None, _) => write!(out, "{remarks}")?,
        (Some(report), Format::Table) => {
            writeln!(out, "{remarks}")?;
            report.write_table(&mut out)?;
        }
        (Some(report), Format::Json) => {
            write!(output::stderr(), "{remarks}")?;
            report.write_json(&mut out)?;
        }
    }
    out.flush()
}

impl Subject {
    fn job(&self) -> Job {
        let name = self.job.clone();
        Job { name, plan: self.plan.clone(), merges_targets: self.merges_targets }
    }
}

/// The sample, which each job and the query check read afresh.
enum Scrape<'a> {
    Source(&'a str),
    /// A pipe cannot be read twice, and a broker should not be.
    Held {
        name: String,
        body: Arc<[u8]>,
        framing: Framing,
    },
}

impl Scrape<'_> {
    fn new(source: &str, readings: usize) -> Result<Scrape<'_>> {
        if readings == 1 || (source != "-" && Path::new(source).is_file()) {
            return Ok(Scrape::Source(source));
        }
        let mut input = input::open(source)?;
        let body = input.hold()?.into();
        Ok(Scrape::Held { name: input.name, body, framing: input.framing })
    }

    fn open(&self) -> Result<Input> {
        match self {
            Scrape::Source(source) => input::open(source),
            Scrape::Held { name, body, framing } => {
                Ok(Input { name: name.clone(), body: Box::new(Cursor::new(body.clone())), framing: *framing })
            }
        }
    }
}

fn subjects(args: &Args) -> Result<Vec<Subject>> {
    let mut subjects = Vec::new();
    if let Some(path) = &args.config {
        let jobs = Setup::load(&Origin::File(path.clone()))?.jobs;
        let names: Vec<&str> = jobs.iter().map(|job| job.name.as_str()).collect();
        if let Some(job) = &args.job {
            ensure!(
                names.contains(&&**job),
                "there is no job {}: the jobs are {}",
                printable(job),
                names.join(", ")
            );
        }
        let chosen = jobs.iter().filter(|job| args.job.as_ref().is_none_or(|name| *name == job.name));
        subjects.extend(chosen.map(|job| Subject {
            name: format!("job {}", job.name),
            job: Some(job.name.clone()),
            plan: job.plan.clone(),
            options: job.options.clone(),
            merges_targets: job.discovery.adds_instance,
        }));
    }
    if !args.rules.is_empty() {
        subjects.push(Subject {
            name: printable(&args.rules.join(", ")).into_owned(),
            job: None,
            plan: rules::load(&args.rules, Path::new(""))?.into(),
            options: Options::default(),
            merges_targets: false,
        });
    }
    Ok(subjects)
}

/// False if two rules write the same series.
fn try_sample(subject: &Subject, sample: Input, now: Time, remarks: &mut String) -> Result<bool> {
    let options = Options { counters: Counters::PlainSums, ..subject.options.clone() };
    let mut engine = Engine::new(subject.plan.clone(), options);
    let target =
        if subject.merges_targets { TargetLabels::instance("sample") } else { TargetLabels::default() };
    let round = engine.start_round(now);
    let scrape = sample.read(round.reader("", &TargetLabels { honor_labels: true, ..target }))?;
    let read = scrape.report();
    let staged: HashSet<String> = scrape.metrics().map(|metric| metric.name().to_owned()).collect();
    let snapshot = engine.commit(round, [scrape], now);

    let report = snapshot.report();
    *remarks += &format!("{}: {} series in, {} out\n", subject.name, read.series, report.series_out);
    for (rule, flow) in subject.plan.rules.iter().zip(&report.rules) {
        // A pack serves many versions of a broker, so some of its rules are always idle.
        if rule.has_expired(now.wall) || rules::pack(&rule.location.file).is_some() {
            continue;
        }
        if flow.series_in == 0 {
            *remarks += &note(rule, "takes no series of the sample");
        } else if let Action::Aggregate(Aggregate { top: Some(top), .. }) = &rule.action {
            for name in top.rank_by.iter().filter(|name| !staged.contains(*name)) {
                *remarks +=
                    &note(rule, &format!("ranks by {}, which the sample does not have", printable(name)));
            }
        }
    }
    for conflict in &report.conflicts {
        output::say(format!("error: {conflict}"));
    }
    Ok(report.conflicts.is_empty())
}

/// Something that is often a slip, but may be meant.
fn note(rule: &Rule, remark: &str) -> String {
    format!("note: {}: the rule \"{}\" {remark}\n", rule.location, printable(&rule.name))
}
