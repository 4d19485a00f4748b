//! promprune in front of a store, and beside them stores that have the same scrapes raw. promprune's clock is
//! simulated, so an hour of rounds takes seconds.

use std::ops::RangeInclusive;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::scraper::{Labels, Scraper};
use crate::harness::{eventually, succeed};
use crate::query_api::store::{Kind, OWN_JOB, STATIC_LABEL, STORED_JOB, Store};
use crate::support::clock::Clock;
use crate::support::exporter::{Exporter, Folder};
use crate::support::promql::Series;
use crate::support::target::Target;

/// Times are in milliseconds.
pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
/// Between rounds. It is what Grafana takes a scrape interval to be.
pub const INTERVAL: i64 = 15 * SECOND;

const SPARSE_INTERVAL: i64 = 12 * MINUTE;

pub struct Scenario {
    /// The text of a rule file.
    pub rules: String,
    /// The labels that discovery gives the broker of this number.
    pub labels: fn(usize) -> Vec<(&'static str, String)>,
    /// The body of each broker in each round.
    pub rounds: Vec<Vec<String>>,
    /// So many rounds at the start are 12 minutes apart, so that a few fill a window of a day.
    pub sparse_rounds: usize,
    /// In so many rounds at the start the store scrapes the brokers itself.
    pub rounds_before_adoption: usize,
    /// The body of the store's other job in this round.
    pub other_job: fn(usize) -> String,
}

impl Scenario {
    fn time_until(&self, round: usize) -> i64 {
        let sparse = round.min(self.sparse_rounds);
        sparse as i64 * SPARSE_INTERVAL + (round - sparse) as i64 * INTERVAL
    }
}

pub struct Rig {
    pub exporter: Exporter,
    /// Has what promprune serves.
    pub store: Store,
    /// What answers from history are held to, since promprune evaluates as Prometheus does.
    pub raw_prometheus: Store,
    /// What forwarded answers are held to, if that is the kind of the store.
    pub raw_victoria_metrics: Option<Store>,
    /// By the number of the round, and one more.
    times: Vec<i64>,
    _brokers: Vec<Target>,
    _clock: Clock,
}

impl Rig {
    pub fn start(kind: Kind, scenario: &Scenario) -> Rig {
        let clock = Clock::new();
        // All of it lies in the stores' past, since VictoriaMetrics holds back the newest samples.
        clock.step_back(Duration::from_millis(
            (scenario.time_until(scenario.rounds.len()) + 5 * MINUTE) as u64,
        ));
        let start = (wall(&clock) / MINUTE + 1) * MINUTE;
        let time_of = |round: usize| start + scenario.time_until(round);

        let brokers = Vec::from_iter(scenario.rounds[0].iter().map(|_| Target::serving("")));
        let broker_scrapers = || {
            let scraper = |(number, broker): (usize, &Target)| {
                let labels =
                    stored_labels(STORED_JOB, &broker.address.to_string(), (scenario.labels)(number));
                Scraper::new(kind, labels)
            };
            Vec::from_iter(brokers.iter().enumerate().map(scraper))
        };
        let mut other_job = Scraper::new(kind, stored_labels("other", "other:8080", Vec::new()));
        let mut raw_series = Vec::new();
        let mut scrape_other_job = |round: usize| {
            other_job.scrape(&(scenario.other_job)(round), time_of(round) + 7 * SECOND);
            let series = other_job.take();
            raw_series.extend(series.clone());
            series
        };
        let store = Store::empty(kind);

        let mut raw = broker_scrapers();
        let mut before_adoption = broker_scrapers();
        let adoption = scenario.rounds_before_adoption;
        for (round, bodies) in scenario.rounds[..adoption].iter().enumerate() {
            scrape_all(&mut raw, bodies, time_of(round) + 2 * SECOND);
            scrape_all(&mut before_adoption, bodies, time_of(round) + 2 * SECOND);
            store.write(scrape_other_job(round));
        }
        let raw_series_end = time_of(adoption) + SECOND / 2;
        before_adoption.iter_mut().for_each(|scraper| scraper.end_missing_series(raw_series_end));
        if adoption > 0 {
            store.write(before_adoption.iter_mut().flat_map(Scraper::take).collect());
        }

        advance_to(&clock, time_of(adoption) - INTERVAL);
        let exporter = start_exporter(scenario, &brokers, &store, &clock);
        let mut pruned = Scraper::new(kind, stored_labels(STORED_JOB, "promprune:9779", Vec::new()));
        for (round, bodies) in scenario.rounds.iter().enumerate().skip(adoption) {
            brokers.iter().zip(bodies).for_each(|(broker, body)| broker.serve(body));
            advance_to(&clock, time_of(round) + SECOND);
            // After a long step the job scrapes by itself, and the scrape must not join that round.
            exporter.wait_until_idle();
            let asked = wall(&clock);
            let served = exporter.scrape_within(120.0).has(200, "").text;
            let time = recorded_time(&exporter, asked);
            scrape_all(&mut raw, bodies, time);
            pruned.scrape(&served, time);
            store.write([pruned.take(), scrape_other_job(round)].concat());
        }
        advance_to(&clock, time_of(scenario.rounds.len()));

        raw_series.extend(raw.iter_mut().flat_map(Scraper::take));
        // Prometheus then lists series as its blocks do, and not in the order in which they first came.
        raw_series.sort_by(|left, right| left.labels.cmp(&right.labels));
        let raw_victoria_metrics = (kind == Kind::VictoriaMetrics).then(|| holding(kind, &raw_series));
        let raw_prometheus = holding(Kind::Prometheus, &raw_series);
        let times = (0..=scenario.rounds.len()).map(time_of).collect();
        Rig { exporter, store, raw_prometheus, raw_victoria_metrics, times, _brokers: brokers, _clock: clock }
    }

    /// Both ends are whole multiples of the interval, shortly before the rounds of these numbers.
    pub fn times_of(&self, rounds: RangeInclusive<usize>) -> RangeInclusive<i64> {
        self.times[*rounds.start()]..=self.times[*rounds.end()]
    }

    /// The store of the same kind as promprune's that has the raw series.
    pub fn raw_store(&self) -> &Store {
        self.raw_victoria_metrics.as_ref().unwrap_or(&self.raw_prometheus)
    }
}

fn start_exporter(scenario: &Scenario, brokers: &[Target], store: &Store, clock: &Clock) -> Exporter {
    let group = |(number, broker): (usize, &Target)| json!({"targets": [broker.address], "labels": Value::from_iter((scenario.labels)(number))});
    let job = json!({
        "name": OWN_JOB, "rules": ["rules.yaml"], "timeout": "2m", "history": {"retention": "2d", "min_interval": "0s"},
        "static_configs": Vec::from_iter(brokers.iter().enumerate().map(group)),
    });
    let config = json!({"state_dir": "state", "prometheus": {"url": store.url()}, "jobs": [job]});
    let folder = Folder::new().with("rules.yaml", &scenario.rules).with("config.yaml", config.to_string());
    folder.serve_with(|command| {
        clock.attach(command).args(["--config", "config.yaml", "--listen", "127.0.0.1:0"])
    })
}

fn stored_labels(job: &str, instance: &str, discovered: Vec<(&str, String)>) -> Labels {
    let own =
        [("job", job), ("instance", instance), STATIC_LABEL].map(|(name, value)| (name, value.to_owned()));
    own.into_iter().chain(discovered).map(|(name, value)| (name.to_owned(), value)).collect()
}

fn scrape_all(scrapers: &mut [Scraper], bodies: &[String], time: i64) {
    scrapers.iter_mut().zip(bodies).for_each(|(scraper, body)| scraper.scrape(body, time));
}

fn holding(kind: Kind, series: &[Series]) -> Store {
    let store = Store::empty(kind);
    store.write(series.to_vec());
    store
}

fn wall(clock: &Clock) -> i64 {
    clock.wall().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// To within a second after `time`, unless that has passed.
fn advance_to(clock: &Clock, time: i64) {
    let seconds = u64::try_from(time - wall(clock)).unwrap_or(0).div_ceil(SECOND as u64);
    clock.advance(Duration::from_secs(seconds));
}

/// The time that history gave the round that was asked for.
fn recorded_time(exporter: &Exporter, asked: i64) -> i64 {
    let [since, until] = [asked / SECOND, (asked + MINUTE) / SECOND].map(|seconds| seconds.to_string());
    eventually("the round to be recorded", || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
        command.args([
            "history",
            &exporter.url,
            "up",
            "--format",
            "json",
            "--since",
            &since,
            "--until",
            &until,
        ]);
        let answer: Value = serde_json::from_str(&succeed(&mut command, "")).unwrap();
        Some((answer["data"]["result"][0]["values"][0][0].as_f64()? * 1000.0).round() as i64)
    })
}
