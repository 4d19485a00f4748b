//! Every shape of input and of rules, beside the peers on the same shape.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use promprune::engine::{Engine, Options, Time};
use promprune::exposition::gunzip;
use promprune::simulate::{Cluster, Config, Order, Version};

use crate::exporter::{self, Way, median};
use crate::report::{Table, count, megabytes, seconds, times};
use crate::upstream::{Body, Input};
use crate::usage::{Cost, Steady};
use crate::{Bench, STEPS, metric_gate, pack, vmagent};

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

/// From this size on, what a program spends on warming up is lost in one scrape.
const LARGE_BYTES: u64 = 200_000_000;

struct Shapes<'a> {
    bench: &'a Bench,
    table: Table,
    /// The CPU a scrape of vmagent and of metric-gate in the last row.
    peers: [Option<f64>; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Peers {
    Both,
    /// They would be given nothing other than in the row before.
    AsBefore,
    /// The row is there to be compared with other rows.
    Neither,
}

pub fn run(bench: &Bench, grouped: &Input) -> Result<()> {
    full_size(bench, grouped)?;
    tenth_of_the_size(bench)?;
    captures(bench)
}

/// The shapes whose memory matters most. A peer takes half a minute for each, so most have none.
fn full_size(bench: &Bench, grouped: &Input) -> Result<()> {
    let mut shapes = Shapes::new(bench, "Shapes at full size");
    let config = bench.config();
    let pulsar = pack("pulsar");
    let top = pack("pulsar-top");
    let same = || Ok(grouped.clone());
    shapes.measure("`pulsar`", &pulsar, Way::Job, Peers::Neither, same)?;
    shapes.measure("`pulsar-top`", &top, Way::Job, Peers::Neither, same)?;
    let one_partition = Input::simulate(&Config { partitions_per_topic: 1, ..config.clone() }, STEPS, 0.0)?;
    for (name, rules) in [("`pulsar`", &pulsar), ("`pulsar-top`", &top)] {
        let name = format!("{name}, topics of one partition");
        shapes.measure(&name, rules, Way::Job, Peers::Neither, || Ok(one_partition.clone()))?;
    }
    drop(one_partition);
    shapes.measure("`pulsar`, 200 targets", &pulsar, Way::Job, Peers::Neither, || {
        Input::simulate(&Config { brokers: 200, ..config.clone() }, STEPS, 0.0)
    })?;
    shapes.job("Nothing dropped", "rules: []", same)?;
    shapes.job("Relabel only", RELABEL_ONLY, same)?;
    Ok(())
}

fn tenth_of_the_size(bench: &Bench) -> Result<()> {
    let mut shapes = Shapes::new(bench, "Shapes at a tenth of the size");
    let config = Config { topics: bench.topics / 10, ..bench.config() };
    let pulsar = pack("pulsar");
    let grouped = Input::simulate(&config, STEPS, 0.0)?;
    let same = || Ok(grouped.clone());

    shapes.job("`pulsar`, sidecar", &pulsar, same)?;
    shapes.measure("`pulsar`, proxy", &pulsar, Way::Proxy, Peers::AsBefore, same)?;
    shapes.measure("`pulsar`, `?target=`", &pulsar, Way::TargetParameter, Peers::AsBefore, same)?;
    shapes.measure("`pulsar-top`", &pack("pulsar-top"), Way::Job, Peers::AsBefore, same)?;
    for (name, rules) in [("10 more rules", 10), ("10,000 more rules", 10_000)] {
        shapes.measure(name, &topic_rules(&config, rules), Way::Job, Peers::AsBefore, same)?;
    }
    for (name, config) in [
        ("Topics of one partition", Config { partitions_per_topic: 1, ..config.clone() }),
        ("Partitions in order, and names alike", Config { is_irregular: false, ..config.clone() }),
        ("20 targets", Config { brokers: 20, ..config.clone() }),
        ("Interleaved order", Config { order: Some(Order::Interleaved), ..config.clone() }),
        ("Shuffled order", Config { order: Some(Order::Shuffled), ..config.clone() }),
        ("Pulsar 2.7", Config { version: Version::V2_7, ..config.clone() }),
    ] {
        shapes.job(name, &pulsar, || Input::simulate(&config, STEPS, 0.0))?;
    }
    shapes.job("gzip from the broker", &pulsar, || grouped.gzip())?;
    // Long enough for the caches to be compacted.
    shapes.job("5% of topics replaced each scrape", &pulsar, || Input::simulate(&config, 8, 0.05))?;
    for name in ["pulsar-namespace", "pulsar-dashboards", "pulsar-partitions"] {
        shapes.job(&format!("`{name}`"), &pack(name), same)?;
    }
    let merge = pack("pulsar-merge");
    shapes
        .job("`pulsar-merge`, 20 sidecars", &merge, || sidecars(&Config { brokers: 20, ..config.clone() }))?;
    Ok(())
}

fn captures(bench: &Bench) -> Result<()> {
    let mut shapes = Shapes::new(bench, "Other systems, and a small body");
    for (name, file) in CAPTURES {
        let mut body = Vec::new();
        gunzip(&std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(file))?[..])
            .read_to_end(&mut body)?;
        let targets = (CAPTURE_BYTES / body.len()).clamp(1, 200);
        shapes.job(&format!("`{name}`, {targets} targets"), &pack(name), || {
            Ok(Input::fixed(body.into(), targets))
        })?;
    }

    let small = small_input(&bench.config())?;
    if let Some(through) = shapes.job("A 50 kB body", &pack("pulsar"), || Ok(small.clone()))? {
        let added = through - exporter::direct_seconds(&small, 2000)?;
        println!(
            "\nA scrape of {} bytes takes {} longer through promprune.",
            count(small.bytes as f64),
            seconds(added)
        );
    }
    Ok(())
}

impl<'a> Shapes<'a> {
    fn new(bench: &'a Bench, title: &str) -> Shapes<'a> {
        let mut columns = vec!["Shape", "Series in", "Series out", "CPU a scrape", "First scrape", "Time"];
        columns.extend(["Peak memory", "vmagent's CPU", "metric-gate's CPU", "Less CPU than the cheaper"]);
        if bench.beside.is_some() {
            columns.extend(["The other build's CPU", "Its first scrape", "Its memory"]);
        }
        Shapes { bench, table: Table::new(title, &columns), peers: [None; 2] }
    }

    fn job(&mut self, name: &str, rules: &str, input: impl FnOnce() -> Result<Input>) -> Result<Option<f64>> {
        self.measure(name, rules, Way::Job, Peers::Both, input)
    }

    /// Gives the seconds that a scrape takes, unless the shape is not asked for.
    fn measure(
        &mut self,
        name: &str,
        rules: &str,
        way: Way,
        peers: Peers,
        input: impl FnOnce() -> Result<Input>,
    ) -> Result<Option<f64>> {
        if peers != Peers::AsBefore {
            self.peers = [None; 2];
        }
        if !self.bench.wants(name) {
            return Ok(None);
        }
        let input = input()?;
        // A cluster whose topics come and go must not start again from its first body.
        let steps = input.targets[0].len();
        let steady = if steps > STEPS { Steady::Scrapes(steps - 1) } else { Steady::AtLeast(3) };
        let mut ours = Vec::new();
        let mut other_build = Vec::new();
        let mut theirs = [Vec::new(), Vec::new()];
        for turn in 0..self.bench.turns {
            ours.push(exporter::measure(exporter::own(), rules, &input, way, steady)?);
            if let Some(program) = &self.bench.beside {
                other_build.push(exporter::measure(program, rules, &input, way, steady)?.cost);
            }
            // On a large body the peers take a minute, so they have one turn, between two of promprune's.
            if peers == Peers::Both && (input.bytes <= LARGE_BYTES || turn == 0) {
                for (turns, cost) in theirs.iter_mut().zip(self.measure_peers(name, rules, &input)) {
                    turns.extend(cost);
                }
            }
        }
        if peers == Peers::Both {
            self.peers = theirs.map(|turns| Some(Cost::median(&turns)?.steady.total()));
        }

        let costs: Vec<Cost> = ours.iter().map(|turn| turn.cost).collect();
        let Cost { first, steady, peak_mib } = Cost::median(&costs).context("promprune had no turn")?;
        let time = median(&mut ours.iter().map(|turn| turn.seconds).collect::<Vec<_>>());
        let cheaper = self.peers.into_iter().flatten().reduce(f64::min);
        let mut cells = vec![name.into(), count(ours[0].series_in), count(ours[0].series_out)];
        cells.extend([seconds(steady.total()), seconds(first.total()), seconds(time), megabytes(peak_mib)]);
        cells.extend(self.peers.map(|peer| peer.map_or_else(String::new, seconds)));
        cells.push(cheaper.map_or_else(String::new, |peer| times(peer / steady.total())));
        if let Some(Cost { first, steady, peak_mib }) = Cost::median(&other_build) {
            cells.extend([seconds(steady.total()), seconds(first.total()), megabytes(peak_mib)]);
        }
        self.table.row(cells);
        Ok(Some(time))
    }

    /// A peer that cannot read a shape has no figure for it.
    fn measure_peers(&self, name: &str, rules: &str, input: &Input) -> [Option<Cost>; 2] {
        let vmagent = self.bench.peer("vmagent").map(|program| {
            vmagent::measure(&program, rules, input, vmagent::Purpose::Cost).map(|measured| measured.cost)
        });
        let steady = if input.bytes > LARGE_BYTES { Steady::AsFirst } else { Steady::Scrapes(1) };
        let gate = self.bench.peer("metric-gate").map(|program| {
            metric_gate::measure(&program, rules, input, steady).map(|measured| measured.cost)
        });
        [vmagent, gate]
            .map(|cost| cost?.inspect_err(|error| eprintln!("a peer failed on {name}: {error:#}")).ok())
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
