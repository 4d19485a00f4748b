//! Two hours of two brokers: as history has them, as the store has them, and as a raw Prometheus would.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use promprune::engine::{self, Engine, Framing, TargetLabels, Time};
use promprune::exposition::{Line, parse_line};
use promprune::history::{RuleFiles, RuleLog, Timestamp};
use promprune::model::{normalized_bound, parse_bound};
use promprune::promql::Options;
use promprune::serve::{Origin, Setup};
use serde_json::Value;
use tempfile::TempDir;

use super::store::{Samples, SeriesLabels, Store};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder};
use crate::support::http::{self, Page};
use crate::support::promql::{Series, Times, compare_series, evaluate, is_within};
use crate::support::recorded::{MINUTE, Rig, settings};
use crate::support::target::Closed;

/// The minute of the last round, which is now.
pub const NOW: i64 = 120;

pub const RULES: &str = r#"rules:
  - {name: total, aggregate: 'q_size{topic!=""}', by: [cluster], as: global_*}
  - name: topics
    aggregate: [q_backlog, q_sent_total]
    without: [instance]
    relabel_configs: [{source_labels: [topic], regex: '(.+)-partition-\d+', target_label: topic}]
  - {name: rest, drop: '{topic!=""}'}
"#;

/// They lose the backlog and the threads, and keep the size.
const EARLIER_RULES: &str = "rules: [drop: [q_backlog, q_threads]]\n";

/// In minutes.
#[derive(Clone, Debug)]
pub struct Story {
    pub history_starts: i64,
    /// Until then the store scraped the brokers itself.
    pub adoption: i64,
    /// Until then the earlier rules were in force.
    pub rules_change: i64,
    pub hole: Range<i64>,
    /// The name under which the store has the job.
    pub job: &'static str,
    pub has_store: bool,
}

impl Default for Story {
    fn default() -> Story {
        Story { history_starts: 60, adoption: 0, rules_change: 0, hole: 0..0, job: "a", has_store: true }
    }
}

pub struct World {
    pub exporter: Exporter,
    pub store: Store,
    pub raw: Samples,
    start: Timestamp,
    _state_dir: TempDir,
    pub brokers: [Closed; 2],
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub source: String,
    pub json: Value,
}

fn body(broker: i64, minute: i64) -> String {
    let mut partitions = vec![format!("orders-partition-{broker}"), format!("plain{broker}")];
    // A topic that is deleted, and a partition that moves.
    partitions.extend((broker == 0 && minute < 90).then(|| "gone-partition-0".to_owned()));
    partitions.extend((broker == minute / 50 % 2).then(|| "orders-partition-2".to_owned()));
    let mut body = format!("# TYPE q_threads gauge\nq_threads {}\n", 10 + broker + minute % 3);
    if minute < 20 {
        body += "# TYPE q_retired gauge\nq_retired 1\n";
    }
    for (name, kind) in
        [("q_backlog", "gauge"), ("q_size", "gauge"), ("q_lag", "gauge"), ("q_sent_total", "counter")]
    {
        body += &format!("# TYPE {name} {kind}\n");
        for (at, topic) in (1..).zip(&partitions) {
            let value = if kind == "counter" {
                minute * 60 * at
            } else {
                (minute * (at + 2) + broker * 7) % 23 + name.len() as i64
            };
            body += &format!("{name}{{cluster=\"c\",topic=\"{topic}\"}} {value}\n");
        }
    }
    let buckets = ["1", "+Inf"].map(|le| {
        format!("q_wait_bucket{{topic=\"plain{broker}\",le=\"{le}\"}} {}\n", minute * le.len() as i64)
    });
    body + "# TYPE q_wait histogram\n" + &buckets.concat()
}

/// As a Prometheus 3 stores a scrape, with these labels where a series lacks them.
fn scraped(body: &str, added: &[(&str, &str)]) -> BTreeMap<SeriesLabels, f64> {
    let sample = |line: &str| {
        let Line::Sample(sample) = parse_line(line.as_bytes()).unwrap() else { return None };
        let all = added.iter().copied().chain(sample.labels.iter()).chain([("__name__", &*sample.name)]);
        let mut labels =
            SeriesLabels::from_iter(all.map(|(name, value)| (name.to_owned(), value.to_owned())));
        labels.entry("le".to_owned()).and_modify(|le| *le = normalized_bound(parse_bound(le).unwrap()));
        Some((labels, sample.value))
    };
    body.lines().filter_map(sample).collect()
}

impl World {
    pub fn new(story: &Story) -> World {
        World::prepared(story, |_| ())
    }

    /// `prepare` gets the folder of the blocks before the exporter starts.
    pub fn prepared(story: &Story, prepare: impl FnOnce(&Path)) -> World {
        let brokers = [Closed::new(), Closed::new()];
        let instances = brokers.each_ref().map(|broker| broker.address.to_string());
        let job = |rules| {
            format!(
                "jobs: [{{name: a, targets: {instances:?}, rules: [{rules}], history: {{retention: 3h}}}}]\n"
            )
        };
        let folder = Folder::new().with("now.yaml", RULES).with("earlier.yaml", EARLIER_RULES);
        let [earlier, present] = ["earlier.yaml", "now.yaml"].map(|rules| {
            folder.write("config.yaml", job(rules));
            Setup::load(&Origin::File(folder.path("config.yaml"))).unwrap().jobs.remove(0)
        });
        let start = Timestamp(Timestamp::now().0 / 1000 * 1000) - MINUTE * NOW as u32;
        let mut rig = Rig::new(settings());
        let log = Arc::new(RuleLog::new("a", &rig.directory()));
        let mut engine = Engine::new(earlier.plan.clone(), engine::Options::default());
        let first_round = story.adoption.min(story.history_starts);
        let (mut raw, mut stored) = (Samples::default(), Samples::default());
        let monotonic = Instant::now();
        for minute in 0..=NOW {
            let time = start + MINUTE * minute as u32;
            let bodies = [0, 1].map(|broker| body(broker, minute));
            let spec = if minute < story.rules_change { &earlier } else { &present };
            if minute == first_round || (minute == story.rules_change && minute > first_round) {
                let files = || RuleFiles::new(&rig.directory()).list().unwrap().len();
                let before = files();
                log.note(time, &spec.record_of_rules);
                eventually("the rules are recorded", || files() > before);
                engine.reload(spec.plan.clone(), engine::Options::default());
            }
            if minute >= story.history_starts && !story.hole.contains(&minute) {
                rig.record(time, &[0, 1].map(|at| (instances[at].as_str(), Some(bodies[at].as_str()))));
            }

            let added = [("job", story.job), ("site", "east")];
            let others = format!("q_lag{{topic=\"theirs\"}} {minute}\nnode_load {}\nup 1\n", minute % 5);
            let mut unpruned = scraped(&others, &[("job", "node"), ("instance", "n"), ("site", "east")]);
            unpruned.extend(scraped("job:q_lag:max 1\n", &added));
            let mut pruned = unpruned.clone();
            for (instance, body) in instances.iter().zip(&bodies) {
                let added = [added[0], added[1], ("instance", instance)];
                unpruned.extend(scraped(&format!("{body}up 1\n"), &added));
                pruned.extend(scraped("promprune_target_up 1\n", &added));
            }
            if minute >= story.adoption {
                let now = Time {
                    wall: UNIX_EPOCH + Duration::from_millis(time.0 as u64),
                    monotonic: monotonic + time.since(start),
                };
                pruned.extend(scraped(&served(&mut engine, &instances, &bodies, now), &added));
                pruned.extend(scraped("up{instance=\"promprune\"} 1\n", &added));
            }
            stored.add(time.0, if minute < story.adoption { unpruned.clone() } else { pruned });
            raw.add(time.0, unpruned);
        }
        rig.wait_for_compaction();
        let Rig { state_dir, history, .. } = rig;
        drop(history);
        prepare(&state_dir.path().join("history/a"));
        let store = Store::start(stored);
        let prometheus = if story.has_store {
            format!("prometheus: {{url: '{}'}}\n", store.address)
        } else {
            String::new()
        };
        let exporter = folder.serve(&format!(
            "state_dir: {}\n{prometheus}{}",
            state_dir.path().display(),
            job("now.yaml")
        ));
        World { exporter, store, raw, start, _state_dir: state_dir, brokers }
    }

    /// In milliseconds.
    pub fn time(&self, minute: i64) -> i64 {
        self.start.0 + minute * 60_000
    }

    pub fn seconds(&self, minute: i64) -> String {
        (self.time(minute) / 1000).to_string()
    }

    pub fn range(&self, first: i64, last: i64) -> Times {
        Times::Range { start: self.time(first), end: self.time(last), step: 60_000 }
    }

    pub fn now(&self) -> Times {
        Times::Instant(self.time(NOW))
    }

    pub fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Response {
        Response::of(Page::of(self.exporter.request(&format!("/api/v1/{path}?{}", form(parameters)))))
    }

    pub fn ask(&self, query: &str, times: Times) -> Response {
        ask(&self.exporter, query, times)
    }

    /// Says how the series differ from the raw answer.
    pub fn compare(&self, series: &[Series], query: &str, times: Times) -> Result<(), String> {
        let raw = evaluate(query, times, &self.raw.source, &Options::default()).unwrap();
        compare_series(series, &raw.series, |got, wanted| is_within(1e-9, got, wanted))
    }

    /// Demands the raw answer, with data and without a warning, and gives its source.
    #[track_caller]
    pub fn source_of_raw_answer(&self, query: &str, times: Times) -> String {
        let response = self.ask(query, times);
        assert_eq!(
            (response.status, response.warnings()),
            (200, Vec::new()),
            "{query}: {}",
            response.json["error"]
        );
        assert!(!response.series().is_empty(), "{query} has no data");
        assert_eq!(self.compare(&response.series(), query, times), Ok(()), "{query}");
        response.source
    }
}

fn served(engine: &mut Engine, instances: &[String], bodies: &[String], now: Time) -> String {
    let round = engine.start_round(now);
    let read = |(instance, body): (&String, &String)| {
        round
            .reader(instance, &TargetLabels::instance(instance))
            .read(body.as_bytes(), Framing::Text)
            .unwrap()
    };
    let scrapes = Vec::from_iter(instances.iter().zip(bodies).map(read));
    let mut text = Vec::new();
    engine.commit(round, scrapes, now).write_to(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

pub fn form(parameters: &[(&str, &str)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish()
}

/// By POST, as Grafana does.
pub fn ask(exporter: &Exporter, query: &str, times: Times) -> Response {
    let (path, times) = match times {
        Times::Instant(time) => ("query", vec![("time", time)]),
        Times::Range { start, end, step } => {
            ("query_range", vec![("start", start), ("end", end), ("step", step)])
        }
    };
    let times = times.iter().map(|(name, time)| format!("&{name}={}", *time as f64 / 1000.0));
    let request = http::client().build().unwrap().post(format!("{}/api/v1/{path}", exporter.url));
    let body = form(&[("query", query)]) + &String::from_iter(times);
    Response::of(Page::of(request.header("Accept-Encoding", "gzip").body(body)))
}

impl Response {
    pub fn of(page: Page) -> Response {
        let source =
            page.headers.get("x-promprune-source").map_or("", |source| source.to_str().unwrap()).to_owned();
        Response { status: page.status, source, json: serde_json::from_str(&page.text).expect(&page.text) }
    }

    pub fn warnings(&self) -> Vec<String> {
        serde_json::from_value(self.json["warnings"].clone()).unwrap_or_default()
    }

    pub fn series(&self) -> Vec<Series> {
        let sample = |pair: &Value| {
            ((pair[0].as_f64().unwrap() * 1000.0).round() as i64, pair[1].as_str().unwrap().parse().unwrap())
        };
        let series = |series: &Value| Series {
            labels: serde_json::from_value(series["metric"].clone()).unwrap(),
            samples: series["values"]
                .as_array()
                .into_iter()
                .flatten()
                .chain(series.get("value"))
                .map(sample)
                .collect(),
        };
        self.json["data"]["result"].as_array().unwrap().iter().map(series).collect()
    }

    #[track_caller]
    pub fn fails(&self, status: u16, cause: &str) {
        let has_cause = self.json["error"].as_str().is_some_and(|error| error.contains(cause));
        assert!(self.status == status && self.json["status"] == "error" && has_cause, "{self:?}");
    }

    #[track_caller]
    pub fn warns(&self, cause: &str) {
        assert!(self.warnings().iter().any(|warning| warning.contains(cause)), "{self:?}");
    }
}
