//! A query that `check --queries` calls unaffected must get the same answer from a real Prometheus
//! on raw and on pruned series.
//!
//! The simulator's scrapes are backfilled: the raw series into one stretch of time, and what each
//! rule set makes of them into a later one. So both sides hold the very same scrapes.

#[path = "../suite/queries/generate.rs"]
pub mod generate;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use promprune::author::queries::{self, Job, Sample, Targets, Verdict};
use promprune::author::suggest::suggest;
use promprune::engine::{Engine, Options, Time};
use promprune::exposition::{Line, parse_line};
use promprune::rules::{self, Plan};
use promprune::simulate::{Cluster, Config};

use crate::harness::{Prometheus, Release, succeed};

const SCRAPES: u64 = 48;
/// Longer than Prometheus looks back, since backfilled series have no stale markers.
const STEP_SECONDS: u64 = 600;
const START_SECONDS: u64 = 1_700_006_400;

const RULES: [&str; 12] = [
    "{use: pulsar}",
    "{use: pulsar-dashboards}",
    "{aggregate: '*', where: '> 50', by: [namespace]}",
    "{aggregate: pulsar_storage_size, by: [cluster], as: pulsar_rate_in}, {aggregate: '*', by: [topic], merge: min}",
    "{relabel: pulsar_rate_in, relabel_configs: [{target_label: __name__, replacement: pulsar_msg_backlog}]}",
    "{aggregate: '*', without: [partition]}",
    "{aggregate: '*', by: [cluster, namespace], merge: max}",
    "{keep: '{partition=\"1\"}'}, {drop: '{consumer_name!=\"\"}'}, {aggregate: '*', by: [topic]}",
    "{relabel: '*', relabel_configs: [{action: labeldrop, regex: partition|consumer_.*}]}",
    "{keep: pulsar_msg_backlog, where: '> 0'}, {drop: pulsar_msg_backlog}, {aggregate: pulsar_rate_*, by: [], as: all_*}",
    "{aggregate: '*', by: [namespace, topic], top: {count: 2, of: topic, rank_by: [pulsar_rate_in]}}",
    "{aggregate: '*', without: [partition], continue: true}, {drop: '{namespace=~\".*0\"}'}",
];

#[test]
fn unaffected_queries_get_the_same_answer() {
    let scrapes = scrapes(|_, _| {});
    let sample = Sample::parse(&scrapes[0]).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let texts: Vec<_> = (0..500).map(|_| generate::query(&mut random)).collect();
    let panels = generate::panels(&texts);
    let mut plans: Vec<_> = RULES.iter().map(|rules| plan(&format!("rules: [{rules}]"))).collect();
    let no_rules = Job::new(plan(""), None);
    plans.extend(
        panels
            .chunks(3)
            .take(8)
            .map(|some| plan(&suggest(&sample, some, &no_rules, SystemTime::now()).unwrap().yaml)),
    );

    let prometheus = backfilled(&scrapes, &plans);
    let raw: Vec<_> = texts.iter().map(|text| answer(&prometheus, text, 0)).collect();
    let (mut with_series, mut rightly_reported) = (0, 0);
    for (at, plan) in plans.iter().enumerate() {
        let job = [Job::new(Arc::clone(plan), Some(Targets::Separate))];
        let reports =
            [Some(&sample), None].map(|sample| queries::check(&panels, &job, sample, SystemTime::now()));
        for (query, (text, raw)) in texts.iter().zip(&raw).enumerate() {
            let verdicts = reports.each_ref().map(|report| report.queries[query].verdict);
            let pruned = answer(&prometheus, text, at + 1);
            if verdicts.contains(&Verdict::Unaffected) {
                assert!(
                    agree(raw, &pruned, 1e-9),
                    "rule set {at}, {verdicts:?}: {text}\n{raw:?}\n{pruned:?}"
                );
                with_series += usize::from(!raw.is_empty());
            } else {
                rightly_reported += usize::from(!agree(raw, &pruned, 1e-9));
            }
        }
    }
    println!("{with_series} unaffected answers had series; {rightly_reported} reported answers did differ");
    assert!(with_series > 500 && rightly_reported > 500);
}

#[test]
fn unaffected_rates_stay_within_a_tenth_during_churn() {
    let scrapes = scrapes(|cluster, scrape| {
        if scrape % 12 == 11 {
            cluster.move_partitions(0.3);
            cluster.churn_consumers(0.3);
        }
    });
    let sample = Sample::parse(&scrapes[0]).unwrap();
    let texts = ["", "namespace", "topic"]
        .map(|by| generate::COUNTERS.map(|counter| format!("sum by ({by}) (rate({counter}[425m]))")))
        .concat();
    let plan = plan("rules: [{aggregate: '*', by: [namespace, topic]}]");
    let prometheus = backfilled(&scrapes, std::slice::from_ref(&plan));
    let job = [Job::new(plan, Some(Targets::Separate))];
    let report = queries::check(&generate::panels(&texts), &job, Some(&sample), SystemTime::now());
    assert_eq!(report.count(Verdict::Unaffected), texts.len());
    for text in &texts {
        let (raw, pruned) = (answer(&prometheus, text, 0), answer(&prometheus, text, 1));
        assert!(!raw.is_empty() && agree(&raw, &pruned, 0.1), "{text}\n{raw:?}\n{pruned:?}");
    }
}

fn plan(yaml: &str) -> Arc<Plan> {
    Arc::new(rules::parse("rules.yaml", yaml).unwrap())
}

/// Successive bodies of one broker, cut down to the metrics that the queries read.
fn scrapes(mut event: impl FnMut(&mut Cluster, u64)) -> Vec<String> {
    let shape = Config { topics: 24, namespaces: 2, ..Config::default() };
    let mut cluster = Cluster::new(Config { split_partition_label: true, consumer_series: true, ..shape });
    let is_read =
        |line: &&str| generate::GAUGES.iter().chain(&generate::COUNTERS).any(|name| line.contains(name));
    let scrape = |number| {
        event(&mut cluster, number);
        cluster.advance(Duration::from_secs(60));
        cluster.body(0).split_inclusive('\n').filter(is_read).collect()
    };
    (0..SCRAPES).map(scrape).collect()
}

/// The time of a scrape. Stretch 0 holds the raw series.
fn seconds(stretch: usize, scrape: u64) -> u64 {
    START_SECONDS + (stretch as u64 * (SCRAPES + 1) + scrape) * STEP_SECONDS
}

fn backfilled(scrapes: &[String], plans: &[Arc<Plan>]) -> Prometheus {
    let mut history = String::new();
    let mut store = |body: &[u8], seconds: u64| {
        for line in body.split(|byte| *byte == b'\n') {
            let Line::Sample(mut sample) = parse_line(line).unwrap() else { continue };
            for (label, value) in [("job", "broker"), ("instance", "broker-0:8080"), ("pod", "broker-0")] {
                sample.labels.set(label, value);
            }
            writeln!(history, "{}{} {} {seconds}", sample.name, sample.labels, sample.value).unwrap();
        }
    };
    (0..).zip(scrapes).for_each(|(scrape, body)| store(body.as_bytes(), seconds(0, scrape)));
    for (at, plan) in plans.iter().enumerate() {
        let mut engine = Engine::new(Arc::clone(plan), Options::default());
        let start = Time::now();
        for (scrape, body) in (0..).zip(scrapes) {
            let now = start + Duration::from_secs(60 * scrape);
            let mut pruned = Vec::new();
            engine.scrape(body.as_bytes(), now).unwrap().1.write_to(&mut pruned).unwrap();
            store(&pruned, seconds(at + 1, scrape));
        }
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("history"), history + "# EOF\n").unwrap();
    let mut promtool = Release::Three.promtool();
    promtool.args([
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        "--max-block-duration=1000h",
        "history",
        "data",
    ]);
    succeed(promtool.current_dir(folder.path()), "");
    Prometheus::start_in(Release::Three, "{}", folder)
}

/// Each series' labels as text, and its value.
type Answer = BTreeMap<String, f64>;

fn answer(prometheus: &Prometheus, query: &str, stretch: usize) -> Answer {
    let time = seconds(stretch, SCRAPES - 1).to_string();
    let data = prometheus.api("query", &[("query", query), ("time", &time)]);
    let series = data["result"].as_array().unwrap().iter();
    series
        .map(|one| (one["metric"].to_string(), one["value"][1].as_str().unwrap().parse().unwrap()))
        .collect()
}

fn agree(raw: &Answer, pruned: &Answer, tolerance: f64) -> bool {
    let close =
        |(a, b): (&f64, &f64)| (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * a.abs().max(1.0);
    raw.keys().eq(pruned.keys()) && raw.values().zip(pruned.values()).all(close)
}
