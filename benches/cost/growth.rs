//! How the cost grows with the topics, the labels and the rules.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use promprune::simulate::Config;

use crate::exporter::{self, Way};
use crate::report::{Table, count, megabytes, seconds, times};
use crate::upstream::Input;
use crate::usage::Steady;
use crate::{Bench, pack};

const LABELMAP: &str = "
rules:
  - aggregate: '*'
    without: [member]
    relabel_configs: [{action: labelmap, regex: 'old_(.*)', replacement: 'new_$1'}]
";

pub fn run(bench: &Bench, _: &Input) -> Result<()> {
    topics(bench)?;
    first_scrapes(bench)
}

fn topics(bench: &Bench) -> Result<()> {
    let columns = ["Partitions", "Series in", "CPU a scrape", "Peak memory", "CPU grew", "Memory grew"];
    let mut table = Table::new("Ten times the topics", &columns);
    let mut smallest = None;
    for topics in [bench.topics, 10 * bench.topics] {
        let input = Input::stream(&Config { topics, ..bench.config() }, 3);
        let exporter::Measured { cost, series_in, .. } =
            exporter::measure(exporter::own(), &pack("pulsar"), &input, Way::Job, Steady::Scrapes(2))?;
        let base = *smallest.get_or_insert(cost);
        table.row(vec![
            count(topics as f64),
            count(series_in),
            seconds(cost.steady.total()),
            megabytes(cost.peak_mib),
            times(cost.steady.total() / base.steady.total()),
            times(cost.peak_mib / base.peak_mib),
        ]);
    }
    Ok(())
}

/// Rules run only on label sets that are new, so their cost shows in the first scrape.
fn first_scrapes(bench: &Bench) -> Result<()> {
    let mut table = Table::new("The first scrape", &["Job", "Small", "Large", "CPU grew"]);
    let names: String = (0..10_000).map(|number| format!("metric_{number}{{topic=\"a\"}} 1\n")).collect();
    let jobs = [
        (
            "`labelmap` on 1,000 series, of 20 and of 200 labels",
            [20, 200].map(|labels| (LABELMAP.to_owned(), wide_series(labels))),
        ),
        (
            "10,000 names, with 10 and with 5,000 rules for one topic",
            [10, 5000].map(|rules| (topic_rules(rules), names.clone())),
        ),
    ];
    for (job, [small, large]) in &jobs {
        let other = bench.beside.as_deref().map(|program| (program, ", the other build", 1));
        for (program, build, runs) in [(exporter::own(), "", 5)].into_iter().chain(other) {
            let small = first_scrape(program, small, 5)?;
            let large = first_scrape(program, large, runs)?;
            table.row(vec![format!("{job}{build}"), seconds(small), seconds(large), times(large / small)]);
        }
    }
    Ok(())
}

/// The median over several new processes.
fn first_scrape(program: &Path, (rules, body): &(String, String), runs: usize) -> Result<f64> {
    let input = Input::fixed(body.as_bytes().into(), 1);
    let run =
        |_| Ok(exporter::measure(program, rules, &input, Way::Job, Steady::Scrapes(1))?.cost.first.total());
    Ok(exporter::median(&mut (0..runs).map(run).collect::<Result<Vec<f64>>>()?))
}

fn wide_series(labels: usize) -> String {
    let mut body = String::new();
    for series in 0..1000 {
        let labels: String = (1..labels).map(|label| format!("old_{label}=\"{series}\",")).collect();
        let _ = writeln!(body, "wide{{{labels}member=\"{series}\"}} 1");
    }
    body
}

fn topic_rules(count: usize) -> String {
    let rules: String =
        (0..count).map(|number| format!("  - keep: '{{topic=\"topic-{number}\"}}'\n")).collect();
    format!("rules:\n{rules}")
}
