//! The packs, on captures of real servers and on the simulated cluster.

mod budget;
mod captures;
mod claims;
mod incident;
mod opentelemetry;
mod simulated;
mod streaming;
mod top;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, read_to_string};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use promprune::engine::{Engine, Framing, Options, TargetLabels, Time};
use promprune::exposition::{Line, gunzip, parse_line};

const INTERVAL: Duration = Duration::from_secs(30);

/// A scrape that the lab took from a real server.
fn fixture(name: &str) -> String {
    let file = File::open(format!("tests/fixtures/{name}.prom.gz")).unwrap();
    read_to_string(gunzip(BufReader::new(file))).unwrap()
}

/// A metric name and its labels.
type Key = (String, BTreeMap<String, String>);

struct Scrape(BTreeMap<Key, f64>);

impl Scrape {
    fn parse(text: &str) -> Scrape {
        let sample = |line: &str| {
            let Line::Sample(sample) = parse_line(line.as_bytes()).unwrap() else { return None };
            let labels = sample.labels.iter().map(|(name, value)| (name.to_string(), value.to_string()));
            Some(((sample.name.to_string(), labels.collect()), sample.value))
        };
        Scrape(text.lines().filter_map(sample).collect())
    }

    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a BTreeMap<String, String>, f64)> {
        self.0.iter().filter(move |(key, _)| key.0 == name).map(|(key, value)| (&key.1, *value))
    }

    fn sum(&self, name: &str) -> f64 {
        assert!(self.named(name).next().is_some(), "there is no {name}");
        self.named(name).map(|(_, value)| value).sum()
    }
}

/// One job, as `serve` runs it.
struct Job {
    engine: Engine,
    targets: Vec<TargetLabels>,
    now: Time,
}

impl Job {
    fn new(pack: &str, targets: usize) -> Job {
        let plan = promprune::rules::load(&[pack], Path::new(".")).unwrap();
        let labels = |index| {
            if targets > 1 {
                TargetLabels::instance(&format!("broker-{index}"))
            } else {
                TargetLabels::default()
            }
        };
        let engine = Engine::new(Arc::new(plan), Options::default());
        Job { engine, targets: (0..targets).map(labels).collect(), now: Time::now() }
    }

    fn reload(&mut self, rules: &str) {
        let plan = promprune::rules::load(&[rules], Path::new(".")).unwrap();
        self.engine.reload(Arc::new(plan), Options::default());
    }

    /// The response when the targets give these bodies.
    fn text(&mut self, bodies: &[String]) -> String {
        self.now = self.now + INTERVAL;
        let round = self.engine.start_round(self.now);
        let mut scrapes = Vec::new();
        for (target, body) in self.targets.iter().zip(bodies) {
            let staged = round
                .reader(target.labels.get("instance"), target)
                .read(body.as_bytes(), Framing::Text)
                .unwrap();
            assert_eq!(staged.report().invalid_lines, 0);
            scrapes.push(staged);
        }
        let snapshot = self.engine.commit(round, scrapes, self.now);
        assert!(snapshot.report().conflicts.is_empty());
        assert_eq!(snapshot.report().warnings, []);
        let mut text = Vec::new();
        snapshot.write_to(&mut text).unwrap();
        String::from_utf8(text).unwrap()
    }

    fn scrape(&mut self, bodies: &[String]) -> Scrape {
        Scrape::parse(&self.text(bodies))
    }
}

/// One body through a pack.
fn pruned(pack: &str, body: &str) -> Scrape {
    Job::new(pack, 1).scrape(&[body.to_owned()])
}

#[track_caller]
fn assert_close(actual: f64, expected: f64, what: &str) {
    assert!((actual - expected).abs() <= 1e-9 * expected.abs(), "{what}: {actual}, not {expected}");
}
