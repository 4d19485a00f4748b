//! A real broker's series through history, against a Prometheus that stores them raw.

#[path = "../../e2e/history/lockstep.rs"]
mod lockstep;

use std::time::Instant;

use super::broker::{Broker, STATS_PERIOD};
use super::traffic::Traffic;
use super::{PULSAR_4, SMALL};
use crate::harness::Release;
use crate::process::{get, run_folder};
use lockstep::Lockstep;

/// The broker's bodies are gathered first, so that it has stopped when the two sides must keep in step.
#[test]
fn gives_what_prometheus_stores_raw() {
    let broker = Broker::start(&run_folder("pulsar-history"), PULSAR_4, "");
    let mut traffic = Traffic::start(&broker, SMALL.topics, SMALL.partitioned_every);
    let mut bodies = Vec::new();
    for round in 0..12 {
        if round == 6 {
            traffic.unload();
        } else {
            traffic.send();
        }
        bodies.push(Some(get(&broker.metrics_url()).unwrap()));
    }
    drop(traffic);
    drop(broker);
    // The broker fails for a scrape.
    bodies.insert(9, None);

    for release in Release::ALL {
        let mut lockstep = Lockstep::start(release, 1);
        for (round, body) in bodies.iter().enumerate() {
            if round == 7 {
                lockstep.kill_exporter();
            }
            lockstep.scrape(std::slice::from_ref(body));
        }
        lockstep.compare("shop/stuck", &[r#"{@,__name__!~"scrape_.*"}"#]);
    }
}

/// Input for the benchmark's `--scrapes`. The broker works out its rates once for each scrape, as it does by default
/// with a scrape a minute.
#[test]
#[ignore = "it takes a quarter of an hour"]
fn scrapes_under_load() {
    let folder = run_folder("pulsar-load");
    let broker = Broker::start(&folder, PULSAR_4, "");
    let mut traffic = Traffic::with_busy(&broker, 80, 2, 60);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut previous = String::new();
    for round in 0..256 {
        let start = Instant::now();
        traffic.send_unevenly(&mut rng);
        std::thread::sleep(STATS_PERIOD.saturating_sub(start.elapsed()));
        let body = get(&broker.metrics_url()).unwrap();
        assert!(body != previous && body.contains("topic-79"));
        std::fs::write(folder.join(format!("scrape-{round:03}.prom")), &body).unwrap();
        previous = body;
    }
}
