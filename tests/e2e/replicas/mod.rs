//! Two replicas behind one Service, a Prometheus pair and a deduplicating VictoriaMetrics, through rolling
//! restarts and through every failure that the manual names.
//!
//! The API server, or the bucket, is down for 20 s, or for `E2E_OUTAGE_SECONDS`.

mod history;
mod network;
mod rig;
mod storage;

use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use self::rig::{COUNTERS, GAUGE, History, NAMESPACE, Rig, totals};
use self::storage::{INTERVAL, Storage, Stored};
use crate::harness::{eventually, now};
use crate::support::http::Page;

const ROLLING_RESTARTS: usize = 10;
/// The chart's `preStop` pause, in which the Service stops sending to a pod.
const PRE_STOP: Duration = Duration::from_millis(300);

#[test]
fn merged_counters_stay_true_through_rolling_restarts_and_failures() {
    let mut rig = Rig::start(History::Off);
    eventually("a holder", || rig.holder());
    step_and_compare(&mut rig);
    let storage = Storage::scraping(rig.service.front.address);
    wait_for_scrapes(&storage);

    // Each replaces both replicas, so each has at least one hand-over.
    for _ in 0..2 * ROLLING_RESTARTS {
        rig.add_replica();
        let mut old = rig.replicas.remove(0);
        rig.service.remove(old.exporter.address());
        std::thread::sleep(PRE_STOP);
        step_and_compare(&mut rig);
        old.exporter.signal("TERM");
        (0..3).for_each(|_| step_and_compare(&mut rig));
        assert!(old.exporter.wait().success());
    }
    wait_for_scrapes(&storage);
    for prometheus in &storage.pair {
        assert_eq!(prometheus.value("min_over_time(up[1h])"), Some(1.0), "a scrape failed");
    }
    let last_totals = &rig.truth.last().unwrap().1;
    for series in stored_counters(&storage, &rig) {
        let samples = series.samples();
        let increase: f64 = samples.windows(2).map(|pair| increase(pair[0].1, pair[1].1)).sum();
        assert_eq!(increase, last_totals[&key(&series)], "{:?}", series.metric);
    }

    for (name, failure) in FAILURES {
        let started = now();
        failure(&mut rig);
        rig.step_until("merged counters", |rig| {
            rig.holder().is_some() && !totals(&rig.scrape_service()).is_empty()
        });
        let recovered = now();
        rig.step_until("two more scrapes", |_| now() > recovered + 2.0 * INTERVAL as f64);
        println!("{name}: counters were back {:.1} s after it began", recovered - started);
    }
    wait_for_scrapes(&storage);
    assert_no_increase_exceeds_the_truth(&rig, &stored_counters(&storage, &rig));
    let gauge = storage.export(GAUGE)[0].samples();
    let longest_gap = gauge.windows(2).map(|pair| pair[1].0 - pair[0].0).fold(0.0, f64::max);
    println!("the longest time with no sample of the gauge was {longest_gap:.1} s");
    assert!(longest_gap <= 20.0);
}

/// The replicas see each state of the brokers, as the reference does, so their totals must be the same.
fn step_and_compare(rig: &mut Rig) {
    rig.step();
    // The first may share a round that began before the step.
    rig.scrape_service().has(200, GAUGE);
    // One that waits out a slow hand-over lacks the counters, and that is allowed.
    let served = eventually("merged counters", || {
        Some(totals(&rig.scrape_service().has(200, GAUGE))).filter(|totals| !totals.is_empty())
    });
    assert_eq!(served, rig.truth.last().unwrap().1);
}

type Failure = fn(&mut Rig);

const FAILURES: [(&str, Failure); 5] = [
    ("kill -9 of the holder", |rig| {
        let holder = eventually("a holder", || rig.holder());
        let killed = rig.replicas.remove(holder);
        killed.exporter.signal("KILL");
        rig.service.remove(killed.exporter.address());
        rig.add_replica();
    }),
    // It stays behind the Service, as a pod does until its probes have failed.
    ("a frozen holder", |rig| {
        let holder = eventually("a holder", || rig.holder());
        let frozen = rig.replicas.remove(holder);
        frozen.exporter.signal("STOP");
        let since = now();
        rig.step_until("its probes to fail", |_| now() > since + 10.0);
        rig.service.remove(frozen.exporter.address());
        rig.step_until("a successor with totals", |rig| !totals(&rig.scrape_service()).is_empty());
        rig.service.add(frozen.exporter.address());
        frozen.exporter.signal("CONT");
        assert_serves_no_old_totals(
            &frozen.exporter.get("/metrics"),
            &rig.replicas[0].exporter.get("/metrics"),
        );
        rig.replicas.push(frozen);
    }),
    ("a holder that is cut off", |rig| {
        let holder = eventually("a holder", || rig.holder());
        rig.replicas[holder].link.set_cut(true);
        rig.step_until("a successor", |rig| rig.holder() == Some(1 - holder));
        assert!(totals(&rig.replicas[holder].exporter.get("/metrics").has(200, GAUGE)).is_empty());
        rig.replicas[holder].link.set_cut(false);
        rig.step_until("it to forward", |rig| {
            !totals(&rig.replicas[holder].exporter.get("/metrics")).is_empty()
        });
    }),
    ("an outage of the API server", |rig| {
        let end = now() + outage_seconds();
        rig.kubernetes.stop_api_server();
        while now() < end {
            rig.step();
            rig.scrape_service().has(200, GAUGE);
            std::thread::sleep(Duration::from_millis(500));
        }
        assert!(rig.holder().is_none() && totals(&rig.scrape_service()).is_empty());
        rig.kubernetes.start_api_server();
    }),
    ("a deleted Lease", |rig| {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/promprune");
        rig.kubernetes.call(Method::DELETE, &path, &json!({}));
        rig.step_until("no holder", |rig| rig.holder().is_none());
    }),
];

fn outage_seconds() -> f64 {
    std::env::var("E2E_OUTAGE_SECONDS").map_or(20.0, |text| text.parse().unwrap())
}

/// The brokers stand still, so the answer has either no counters or the successor's.
fn assert_serves_no_old_totals(answer: &Page, successors: &Page) {
    assert!(totals(answer).is_empty() || totals(answer) == totals(successors), "{}", answer.text);
}

fn wait_for_scrapes(storage: &Storage) {
    let time = now();
    storage.pair.iter().for_each(|prometheus| prometheus.wait_for_scrapes(1, time));
}

/// Every merged counter, once VictoriaMetrics has a sample from after the brokers' last step.
fn stored_counters(storage: &Storage, rig: &Rig) -> Vec<Stored> {
    let (last_step, totals) = rig.truth.last().unwrap();
    let is_current =
        |series: &Stored| series.samples().last().is_some_and(|(time, _)| *time > last_step + 1.0);
    assert_eq!(totals.len(), 20);
    eventually("the samples to be stored", || {
        Some(storage.export(COUNTERS)).filter(|all| all.len() == totals.len() && all.iter().all(is_current))
    })
}

fn key(series: &Stored) -> (String, String) {
    (series.metric["__name__"].clone(), series.metric["topic"].clone())
}

/// What `rate()` makes of two samples in a row.
fn increase(earlier: f64, later: f64) -> f64 {
    if later < earlier { later } else { later - earlier }
}

/// A sample has the time at which its scrape began. Its fetch may be a time-out earlier or later.
fn assert_no_increase_exceeds_the_truth(rig: &Rig, counters: &[Stored]) {
    let mut resets = 0;
    for series in counters {
        let counter = key(series);
        for pair in series.samples().windows(2) {
            let [(from, earlier), (to, later)] = [pair[0], pair[1]];
            let slack = INTERVAL as f64;
            let truth = rig.true_total(&counter, to + slack) - rig.true_total(&counter, from - slack);
            assert!(increase(earlier, later) <= truth, "{counter:?}: {pair:?}, and the truth is {truth}");
            resets += usize::from(later < earlier);
        }
    }
    // The outage resets nothing, and each other failure resets once.
    assert!((counters.len()..=counters.len() * (FAILURES.len() - 1)).contains(&resets), "{resets} resets");
}
