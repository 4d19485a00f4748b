//! 5,000 scrapes of the real binary while everything changes, held to the reference model. It takes
//! five minutes or more, so it runs only when asked for:
//!
//! ```sh
//! cargo test --test suite soak -- --ignored --nocapture
//! ```
#![cfg(target_os = "linux")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use promprune::engine::{Counters, TargetLabels};
use promprune::exposition::{Line, parse_line};
use promprune::model::MetricType;
use promprune::simulate::{Cluster, Config, Fault, Server, SharedCluster};
use serde_json::json;

use crate::reference::{Commit, Coverage, Event, Model, Moment, Scrape, Series, Targets};
use crate::support::clock::Clock;
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder};

const SCRAPES: u32 = 5000;
/// On the exporter's clock. A departed series is remembered for an hour, and only then can memory level off.
const INTERVAL: Duration = Duration::from_secs(15);
const COUNTERS: [&str; 4] = [
    "pulsar_in_bytes_total",
    "pulsar_in_messages_total",
    "pulsar_out_bytes_total",
    "pulsar_out_messages_total",
];

/// The samples of the traffic counters, raw or merged. The model is too slow to be given the rest.
fn counters(body: &str) -> impl Iterator<Item = (Series, f64)> {
    let lines = body.lines().filter(|line| {
        let name = line
            .split_once('{')
            .map_or("", |(name, _)| name.trim_start_matches("global_").trim_start_matches("namespace_"));
        COUNTERS.contains(&name)
    });
    lines.map(|line| match parse_line(line.as_bytes()).unwrap() {
        Line::Sample(sample) => ((sample.name.into_owned(), sample.labels.to_static()), sample.value),
        _ => unreachable!("{line} begins with a name"),
    })
}

/// Rules that differ in each generation, so that a reload has something to do and shows in the response.
fn own_rules(generation: u32) -> String {
    format!("rules: [{{aggregate: jvm_threads_current, by: [cluster], as: generation_{generation}}}]")
}

#[derive(Clone, Copy, Debug)]
struct Usage {
    /// Resident memory but for the pages of the program, which the kernel drops and loads as it likes.
    memory_kib: f64,
    open_files: f64,
    tracked_series: f64,
}

struct Soak {
    cluster: SharedCluster,
    /// By broker number, which is also the target's number in the model.
    brokers: BTreeMap<usize, Server>,
    exporter: Exporter,
    clock: Clock,
}

fn config(brokers: &BTreeMap<usize, Server>) -> String {
    let targets: Vec<_> = brokers.values().map(Server::address).collect();
    json!({"jobs": [{"name": "a", "targets": targets, "rules": ["./mine.yaml", "pulsar"]}]}).to_string()
}

impl Soak {
    fn start() -> Soak {
        let shape =
            Config { topics: 40, partitions_per_topic: 2, namespaces: 1, brokers: 3, ..Config::default() };
        let cluster = SharedCluster::new(Cluster::new(shape));
        let brokers = Server::start_all(&cluster).unwrap().into_iter().enumerate().collect();
        let clock = Clock::new();
        let folder = Folder::new().with("mine.yaml", own_rules(0)).with("config.yaml", config(&brokers));
        let exporter = folder.serve_with(|command| {
            clock.attach(command).args(["--config", "config.yaml", "--listen", "127.0.0.1:0"])
        });
        Soak { cluster, brokers, exporter, clock }
    }

    /// Changes a file, and waits for the reload that follows.
    fn reload(&self, file: &str, text: &str, outcome: &str) {
        let reloads =
            || self.exporter.own(&format!("promprune_config_reloads_total{{outcome=\"{outcome}\"}}"));
        let before = reloads();
        self.exporter.folder.write(file, text);
        self.exporter.signal("HUP");
        eventually("the exporter reloads", || reloads() > before);
    }

    /// Lets one step's events happen. Returns the broker whose body is cut short in this step.
    ///
    /// No body is cut in a step in which partitions move. A partition that comes back to a broker is then
    /// first seen at 0, and adds nothing whichever of the two clocks says that it is still remembered.
    fn disturb(&mut self, step: u32) -> Option<usize> {
        self.clock.advance(INTERVAL);
        self.cluster.update(|cluster| {
            cluster.advance(INTERVAL);
            cluster.replace_topics(0.05);
            cluster.churn_consumers(0.05);
        });
        let oldest = self.cluster.snapshot().brokers()[0];
        match step % 100 {
            10 => self.cluster.update(|cluster| cluster.kill_broker(oldest)),
            13 => self.cluster.update(Cluster::adopt_orphans),
            20 => {
                let added = self.cluster.update(Cluster::add_broker);
                self.brokers.pop_first();
                self.brokers.insert(added, Server::start(&self.cluster, added).unwrap());
                self.reload("config.yaml", &config(&self.brokers), "success");
            }
            40 => self.reload("mine.yaml", "rules: [{dorp: a}]", "failure"),
            50 => self.reload("mine.yaml", &own_rules(step), "success"),
            other if other % 10 == 5 => _ = self.cluster.update(|cluster| cluster.move_partitions(0.1)),
            other if other % 10 >= 7 => return Some(oldest),
            _ => {}
        }
        None
    }

    /// What each target shows to the exporter now.
    fn scrapes(&self, cut: Option<usize>) -> Vec<Scrape> {
        let cluster = self.cluster.snapshot();
        let scrape = |broker: usize| Scrape {
            target: broker,
            labels: TargetLabels::instance(&self.brokers[&broker].address().to_string()),
            types: COUNTERS.map(|name| (name.into(), MetricType::Gauge)).into(),
            samples: counters(&cluster.body(broker)).collect(),
        };
        cluster.brokers().into_iter().filter(|&broker| Some(broker) != cut).map(scrape).collect()
    }

    fn usage(&self) -> Usage {
        let own = self.exporter.get("/-/metrics");
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.exporter.id())).unwrap();
        let memory = status.split_once("RssAnon:").and_then(|(_, rest)| rest.split_whitespace().next());
        Usage {
            memory_kib: memory.unwrap().parse().unwrap(),
            open_files: own.value("process_open_fds").unwrap(),
            tracked_series: own.value("promprune_job_tracked_series{job_name=\"a\"}").unwrap(),
        }
    }
}

#[test]
#[ignore = "takes five minutes or more"]
fn counters_stay_right_and_memory_levels_off() {
    let mut soak = Soak::start();
    // The reloaded rule touches no counter, so the pack alone says what they must be.
    let plan = promprune::rules::load(&["pulsar"], Path::new(".")).unwrap();
    let mut model = Model::new(Counters::Increases);
    let mut usage = Vec::new();
    let mut coverage = Coverage::default();
    for step in 0..SCRAPES {
        let cut = soak.disturb(step);
        for (&number, broker) in &soak.brokers {
            broker.set_fault((Some(number) == cut).then_some(Fault::CutAfter(step as usize * 37 % 20_000)));
        }
        let page = soak.exporter.get("/metrics").has(200, "generation_");
        let served: BTreeMap<Series, f64> = counters(&page.text).collect();
        let commit = Commit {
            plan: &plan,
            now: Moment { time: soak.clock.wall(), round: step.into(), scrape: step.into() },
            scrapes: &soak.scrapes(cut),
            targets: if cut.is_some() { Targets::SomeDown } else { Targets::AllUp },
            served: &served,
            report: None,
            named: &|_| BTreeSet::new(),
        };
        let faults = model.check(&commit, &mut coverage);
        assert!(faults.is_empty(), "scrape {step}: {faults:#?}");
        if step % 100 == 0 || step + 1 == SCRAPES {
            usage.push(soak.usage());
        }
        if step % 200 == 0 || step + 1 == SCRAPES {
            println!("scrape {step}: {:?}", usage[usage.len() - 1]);
        }
    }
    let compared = coverage.of(Event::SeriesCompared);
    println!("{compared} merged counter values equal the model's");
    assert!(compared > 60 * u64::from(SCRAPES));

    // State grows with the scrapes in an hour, so the last stretch is held to the peak before it.
    let (earlier, last) = usage.split_at(usage.len() * 7 / 10);
    let levels_off = |what: &str, measure: fn(&Usage) -> f64, allowed: fn(f64) -> f64| {
        let peak = |usage: &[Usage]| usage.iter().map(measure).fold(0.0, f64::max);
        assert!(peak(last) <= allowed(peak(earlier)), "{what} grew from {} to {}", peak(earlier), peak(last));
    };
    levels_off("memory", |usage| usage.memory_kib, |peak| peak * 1.1);
    levels_off("open files", |usage| usage.open_files, |peak| peak + 3.0);
    levels_off("tracked series", |usage| usage.tracked_series, |peak| peak * 1.2);
}
