//! `promprune check`: finds mistakes in a config or in rules before they ship.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::ArgGroup;

use super::input;
use crate::engine::{Counters, Engine, Options, Source, Time};
use crate::exposition::Labels;
use crate::rules::{self, Action, Aggregate, Plan, Rule};
use crate::serve::{Origin, Setup};
use crate::text::printable;

/// Validate a config or rules, and try them on a sample scrape. No target is contacted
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
    /// A scrape in which to look for rules that write the same series: a file (plain or gzip), a URL, or -
    #[arg(long, value_name = "SOURCE")]
    sample: Option<String>,
}

/// One job of the config, or the rules on the command line.
struct Subject {
    name: String,
    plan: Arc<Plan>,
    options: Options,
    /// Its series get an `instance` label before the rules run.
    merges_targets: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let subjects = subjects(&args)?;
    ensure!(
        subjects.len() == 1 || args.sample.as_deref() != Some("-"),
        "standard input can be read only once: choose one job with --job, or give a file"
    );
    let (now, mut fine) = (Time::now(), true);
    for subject in &subjects {
        let count = subject.plan.rules.len();
        println!("{}: valid, {count} rule{}", subject.name, if count == 1 { "" } else { "s" });
        for rule in subject.plan.rules.iter().filter(|rule| rule.has_expired(now.wall)) {
            note(rule, "has expired");
        }
        if let Some(sample) = &args.sample {
            fine &= try_sample(subject, sample, now)?;
        }
    }
    Ok(if fine { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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
            plan: job.plan.clone(),
            options: job.options.clone(),
            merges_targets: job.adds_instance,
        }));
    }
    if !args.rules.is_empty() {
        subjects.push(Subject {
            name: printable(&args.rules.join(", ")).into_owned(),
            plan: rules::load(&args.rules, Path::new(""))?.into(),
            options: Options::default(),
            merges_targets: false,
        });
    }
    Ok(subjects)
}

/// False if two rules write the same series.
fn try_sample(subject: &Subject, sample: &str, now: Time) -> Result<bool> {
    let options = Options { counters: Counters::PlainSums, ..subject.options.clone() };
    let mut engine = Engine::new(subject.plan.clone(), options);
    let target_labels: Labels<'static> =
        subject.merges_targets.then_some(("instance", "sample")).into_iter().collect();
    let mut source = Source::new(target_labels, true);
    let read = input::open(sample)?.read(&mut source, &engine.router(now))?;
    let staged: HashSet<String> = source.columns().map(|column| column.name().to_owned()).collect();
    let snapshot = engine.merge([&mut source], now);

    let report = snapshot.report();
    println!("{}: {} series in, {} out", subject.name, read.series, report.series_out);
    for (rule, flow) in subject.plan.rules.iter().zip(&report.rules) {
        // A pack serves many versions of a broker, so some of its rules are always idle.
        if rule.has_expired(now.wall) || rules::packs().iter().any(|pack| pack.name == rule.location.file) {
            continue;
        }
        if flow.series_in == 0 {
            note(rule, "takes no series of the sample");
        } else if let Action::Aggregate(Aggregate { top: Some(top), .. }) = &rule.action {
            for name in top.rank_by.iter().filter(|name| !staged.contains(*name)) {
                note(rule, &format!("ranks by {}, which the sample does not have", printable(name)));
            }
        }
    }
    for conflict in &report.conflicts {
        eprintln!("error: {conflict}");
    }
    Ok(report.conflicts.is_empty())
}

/// Something that is often a slip, but may be meant.
fn note(rule: &Rule, remark: &str) {
    println!("note: {}: the rule \"{}\" {remark}", rule.location, printable(&rule.name));
}
