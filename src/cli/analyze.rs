//! `promprune analyze`: where a scrape's series come from, and what rules save.

use std::io::{BufWriter, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use askama::Template;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::input::{self, Input};
use super::output;
use crate::author::analyze::{Analysis, HtmlPage, Paging, Report, Storage};
use crate::author::workbench::{self, Bench, Page};
use crate::rules;

/// What the workbench's editor holds when no rules are given.
const FIRST_RULES: &str = "\
# The first rule that matches a series decides. For example:
rules:
#  - drop: jvm_*
#  - aggregate: '{partition!=\"\"}'
#    without: [partition]
#  - use: pulsar
";

/// Show where the series of a scrape come from, and what rules save
#[derive(clap::Args)]
pub struct Args {
    /// A built-in pack or a rule file. Several act as one, in the order given
    #[arg(long, short, value_name = "PACK|FILE")]
    rules: Vec<String>,
    /// A file (plain or gzip), a URL, or - for standard input
    #[arg(default_value = "-")]
    source: String,
    /// What to write to standard output
    #[arg(long, value_enum, default_value = "table", conflicts_with = "web")]
    format: Format,
    /// The rows shown of each table, or 0 for all of them. JSON always has all rows
    #[arg(long, value_name = "ROWS", default_value_t = 20)]
    limit: usize,
    /// Prometheus's scrape interval, for the estimate
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    interval: Duration,
    /// Prometheus's retention, for the estimate
    #[arg(long, value_name = "DURATION", default_value = "15d", value_parser = duration)]
    retention: Duration,
    /// Try rules in a browser as you type them. The editor starts with the first --rules
    #[arg(long)]
    web: bool,
    /// The loopback address of the workbench
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9780", requires = "web", value_parser = loopback)]
    listen: SocketAddr,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Html,
}

fn duration(text: &str) -> Result<Duration> {
    // Prometheus's reading comes first, in which a year is 365 days.
    let duration = promql_parser::util::parse_duration(text).or_else(|_| humantime::parse_duration(text))?;
    ensure!(!duration.is_zero(), "it must be longer than 0");
    Ok(duration)
}

fn loopback(text: &str) -> Result<SocketAddr> {
    let address: SocketAddr = text.parse()?;
    ensure!(address.ip().is_loopback(), "the workbench has no login, so it listens on loopback only");
    Ok(address)
}

impl Args {
    fn storage(&self) -> Storage {
        Storage { interval: self.interval, retention: self.retention }
    }

    fn rows(&self) -> usize {
        if self.limit == 0 { usize::MAX } else { self.limit }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.web { open_workbench(&args) } else { print(&args) }.map(|()| ExitCode::SUCCESS)
}

fn print(args: &Args) -> Result<()> {
    let plan = (!args.rules.is_empty()).then(|| rules::load(&args.rules, Path::new(""))).transpose()?;
    let plan = plan.map(Arc::new);
    let Input { name, body, framing } = open(&args.source)?;
    let analysis = Analysis::new(plan.clone(), body, framing, args.storage()).context(name.clone())?;
    let report = Report::new(&analysis, analysis.after.as_ref(), &Paging::first(args.rows()));
    let mut out = BufWriter::new(output::stdout());
    match args.format {
        Format::Table => write!(out, "{report}")?,
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&analysis)?)?,
        Format::Html => {
            let mut page = HtmlPage::new(report, name, Timestamp::now());
            if let Some(plan) = &plan {
                page = page.with_rules(&args.rules, plan).context("cannot read the rules for the report")?;
            }
            writeln!(out, "{}", page.render()?)?;
        }
    }
    Ok(out.flush()?)
}

/// Shows progress if standard error is a terminal, until the body is dropped.
fn open(source: &str) -> Result<Input> {
    let spinner = ProgressStyle::with_template("{spinner} {decimal_bytes} read")?;
    let progress = ProgressBar::no_length().with_style(spinner).with_finish(ProgressFinish::AndClear);
    let input = input::open_with_progress(source, &progress)?;
    if progress.length().is_some() {
        let bar = "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left";
        progress.set_style(ProgressStyle::with_template(bar)?);
    }
    Ok(input)
}

fn open_workbench(args: &Args) -> Result<()> {
    let (rules, further_rules) = match args.rules.split_first() {
        Some((first, further)) => (rule_text(first)?, further),
        None => (FIRST_RULES.to_owned(), &[][..]),
    };
    // Mistakes in the editor's text are shown on the page. Those in other files cannot be mended there.
    rules::load(further_rules, Path::new(""))?;
    let listener = TcpListener::bind(args.listen)
        .with_context(|| format!("cannot listen on {} (--listen sets another address)", args.listen))?;

    let mut input = open(&args.source)?;
    let body = input.hold()?;
    let Input { name, body: stream, framing } = input;
    // This clears the progress bar.
    drop(stream);
    let analysis = Analysis::new(None, &body[..], framing, args.storage()).context(name.clone())?;
    let bench = Bench::new(body, analysis, further_rules.to_vec(), args.rows());

    output::say(format!("The workbench is listening on http://{} (Ctrl-C ends it)", listener.local_addr()?));
    let page = Page { scrape_name: name, rules, further_rules: further_rules.to_vec() };
    Ok(workbench::serve(listener, &page, bench)?)
}

fn rule_text(source: &str) -> Result<String> {
    if let Some(pack) = rules::pack(source) {
        return Ok(pack.text.to_owned());
    }
    crate::text::read_at_most(source, rules::MAX_FILE_BYTES).or_else(|error| {
        // The loader has the better words, such as the name of the pack that was meant.
        rules::load(&[source], Path::new(""))?;
        Err(error.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workbench_listens_on_loopback_only() {
        let addresses = ["127.0.0.1:1", "[::1]:1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1"];
        assert_eq!(addresses.map(|address| loopback(address).is_ok()), [true, true, false, false, false]);
    }

    #[test]
    fn the_first_rules_are_valid_with_and_without_their_examples() {
        assert!(rules::parse("first", FIRST_RULES).unwrap().rules.is_empty());
        assert!(
            rules::parse("first", &FIRST_RULES.replace("#  -", "  -").replace("#    ", "    "))
                .unwrap()
                .rules
                .len()
                > 2
        );
    }
}
