//! What a budget costs: with room to spare, on a job that is far over it, and in a flood.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use promprune::simulate::Config;

use crate::exporter::{self, Way};
use crate::report::{Table, count, megabytes, seconds, times};
use crate::upstream::{Body, Input};
use crate::usage::{Cost, Steady};
use crate::{Bench, STEPS, pack};

/// For each topic of the benchmark, so many new series in each scrape of the flood.
const FLOOD_FOR_TOPIC: usize = 20;

pub fn run(bench: &Bench, input: &Input) -> Result<()> {
    let columns =
        ["Job", "Series out", "CPU a scrape", "First scrape", "Peak memory", "CPU, of the row above"];
    let mut table = Table::new("The budget", &columns);
    let small = Input::simulate(&Config { topics: bench.topics / 10, ..bench.config() }, STEPS, 0.0)?;
    let pulsar = pack("pulsar");
    let budget = bench.topics;
    let pairs = [
        (
            input,
            [("`pulsar`", pulsar.clone()), ("The same, under its budget", format!("budget: 10M\n{pulsar}"))],
        ),
        (
            &small,
            [
                ("No rules, a tenth of the topics", "rules: []".into()),
                ("The same, under its budget", "budget: 10M".into()),
            ],
        ),
        (
            input,
            [
                ("`pulsar-top`", pack("pulsar-top")),
                ("No rules, and a budget of a series for each topic", format!("budget: {budget}")),
            ],
        ),
    ];
    for (input, jobs) in pairs.iter().filter(|(_, jobs)| bench.wants(jobs[0].0)) {
        let mut turns = [Vec::new(), Vec::new()];
        for _ in 0..bench.turns {
            for ((_, rules), turns) in jobs.iter().zip(&mut turns) {
                turns.push(exporter::measure(exporter::own(), rules, input, Way::Job, Steady::AtLeast(12))?);
            }
        }
        let mut above = None;
        for ((name, _), turns) in jobs.iter().zip(turns) {
            let cost =
                Cost::median(&Vec::from_iter(turns.iter().map(|turn| turn.cost))).context("no turn")?;
            let cpu = cost.steady.total();
            let ratio = above.replace(cpu).map_or_else(String::new, |above| format!("{:.2}x", cpu / above));
            let figures = [
                count(turns[0].series_out),
                seconds(cpu),
                seconds(cost.first.total()),
                megabytes(cost.peak_mib),
                ratio,
            ];
            table.row([(*name).to_owned()].into_iter().chain(figures).collect());
        }
    }
    if bench.wants("flood") { flood(bench, &small) } else { Ok(()) }
}

fn flood(bench: &Bench, calm: &Input) -> Result<()> {
    let series = bench.topics * FLOOD_FOR_TOPIC;
    let calm_body = String::from_utf8(calm.first_body()?.to_vec())?;
    let line = calm_body.lines().find(|line| line.starts_with("pulsar_subscription_back_log{"));
    let (start, _) = line.and_then(|line| line.split_once("subscription=\"")).context("no subscription")?;
    let mut flooded = calm_body.clone();
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..series {
        writeln!(flooded, "{start}subscription=\"{:016x}\"}} 1", random.u64(..))?;
    }
    let [calm_body, flooded] = [calm_body, flooded].map(|body| Body::Plain(Arc::from(body.into_bytes())));
    let measure = |rules: &str, bodies: [&Body; 2]| {
        let input = Input { targets: vec![bodies.map(Body::clone).into()], ..calm.clone() };
        let turns = (0..bench.turns).map(|_| {
            Ok(exporter::measure(exporter::own(), rules, &input, Way::Job, Steady::Scrapes(1))?.cost)
        });
        Cost::median(&turns.collect::<Result<Vec<_>>>()?).context("no turn")
    };
    let as_first = measure(&pack("pulsar"), [&flooded, &flooded])?;
    let folded = measure(&format!("budget: {}\n{}", bench.topics, pack("pulsar")), [&calm_body, &flooded])?;
    println!(
        "\nWith `pulsar` on a tenth of the topics, the first scrape of {} random subscriptions takes {} and {} under a \
         budget. As the first scrape of a job without one, it takes {} and {}. That is {} the CPU.",
        count(series as f64),
        seconds(folded.steady.total()),
        megabytes(folded.peak_mib),
        seconds(as_first.first.total()),
        megabytes(as_first.peak_mib),
        times(as_first.first.total() / folded.steady.total()),
    );
    Ok(())
}
