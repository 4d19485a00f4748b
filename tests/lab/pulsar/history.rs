//! A real broker's series through history, against a Prometheus that stores them raw.

#[path = "../../e2e/history/lockstep.rs"]
mod lockstep;

use super::broker::Broker;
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
