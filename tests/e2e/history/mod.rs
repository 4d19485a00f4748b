//! History with the programs that read it, and on a disk that fails.

mod bucket;
mod disk;
mod export;
mod lockstep;
mod tools;

use std::time::Duration;

use promprune::simulate::{Cluster, Config};

use crate::harness::Release;
use lockstep::Lockstep;

/// What the simulator does not print: a histogram whose bounds Prometheus 3 rewrites, and odd values.
fn extra_lines(round: u32) -> String {
    let odd = ["NaN", "+Inf", "-0", "1e-300"][round as usize % 4];
    let buckets = [("0.5", 1), ("1", 3), ("1000000", 4), ("+Inf", 5)];
    let buckets =
        buckets.map(|(le, share)| format!("wait_bucket{{le=\"{le}\"}} {}\n", round * share)).concat();
    format!("# TYPE wait histogram\n{buckets}odd{{job=\"own\",text=\"a \\\"b\\\" \\\\ 订单\"}} {odd}\n")
}

fn gives_what_a_prometheus_stores_raw(release: Release) {
    let config = Config { topics: 12, brokers: 3, namespaces: 2, consumer_series: true, ..Config::default() };
    let mut cluster = Cluster::new(config);
    let mut lockstep = Lockstep::start(release, 3);
    for round in 0..18 {
        cluster.advance(Duration::from_secs(30));
        cluster.move_partitions(0.1);
        match round {
            7 => cluster.kill_broker(1),
            9 => cluster.adopt_orphans(),
            11 => lockstep.kill_exporter(),
            13 => cluster.replace_topics(0.3),
            _ if round % 4 == 0 => cluster.churn_consumers(0.2),
            _ => {}
        }
        let body = |broker| Some(cluster.body(broker)).filter(|body| !body.is_empty());
        lockstep.scrape(&[0, 1, 2].map(|broker| body(broker).map(|body| body + &extra_lines(round))));
    }
    let more = [
        "odd{@}",
        "wait_bucket{@}",
        r#"wait_bucket{@,le=~"1|1.0"}"#,
        "histogram_quantile(0.5, wait_bucket{@})",
    ];
    lockstep.compare("shop/prod-0", &more);
}

#[test]
fn history_gives_what_prometheus_2_stores_raw() {
    gives_what_a_prometheus_stores_raw(Release::Two);
}

#[test]
fn history_gives_what_prometheus_3_stores_raw() {
    gives_what_a_prometheus_stores_raw(Release::Three);
}
