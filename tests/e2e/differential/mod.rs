//! Our parsers and our relabelling against a real Prometheus 3, on generated input.
//!
//! `SEED=7 tests/e2e/run differential` tries other input.

mod reader;
mod regexes;
mod relabelling;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Path;
use fastrand::Rng;
use promprune::model::{Labels, NAME_LABEL};
use promprune::rules::{self, Action, Relabel};
use serde_json::{Value, json};

use crate::harness::{Prometheus, Release};

/// Series, with their names as `__name__`, and their values as text so that NaN equals itself.
type Stored = BTreeMap<Labels<'static>, String>;

fn rng() -> Rng {
    Rng::with_seed(std::env::var("SEED").map_or(0, |seed| seed.parse().unwrap()))
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A body, and the `metric_relabel_configs` with which it is scraped.
struct Case {
    body: Vec<u8>,
    relabel_configs: Vec<Value>,
}

impl Case {
    /// Writes each series with its position as its value.
    fn relabelling(series: &[Labels<'static>], relabel_configs: Vec<Value>) -> Case {
        let mut body = Vec::new();
        for (position, labels) in series.iter().enumerate() {
            let mut labels = labels.clone();
            let name = labels.remove(NAME_LABEL).unwrap();
            promprune::exposition::write_sample(&mut body, &name, &labels, position as f64);
        }
        Case { body, relabel_configs }
    }
}

/// Reads the configs as a pasted list.
fn compile(relabel_configs: &[Value]) -> Result<Vec<Relabel>, promprune::config::Error> {
    let text = json!({"metric_relabel_configs": relabel_configs}).to_string();
    let Action::Relabel(steps) = rules::parse("pasted", &text)?.rules.remove(0).action else {
        unreachable!()
    };
    Ok(steps)
}

/// What Prometheus would store if it relabelled as we do. Of series that collide, it keeps the first.
fn relabelled_by_us(series: &[Labels<'static>], steps: &[Relabel]) -> Stored {
    let mut stored = Stored::new();
    for (position, mut labels) in series.iter().cloned().enumerate() {
        if Relabel::apply_all(steps, &mut labels) {
            stored.entry(labels).or_insert(position.to_string());
        }
    }
    stored
}

/// What Prometheus stores for each case, or why its scrape fails.
fn scraped_by_prometheus(cases: &[Case]) -> Vec<Result<Stored, String>> {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let bodies: Arc<Vec<_>> = Arc::new(cases.iter().map(|case| case.body.clone()).collect());
    let answer = move |Path(at): Path<usize>| async move {
        ([("content-type", promprune::exposition::CONTENT_TYPE)], bodies[at].clone())
    };
    let routes = axum::Router::new().route("/{at}", axum::routing::get(answer));
    runtime.spawn(axum::serve(listener, routes).into_future());

    let job = |(at, case): (usize, &Case)| {
        let first = json!({"action": "labeldrop", "regex": "job|instance"});
        let last = json!({"target_label": "case", "replacement": at.to_string()});
        json!({
            "job_name": at.to_string(),
            "metrics_path": format!("/{at}"),
            "static_configs": [{"targets": [address]}],
            "honor_timestamps": false,
            "metric_relabel_configs": ([&[first], &case.relabel_configs[..], &[last]].concat()),
        })
    };
    let jobs: Vec<Value> = cases.iter().enumerate().map(job).collect();
    let global = json!({"scrape_interval": "10s", "scrape_timeout": "10s"});
    let config = json!({"global": global, "scrape_configs": jobs});
    let prometheus = Prometheus::start(Release::Three, &config.to_string());
    prometheus.wait_for(&format!("count(up{{case=\"\"}}) == {}", cases.len()));

    let mut results = vec![Ok(Stored::new()); cases.len()];
    for mut series in prometheus.query(r#"{case!=""}"#) {
        let at: usize = series.labels.remove("case").unwrap().parse().unwrap();
        let stored = results[at].as_mut().unwrap();
        stored.insert(series.labels.into_iter().collect(), series.points[0].1.to_string());
    }
    for target in prometheus.api("targets", &[])["activeTargets"].as_array().unwrap() {
        if target["health"] != "up" {
            let at: usize = target["scrapePool"].as_str().unwrap().parse().unwrap();
            results[at] = Err(target["lastError"].to_string());
        }
    }
    results
}

#[track_caller]
fn assert_none(differences: &[String]) {
    assert!(differences.is_empty(), "{} differences:\n{}", differences.len(), differences.join("\n"));
}
