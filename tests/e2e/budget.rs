//! Each kind of flood, in front of a real Prometheus with the shipped alerts.
//!
//! `FLOOD_SERIES=1000000` gives floods of that size, which need the path of a release build in `TESTED_BINARY`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::harness::{Prometheus, Release, scrape_config};
use crate::support::exporter::Exporter;
use crate::support::flood::{COUNTERS, Flood, GAUGES, body};
use crate::support::target::{Target, ok};

const BUDGET: usize = 2000;
const CALM_ROUNDS: usize = 2;
const ROUNDS: usize = 7;

fn sum(body: &str, name: &str) -> f64 {
    let lines = body.lines().filter(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with('{')));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
}

fn check(flood: Flood, new_series: usize) {
    let count = |members| body(0, flood, members).lines().count();
    let new_members = new_series / (count(0..1) - count(0..0));
    // Each member lives for two rounds. A million names are the most that a body may have.
    let lifetime = if flood == Flood::Names { 1 } else { 2 };
    let members = |round: usize| {
        let end = (round + 1).saturating_sub(CALM_ROUNDS);
        end.saturating_sub(lifetime) * new_members..end * new_members
    };
    let bodies = Vec::from_iter((0..ROUNDS).map(|round| body(round, flood, members(round))));
    let target = Target::serving("");
    let responses = Vec::from_iter(bodies.iter().map(|body| ok(body)));
    let asked = AtomicUsize::new(0);
    target.script(move |_, out| out.write_all(&responses[asked.fetch_add(1, SeqCst).min(ROUNDS - 1)]));
    let keys = format!("targets: [{}], budget: {BUDGET}, limits: {{metric_names: 2000000}}", target.yaml());
    let exporter = Exporter::job(&keys);

    let interval = format!("{}s", 3 + new_series / 100_000);
    let config = json!({
        "global": {"scrape_interval": interval, "scrape_timeout": interval, "evaluation_interval": "1s"},
        "rule_files": [concat!(env!("CARGO_MANIFEST_DIR"), "/examples/monitoring/alerts.yml")],
        "scrape_configs": [scrape_config("a", exporter.address(), "/metrics")],
    });
    let prometheus = Prometheus::start(Release::Three, &config.to_string());
    (1..=ROUNDS).for_each(|round| drop(prometheus.wait_for(&format!("count_over_time(up[1h]) >= {round}"))));

    let value = |query: &str| prometheus.value(query).unwrap();
    assert_eq!(value("min_over_time(up[1h])"), 1.0);
    assert!(value("max_over_time(scrape_samples_scraped[1h])") <= BUDGET as f64);
    let head = prometheus.api("status/tsdb", &[])["headStats"]["numSeries"].as_u64().unwrap();
    assert!(head <= 2 * BUDGET as u64, "{head}");

    let times = Vec::from_iter(prometheus.query("up[1h]")[0].points.iter().map(|&(time, _)| time));
    let at = |round: usize, name: &str| value(&format!("sum({name} @ {})", times[round]));
    for (round, scraped) in bodies.iter().enumerate().skip(1) {
        for name in GAUGES {
            assert_eq!(at(round, name), sum(scraped, name), "{name} in round {round} of {flood:?}");
        }
        let staying = members(round).start..members(round - 1).end.max(members(round).start);
        let [before, after] = [round - 1, round].map(|round| body(round, flood, staying.clone()));
        for name in COUNTERS {
            let increase = at(round, name) - at(round - 1, name);
            assert_eq!(
                increase,
                sum(&after, name) - sum(&before, name),
                "{name} in round {round} of {flood:?}"
            );
        }
    }
    // Each of the broker's own series has a sample in every round.
    let whole =
        r#"count({__name__=~"mq_.+", rollup="", topic!="__other__", subscription!="__other__", session=""})"#;
    assert_eq!(
        value(&format!("min_over_time({whole}[{}s:1s])", (times[ROUNDS - 1] - times[0]) as u64)),
        365.0
    );

    let [alert] = &prometheus.query(r#"ALERTS{alertname="PrompruneFlood", alertstate="firing"}[1h]"#)[..]
    else {
        panic!("{flood:?} is not one alert");
    };
    let label = |name: &str| alert.labels.get(name).map_or("", String::as_str);
    assert_eq!(["metric", "label", "within"].map(label), flood.finding());
    assert!(alert.points[0].0 < times[CALM_ROUNDS + 2], "{alert:?}");
    println!(
        "{flood:?}: a head of {head} series, and the slowest scrape took {} s",
        value("max_over_time(scrape_duration_seconds[1h])")
    );
}

#[test]
fn prometheus_stays_small_and_right_through_each_flood_and_its_alert_names_the_offender() {
    match std::env::var("FLOOD_SERIES") {
        Ok(series) => Flood::ALL.into_iter().for_each(|flood| check(flood, series.parse().unwrap())),
        Err(_) => std::thread::scope(|scope| {
            for flood in Flood::ALL {
                scope.spawn(move || check(flood, 3000));
            }
        }),
    }
}
