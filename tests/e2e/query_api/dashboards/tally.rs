//! Replays requests, and counts those that have data by their source and their outcome.

use std::collections::BTreeMap;
use std::path::Path;

use super::compare::{Comparison, Outcome};
use super::grafana::Requests;
use super::request::Request;

#[derive(Debug, Default)]
pub struct Counts {
    pub sources: BTreeMap<String, usize>,
    pub outcomes: BTreeMap<Outcome, usize>,
}

impl Counts {
    pub fn with_data(&self) -> usize {
        self.outcomes.values().sum()
    }

    pub fn of(&self, outcome: Outcome) -> usize {
        self.outcomes.get(&outcome).copied().unwrap_or(0)
    }

    fn add(&mut self, source: String, outcome: Outcome) {
        if outcome != Outcome::NoData {
            *self.sources.entry(source).or_default() += 1;
            *self.outcomes.entry(outcome).or_default() += 1;
        }
    }
}

#[derive(Debug, Default)]
pub struct Tally {
    pub panels: Counts,
    pub variables: Counts,
}

/// What Grafana asks for the dashboard in a file, or for all in a folder.
pub fn requests_of(comparison: &Comparison<'_>, path: &Path) -> Requests {
    let files = match path.is_dir() {
        true => path.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect(),
        false => vec![path.to_owned()],
    };
    let mut requests = Requests::default();
    for file in files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "json")) {
        let dashboard = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let raw_url = comparison.rig.raw_prometheus.url();
        requests.add_dashboard(&dashboard, |request| request.send(raw_url, &comparison.range));
    }
    requests
}

impl Tally {
    pub fn of_dashboards(comparison: &Comparison<'_>, path: &Path) -> Tally {
        Tally::of(comparison, &path.display().to_string(), &requests_of(comparison, path))
    }

    /// Fails if any reply differs from the raw one without a warning.
    pub fn of(comparison: &Comparison<'_>, title: &str, requests: &Requests) -> Tally {
        let mut tally = Tally::default();
        let mut differences = Vec::new();
        for request in &requests.variables {
            match comparison.compare(request, true) {
                Ok((source, outcome)) => tally.variables.add(source, outcome),
                Err(difference) => differences.push(difference),
            }
        }
        // Each query is asked both as a graph and as a table would, and counts once.
        for query in &requests.panels {
            let range = comparison.compare(&Request::Range(query.clone()), false);
            match (range, comparison.compare(&Request::Instant(query.clone()), false)) {
                (Ok((source, range)), Ok((_, instant))) => tally.panels.add(source, range.max(instant)),
                (Err(difference), _) | (_, Err(difference)) => differences.push(difference),
            }
        }
        println!("{title}, of {} queries: {tally:?}", requests.panels.len());
        let shown =
            differences.iter().take(20).map(|difference| String::from_iter(difference.chars().take(1200)));
        assert!(
            differences.is_empty(),
            "{} differ:\n{}",
            differences.len(),
            Vec::from_iter(shown).join("\n")
        );
        tally
    }
}
