//! `promprune prune`: one scrape in, the pruned scrape out.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;

use super::subject::implied_job;
use super::{input, output};
use crate::engine::{Counters, Engine, Options, Time};
use crate::rules::{self, Budget};

/// Apply rules to one scrape: the result goes to standard output, and a summary to standard error
///
/// One scrape shows no increase, so merged counters are plain sums here.
#[derive(clap::Args)]
pub struct Args {
    /// A built-in pack or a rule file. Several act as one, in the order given
    #[arg(long, short, required_unless_present = "budget", value_name = "PACK|FILE")]
    rules: Vec<String>,
    /// The most series to serve, such as 50k. What does not fit is folded into __other__
    #[arg(long, value_name = "SERIES")]
    budget: Option<Budget>,
    /// The value of the label `job`, for rules that read it
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// A file (plain or gzip), a URL, HOST:PORT, or - for standard input
    #[arg(default_value = "-")]
    source: String,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let plan = Arc::new(rules::load(&args.rules, Path::new(""))?);
    let mut engine = Engine::new(
        Arc::clone(&plan),
        Options { counters: Counters::PlainSums, budget: args.budget, ..Options::default() },
    );
    let now = Time::now();
    let round = engine.start_round(now);
    let staged = input::open(&args.source)?.read(round.reader("", &implied_job(args.job.as_deref())))?;
    let read = staged.report();
    let snapshot = engine.commit(round, [staged], now);
    snapshot.report().budget.check()?;

    let mut stdout = output::stdout();
    snapshot.write_to(&mut stdout)?;
    stdout.flush()?;

    let report = snapshot.report();
    for conflict in &report.conflicts {
        output::say(format!("warning: {conflict}"));
    }
    for warning in &report.warnings {
        output::say(format!("warning: {warning}"));
    }
    for finding in &report.budget.findings {
        output::say(format!("note: {finding}"));
    }
    for pack in plan.idle_packs(report.series_by_rule(), now.wall) {
        output::say(format!("warning: {pack}"));
    }
    let mut summary = format!("{} series in, {} out", read.series, report.series_out);
    if report.series_out > 0 && read.series > report.series_out {
        summary += &format!(" ({:.1} times fewer)", read.series as f64 / report.series_out as f64);
    }
    if read.duplicates > 0 {
        summary += &format!("; duplicates skipped: {}", read.duplicates);
    }
    output::say(summary);
    // The process ends here, and freeing each label set first would only cost time.
    std::mem::forget((engine, snapshot));
    Ok(ExitCode::SUCCESS)
}
