//! The Pulsar and BookKeeper packs, on captures of real servers and on the simulated cluster.

mod captures;
mod simulated;
mod top;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use promprune::engine::{Engine, Framing, Options, Source, Time};
use promprune::exposition::{Labels, Line, parse_line};

const INTERVAL: Duration = Duration::from_secs(30);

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
    sources: Vec<Source>,
    now: Time,
}

impl Job {
    fn new(pack: &str, targets: usize) -> Job {
        let plan = promprune::rules::load(&[pack], Path::new(".")).unwrap();
        let source = |index| {
            let mut labels = Labels::default();
            if targets > 1 {
                labels.set("instance", format!("broker-{index}"));
            }
            Source::new(labels, false)
        };
        let engine = Engine::new(Arc::new(plan), Options::default());
        Job { engine, sources: (0..targets).map(source).collect(), now: Time::now() }
    }

    /// The answer when the targets give these bodies.
    fn text(&mut self, bodies: &[String]) -> String {
        self.now = self.now + INTERVAL;
        let router = self.engine.router(self.now);
        for (source, body) in self.sources.iter_mut().zip(bodies) {
            assert_eq!(source.read(&router, body.as_bytes(), Framing::Text).unwrap().invalid_lines, 0);
        }
        let snapshot = self.engine.merge(&mut self.sources, self.now);
        assert!(snapshot.report().conflicts.is_empty());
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
