//! Every shape of input and of rules, each beside vmagent on the same shape.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use promprune::engine::{Engine, Options, Time};
use promprune::exposition::gunzip;
use promprune::simulate::{Cluster, Config, Order, Version};

use crate::exporter::{self, Way};
use crate::report::{Table, count, megabytes, seconds, times};
use crate::upstream::{Body, Input};
use crate::{Bench, STEPS, pack, vmagent};

const RELABEL_ONLY: &str = r"
rules:
  - relabel: '*'
    relabel_configs:
      - {source_labels: [topic], regex: 'persistent://(.+)', target_label: topic}
      - {action: labeldrop, regex: cluster}
";

/// The packs that do not read a simulated Pulsar, and a capture for each, under tests/fixtures.
const CAPTURES: &[(&str, &str)] = &[
    ("bookkeeper", "pulsar/bookie-4.17.3.prom.gz"),
    ("zookeeper", "zookeeper/leader.prom.gz"),
    ("kafka", "kafka/broker-totals.prom.gz"),
    ("kafka-exporter", "kafka/exporter.prom.gz"),
    ("kafka-clients", "kafka/clients.prom.gz"),
    ("flink", "flink/taskmanager.prom.gz"),
];
/// A capture is served by as many targets as make about this many bytes, but no more than 200.
const CAPTURE_BYTES: usize = 30_000_000;

struct Shapes<'a> {
    bench: &'a Bench,
    table: Table,
    /// What vmagent cost in the last row.
    peer: Option<f64>,
}

/// Whether vmagent would be given anything other than in the row before.
#[derive(PartialEq)]
enum Peer {
    Again,
    AsBefore,
}

pub fn run(bench: &Bench, grouped: &Input) -> Result<()> {
    let columns = [
        "Shape",
        "Series in",
        "Series out",
        "CPU a scrape",
        "First scrape",
        "Time",
        "Peak memory",
        "vmagent's CPU",
        "Less CPU",
    ];
    let mut shapes = Shapes { bench, table: Table::new("Shapes", &columns), peer: None };
    let (config, pulsar) = (bench.config(), pack("pulsar"));
    let simulate = |config: Config| move || Input::simulate(&config, STEPS, 0.0);
    let same = || Ok(grouped.clone());

    shapes.measure("`pulsar`, sidecar", &pulsar, Way::Job, Peer::Again, same)?;
    shapes.measure("`pulsar`, proxy", &pulsar, Way::Proxy, Peer::AsBefore, same)?;
    shapes.measure("`pulsar`, `?target=`", &pulsar, Way::TargetParameter, Peer::AsBefore, same)?;
    shapes.measure("`pulsar-top`", &pack("pulsar-top"), Way::Job, Peer::AsBefore, same)?;
    for (name, rules) in [("10 more rules", 10), ("10,000 more rules", 10_000)] {
        shapes.measure(name, &topic_rules(&config, rules), Way::Job, Peer::AsBefore, same)?;
    }
    shapes.job(
        "`pulsar`, central, 200 targets",
        &pulsar,
        simulate(Config { brokers: 200, ..config.clone() }),
    )?;
    shapes.job(
        "Interleaved order",
        &pulsar,
        simulate(Config { order: Some(Order::Interleaved), ..config.clone() }),
    )?;
    shapes.job(
        "Shuffled order",
        &pulsar,
        simulate(Config { order: Some(Order::Shuffled), ..config.clone() }),
    )?;
    shapes.job("Pulsar 2.7", &pulsar, simulate(Config { version: Version::V2_7, ..config.clone() }))?;
    shapes.job("gzip from the broker", &pulsar, || grouped.gzip())?;
    // Long enough for the caches to be compacted.
    shapes.job("5% of topics replaced each scrape", &pulsar, || Input::simulate(&config, 8, 0.05))?;
    shapes.job("Nothing dropped", "rules: []", same)?;
    shapes.job("Relabel only", RELABEL_ONLY, same)?;
    for name in ["pulsar-namespace", "pulsar-dashboards", "pulsar-partitions"] {
        shapes.job(&format!("`{name}`"), &pack(name), same)?;
    }
    shapes.job("`pulsar-merge`, 20 sidecars", &pack("pulsar-merge"), || {
        sidecars(&Config { brokers: 20, ..config.clone() })
    })?;
    for (name, file) in CAPTURES {
        let mut body = Vec::new();
        gunzip(&std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(file))?[..])
            .read_to_end(&mut body)?;
        let targets = (CAPTURE_BYTES / body.len()).clamp(1, 200);
        shapes.job(&format!("`{name}`, {targets} targets"), &pack(name), || {
            Ok(Input::fixed(body.into(), targets))
        })?;
    }

    let small = small_input(&config)?;
    if let Some(through) = shapes.job("A 50 kB body", &pulsar, || Ok(small.clone()))? {
        let added = through - exporter::direct_seconds(&small, 2000)?;
        println!(
            "\nA scrape of {} bytes takes {} longer through promprune.",
            count(small.bytes as f64),
            seconds(added)
        );
    }
    Ok(())
}

impl Shapes<'_> {
    fn job(&mut self, name: &str, rules: &str, input: impl FnOnce() -> Result<Input>) -> Result<Option<f64>> {
        self.measure(name, rules, Way::Job, Peer::Again, input)
    }

    /// Gives the seconds that a scrape takes, unless the shape is not asked for.
    fn measure(
        &mut self,
        name: &str,
        rules: &str,
        way: Way,
        peer: Peer,
        input: impl FnOnce() -> Result<Input>,
    ) -> Result<Option<f64>> {
        self.peer.take_if(|_| peer == Peer::Again);
        if !self.bench.wants(name) {
            return Ok(None);
        }
        let input = input()?;
        let steps = input.targets[0].len();
        let steady =
            if steps > STEPS { steps - 1 } else { (3_000_000_000 / input.bytes as usize).clamp(4, 2000) };
        let ours = exporter::measure(rules, &input, way, steady)?;
        if let Some(program) = self.bench.peer("vmagent").filter(|_| self.peer.is_none()) {
            self.peer = Some(vmagent::measure(&program, rules, &input)?.cost.steady.total());
        }
        let cpu = ours.cost.steady.total();
        self.table.row(vec![
            name.into(),
            count(ours.series_in),
            count(ours.series_out),
            seconds(cpu),
            // Less than a few of the clock's ticks says nothing.
            Some(ours.cost.first.total()).filter(|&first| first >= 0.05).map_or_else(String::new, seconds),
            seconds(ours.seconds),
            megabytes(ours.cost.peak_mib),
            self.peer.map_or_else(String::new, seconds),
            self.peer.map_or_else(String::new, |peer| times(peer / cpu)),
        ]);
        Ok(Some(ours.seconds))
    }
}

/// The `pulsar` pack after rules for single topics: half by a real topic's prefix, half by an exact name.
fn topic_rules(config: &Config, count: usize) -> String {
    let topics: Vec<String> = Cluster::new(config.clone()).topics().into_keys().collect();
    let rule = |number: usize| match (number % 2, &topics[number % topics.len()]) {
        (0, topic) => {
            format!("  - drop: 'pulsar_subscription_unacked_messages{{topic=~\"{topic}-partition-.*\"}}'\n")
        }
        (_, topic) => format!("  - drop: '{{topic=\"{topic}-retired-{number}\"}}'\n"),
    };
    format!("rules:\n{}  - use: pulsar\n", (0..count).map(rule).collect::<String>())
}

/// What one sidecar for each broker serves.
fn sidecars(config: &Config) -> Result<Input> {
    let mut input = Input::simulate(config, STEPS, 0.0)?;
    let plan = std::sync::Arc::new(promprune::rules::parse("bench", &pack("pulsar"))?);
    input.bytes = 0;
    for bodies in &mut input.targets {
        let mut engine = Engine::new(plan.clone(), Options::default());
        for body in bodies {
            let Body::Plain(raw) = body else { continue };
            let mut pruned = Vec::new();
            engine.scrape(&raw[..], Time::now())?.1.write_to(&mut pruned)?;
            input.bytes += (pruned.len() / STEPS) as u64;
            *raw = pruned.into();
            input.sample = raw.clone();
        }
    }
    Ok(input)
}

/// The first 50 kB of a broker with a few topics.
fn small_input(config: &Config) -> Result<Input> {
    let whole = Input::simulate(&Config { topics: 2, namespaces: 1, ..config.clone() }, 1, 0.0)?;
    let body = whole.first_body()?;
    let start = &body[..body.len().min(50_000)];
    Ok(Input::fixed(start[..memchr::memrchr(b'\n', start).map_or(0, |end| end + 1)].into(), 1))
}
