//! `rate()` of merged counters in real time, while the cluster and the exporter change under it.
//!
//! Traffic is steady, so the true rate is known. Counters start with days of history, so one mishandled
//! reset would be thousands of times that rate.

use std::collections::BTreeSet;

use promprune::simulate::{Cluster, Config, Fault, Server, SharedCluster};
use serde_json::json;

use crate::harness::{Prometheus, Release, now, scrape_config};
use crate::support::exporter::{Exporter, Folder, job};

/// The range of each `rate()`, in seconds.
const WINDOW: f64 = 30.0;
const MERGED: &str = r#"global_pulsar_in_messages_total{job="slim"}"#;
/// The mistake that promprune exists to avoid, served beside the real thing to show that it would be caught.
const PLAIN_SUM: &str = r#"
rules:
  - {aggregate: pulsar_in_messages_total, by: [cluster], as: plain_*, merge: sum, continue: true}
"#;

fn steady_cluster(topics: usize, brokers: usize) -> SharedCluster {
    let config = Config { topics, brokers, namespaces: 1, noise: 0.0, ..Config::default() };
    let cluster = SharedCluster::new(Cluster::new(config));
    cluster.follow_clock(true);
    cluster
}

/// Kills an exporter, and starts another with its config at its address.
fn restart(exporter: &mut Exporter) -> Exporter {
    exporter.signal("KILL");
    exporter.wait();
    let address = exporter.address().to_string();
    let config = exporter.folder.path("config.yaml");
    Folder::new().serve_with(|command| command.args(["--listen", &address, "--config"]).arg(config))
}

/// An expression's highest value at any second of the test.
fn peak(expression: &str) -> String {
    format!("max_over_time(({expression})[15m:1s])")
}

fn rate(selector: &str) -> String {
    format!("rate({selector}[{WINDOW}s])")
}

/// By what share a rate may be off without any fault in the counter.
///
/// A sample is stamped when its scrape begins, but read from the broker up to a scrape's duration later, or
/// earlier if it shares a fetch. `rate()` then stretches the samples' span to the window.
fn timing_error(prometheus: &Prometheus) -> f64 {
    let slowest = prometheus.value("max(max_over_time(scrape_duration_seconds[15m]))").unwrap();
    0.01 + 2.0 * slowest / (WINDOW - 2.0 * Prometheus::INTERVAL)
}

/// The times of a series' samples, in milliseconds.
fn sample_times(prometheus: &Prometheus, selector: &str) -> Vec<BTreeSet<u64>> {
    let series = prometheus.query(&format!("{selector}[15m]"));
    series
        .iter()
        .map(|series| series.points.iter().map(|(time, _)| (time * 1000.0) as u64).collect())
        .collect()
}

#[test]
fn a_merged_rate_follows_the_raw_rates_through_churn_and_a_restart() {
    let cluster = steady_cluster(24, 2);
    let brokers = Server::start_all(&cluster).unwrap();
    let addresses: Vec<_> = brokers.iter().map(Server::address).collect();
    let mut exporter = Exporter::job(&format!("targets: {}, rules: [pulsar]", json!(addresses)));
    let jobs = json!([
        scrape_config("slim", exporter.address(), "/metrics"),
        {"job_name": "raw", "static_configs": [{"targets": addresses}]},
    ]);
    let servers = Release::ALL.map(|release| Prometheus::scraping(release, &jobs));
    let scrape = |time| servers.iter().for_each(|server| server.wait_for_scrapes(3, time));
    let churn_until = |end: f64| {
        while now() < end {
            cluster.update(|cluster| cluster.move_partitions(0.04));
            scrape(now() + Prometheus::INTERVAL);
        }
    };

    scrape(now());
    let first_full_window = now() + WINDOW;
    churn_until(first_full_window + 10.0);
    let restarted = now();
    let _successor = restart(&mut exporter);
    scrape(now());
    let unseen = now() - restarted + Prometheus::INTERVAL;
    churn_until(now() + WINDOW);

    let true_rate = cluster.snapshot().gauges().rate_in;
    for prometheus in &servers {
        let error = timing_error(prometheus);
        for name in ["global_pulsar_in_messages_total", "pulsar_in_messages_total", "pulsar_out_bytes_total"]
        {
            let merged = rate(&format!(r#"{name}{{job="slim"}}"#));
            let raw = rate(&format!(r#"{}{{job="raw"}}"#, name.trim_start_matches("global_")));
            let ratios = &prometheus.query(&format!("(sum({merged}) / sum({raw}))[15m:1s]"))[0].points;
            let ratios: Vec<_> = ratios.iter().filter(|(time, _)| *time >= first_full_window).collect();
            assert!(ratios.len() >= 30, "{name}: {ratios:?}");
            for &&(time, ratio) in &ratios {
                // Around a move, Prometheus extrapolates both of the partition's raw series, by about a scrape.
                let allowed = 2.0 * error + Prometheus::INTERVAL / WINDOW;
                // What flows while the exporter is away is never counted.
                let lost = if time > restarted { unseen / (WINDOW - Prometheus::INTERVAL) } else { 0.0 };
                assert!(
                    (1.0 - allowed - lost..=1.0 + allowed).contains(&ratio),
                    "{name}: {ratio} of the raw rate"
                );
            }
            let range = |before: bool| {
                let ratios = ratios.iter().filter(|(time, _)| (*time <= restarted) == before);
                ratios
                    .fold((f64::MAX, 0.0_f64), |(low, high), (_, ratio)| (low.min(*ratio), high.max(*ratio)))
            };
            println!("{name} over raw: {:.3?} before the restart, {:.3?} after", range(true), range(false));
        }
        let highest = prometheus.value(&peak(&rate(MERGED))).unwrap() / true_rate;
        assert!(highest <= 1.0 + error, "{highest} times the true rate");
    }
}

/// Ten brokers behind one exporter that finds them in a file, and two Prometheus servers.
struct Fleet {
    cluster: SharedCluster,
    brokers: Vec<Server>,
    exporter: Exporter,
    servers: [Prometheus; 2],
}

fn target_file(brokers: &[Server]) -> String {
    json!([{"targets": brokers.iter().map(Server::address).collect::<Vec<_>>()}]).to_string()
}

impl Fleet {
    fn start() -> Fleet {
        let cluster = steady_cluster(40, 10);
        let brokers = Server::start_all(&cluster).unwrap();
        let folder = Folder::new().with("brokers.json", target_file(&brokers)).with("mine.yaml", PLAIN_SUM);
        let exporter =
            folder.serve(&job("file_sd_configs: [{files: [brokers.json]}], rules: [./mine.yaml, pulsar]"));
        let jobs = json!([
            scrape_config("slim", exporter.address(), "/metrics"),
            scrape_config("self", exporter.address(), "/-/metrics")
        ]);
        let servers = Release::ALL.map(|release| Prometheus::scraping(release, &jobs));
        Fleet { cluster, brokers, exporter, servers }
    }

    /// Waits until both servers find the expression true, and have scraped once more.
    #[track_caller]
    fn wait_for(&self, expression: &str) {
        for server in &self.servers {
            server.wait_for(expression);
        }
        let time = now();
        self.servers.iter().for_each(|server| server.wait_for_scrapes(2, time));
    }
}

#[test]
fn ten_brokers_come_and_go_under_two_prometheus_servers() {
    let mut fleet = Fleet::start();
    let truth = fleet.cluster.snapshot();
    fleet.wait_for(&format!("count_over_time({MERGED}[1m]) >= 3"));
    let started = now();

    drop(fleet.brokers.remove(3));
    fleet.cluster.update(|cluster| cluster.kill_broker(3));
    fleet.wait_for("count(promprune_target_up == 0) == 1");
    fleet.cluster.update(Cluster::adopt_orphans);
    fleet.wait_for("global_pulsar_topics_count == 40");

    let added = fleet.cluster.update(Cluster::add_broker);
    fleet.brokers.push(Server::start(&fleet.cluster, added).unwrap());
    fleet.exporter.folder.write("brokers.json", target_file(&fleet.brokers));
    fleet.wait_for("sum(promprune_target_up) == 10 and count(promprune_target_up) == 10");

    fleet.exporter.folder.write("mine.yaml", format!("{PLAIN_SUM}  - drop: jvm_memory_*\n"));
    fleet.wait_for("absent(jvm_memory_bytes_used)");
    fleet.exporter.folder.write("mine.yaml", "rules:\n  - dorp: jvm_*\n");
    fleet.wait_for("promprune_config_last_reload_successful == 0");
    fleet.wait_for("absent(jvm_memory_bytes_used)");
    fleet.exporter.folder.write("mine.yaml", PLAIN_SUM);
    fleet.wait_for("jvm_memory_bytes_used");

    // Until here no member came back with increases to catch up on. Now one does.
    let flaky = &fleet.brokers[0];
    let flaky_rate = format!(r#"pulsar_broker_rate_in{{instance="{}"}}"#, flaky.address());
    let flaky_rate = fleet.servers[0].wait_for(&flaky_rate)[0].points[0].1;
    let went_away = now();
    flaky.set_fault(Some(Fault::CutAfter(20_000)));
    fleet.wait_for("count(promprune_target_up == 0) == 1");
    flaky.set_fault(None);
    fleet.wait_for("sum(promprune_target_up) == 10");
    let catch_up = flaky_rate * (now() - went_away) / (WINDOW - Prometheus::INTERVAL);

    let stopped = now();
    let _successor = restart(&mut fleet.exporter);
    let running_again = now();
    fleet.wait_for(&format!("resets({MERGED}[15m]) == 1"));
    fleet.wait_for(&format!("timestamp({MERGED}) > {}", running_again + WINDOW / 2.0));

    let true_rate = truth.gauges().rate_in;
    for prometheus in &fleet.servers {
        let error = timing_error(prometheus);
        let rates = &prometheus.query(&format!("{}[15m:1s]", rate(MERGED)))[0].points;
        for &(time, rate) in rates {
            let allowed = true_rate * (1.0 + error) + if time > went_away { catch_up } else { 0.0 };
            assert!(rate <= allowed, "{rate}/s where the truth is {true_rate}/s, {:.0} s in", time - started);
        }
        let highest = rates.iter().fold(0.0_f64, |highest, (_, rate)| highest.max(rate / true_rate));
        assert!(highest >= 0.9 - error, "the merged counter misses traffic: {highest}");

        let topics = prometheus.query(&peak(&rate("pulsar_in_messages_total")));
        assert_eq!(topics.len(), 10);
        for topic in topics {
            let name = &topic.labels["topic"];
            let rate = topic.points[0].1;
            let true_rate = truth.topics()[name].rate_in;
            // Each of the four partitions counts whole messages.
            let allowed = (true_rate + 4.0 / WINDOW) * (1.0 + error) + catch_up;
            assert!(rate <= allowed, "{name}: {rate}/s where the truth is {true_rate}/s");
        }

        let plain = prometheus.value(&peak(&rate("plain_pulsar_in_messages_total"))).unwrap() / true_rate;
        assert!(plain > 100.0, "a plain sum should have spiked, but reached {plain} times the true rate");
        println!("peak rate over the true rate: {highest:.3} merged, {plain:.0} as a plain sum");

        // A scrape that began up to an interval before the stop may have been cut off by it.
        let running = |&time: &u64| {
            let time = time as f64 / 1000.0;
            time > started && !(stopped - Prometheus::INTERVAL..running_again).contains(&time)
        };
        let scrapes: BTreeSet<u64> =
            sample_times(prometheus, r#"up{job="slim"}"#).remove(0).into_iter().filter(running).collect();
        let survivors: Vec<String> =
            fleet.brokers[1..9].iter().map(|broker| broker.address().to_string()).collect();
        let survivors = format!(r#"jvm_threads_current{{instance=~"{}"}}"#, survivors.join("|"));
        for (selector, count) in [(survivors.as_str(), 8), (MERGED, 1), ("pulsar_rate_in", 10)] {
            let series = sample_times(prometheus, selector);
            assert_eq!(series.len(), count, "{selector}");
            for times in series {
                let gaps: Vec<_> = scrapes.difference(&times).collect();
                assert!(gaps.is_empty(), "{selector} is missing from the scrapes at {gaps:?}");
            }
        }
    }
}
