//! What `promprune history` exports, in a real Prometheus.

use std::path::Path;
use std::process::Command;

use promprune::history::export::write_tsdb_block;
use promprune::history::{Metric, Sample, Series, Timestamp};
use promprune::model::MetricType;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Prometheus, Release, now, succeed};
use crate::support::exporter::{Exporter, Folder};
use crate::support::target::Target;

const ROUNDS: u32 = 130;

/// A partition moves between two brokers every 50 rounds. Also gives a time after each round.
fn recorded() -> ([Target; 2], Exporter, Vec<f64>) {
    let brokers = ["", ""].map(Target::serving);
    let addresses = brokers.each_ref().map(|broker| broker.address);
    let job = json!({"name": "broker", "targets": addresses, "history": {"min_interval": "0s"}});
    let exporter = Folder::new().serve(&json!({"state_dir": "state", "jobs": [job]}).to_string());
    let mut times = Vec::new();
    for round in 0..ROUNDS {
        let owner = round as usize / 50 % 2;
        brokers[owner]
            .serve(&format!("backlog{{topic=\"orders-partition-0\"}} 500\n{}", super::extra_lines(round)));
        brokers[1 - owner].serve(&format!("steady {round}\n"));
        exporter.get("/metrics").has(200, "");
        times.push(now());
    }
    (brokers, exporter, times)
}

fn export(exporter: &Exporter, folder: &Path, selector: &str, flags: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    succeed(command.current_dir(folder).args(["history", &exporter.url, selector]).args(flags), "")
}

fn ask(prometheus: &Prometheus, query: &str, time: f64) -> Vec<Value> {
    let mut data = prometheus.api("query", &[("query", query), ("time", &format!("{time:.3}"))]);
    let mut result = std::mem::take(data["result"].as_array_mut().unwrap());
    result.sort_by_key(Value::to_string);
    result
}

#[test]
fn a_block_gives_the_answers_that_history_gives() {
    let (_brokers, exporter, times) = recorded();
    let remote_read = json!([{"url": format!("{}/history/broker/read", exporter.url), "read_recent": true}]);
    // Only Prometheus 3 gets `le` as the block has it.
    let live = Prometheus::start(Release::Three, &json!({"remote_read": remote_read}).to_string());
    for release in Release::ALL {
        let folder = TempDir::new().unwrap();
        export(&exporter, folder.path(), "*", &["--format", "tsdb", "--out", "data"]);
        let after_export = now() + 0.01;
        let analysis =
            succeed(release.promtool().args(["tsdb", "analyze"]).arg(folder.path().join("data")), "");
        assert!(analysis.contains("Series: 16\n"), "{analysis}");

        let saved = Prometheus::start_in(release, "{}", folder);
        for &time in times.iter().step_by(7).chain(&times[49..52]) {
            assert_eq!(ask(&saved, "sum(backlog)", time)[0]["value"][1], "500");
            for query in [
                r#"{job="broker"}"#,
                r#"{job="broker"}[1h]"#,
                r#"wait_bucket{le="1.0"}"#,
                r#"count by (instance) ({__name__=~"s.*|b.*",topic!="x"})"#,
            ] {
                let expected = ask(&live, query, time);
                assert!(!expected.is_empty(), "{query}");
                assert_eq!(ask(&saved, query, time), expected, "{release:?}: {query} at {time}");
            }
        }
        assert_eq!(ask(&saved, r#"{job="broker"}"#, after_export), [Value::Null; 0]);
        assert_eq!(saved.api("label/le/values", &[]), json!(["+Inf", "0.5", "1.0", "1e+06"]));
    }
}

#[test]
fn promtool_backfills_openmetrics_in_which_no_series_ends() {
    let (_brokers, exporter, _) = recorded();
    for release in Release::ALL {
        let folder = TempDir::new().unwrap();
        let text = export(&exporter, folder.path(), "up", &["--format", "openmetrics"]);
        std::fs::write(folder.path().join("up.txt"), text).unwrap();
        let backfill = ["tsdb", "create-blocks-from", "openmetrics", "up.txt", "data"];
        succeed(release.promtool().current_dir(&folder).args(backfill), "");
        let saved = Prometheus::start_in(release, "{}", folder);
        assert_eq!(saved.value("sum(sum_over_time(up[1h]))"), Some(f64::from(2 * ROUNDS)));
    }
}

#[test]
fn promtool_reads_every_time_and_value_of_a_block() {
    let mut dice = fastrand::Rng::with_seed(1);
    // Changes of the interval on both sides of each size that the encoding has.
    let changes = [13, 16, 19, 24].map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]);
    let intervals = changes.as_flattened().iter().flat_map(|change| [1, 1, 1 + change]).cycle();
    let mut time = Timestamp(1_767_225_600_000);
    let mut samples = Vec::new();
    for interval in intervals.take(500) {
        time.0 += interval;
        let any = f64::from_bits(dice.u64(..) & !(1 << 62));
        let values = [any, 0.0, -0.0, 5e-324, -5e-324, 1.0, 1.0f64.next_up(), f64::INFINITY, f64::NAN];
        samples.push(Sample::new(time, values[dice.usize(..values.len())]));
    }
    // Both spellings are one series to Prometheus 3.
    let series = |bound: &str, samples: &[Sample]| Series {
        metric: Metric { name: "wait_bucket".into(), metric_type: MetricType::Histogram },
        label_text: format!("{{le=\"{bound}\"}}").into(),
        samples: samples.to_vec(),
    };
    let former = [&samples[..200], &[Sample::stale(samples[200].time)]].concat();
    let all = [series("1", &former), series("1.00", &samples[200..])];

    for release in Release::ALL {
        let folder = TempDir::new().unwrap();
        write_tsdb_block(folder.path(), &all, time, time).unwrap();
        // promtool takes the folder for that of a server.
        std::fs::create_dir(folder.path().join("wal")).unwrap();
        let dump = succeed(release.promtool().args(["tsdb", "dump"]).arg(folder.path()), "");
        assert_eq!(dump.lines().count(), samples.len() + 1);
        for (line, sample) in dump.lines().zip(&samples) {
            let line = line.strip_prefix(r#"{__name__="wait_bucket", le="1.0"} "#).unwrap();
            let (value, time) = line.split_once(' ').unwrap();
            assert_eq!(time.parse(), Ok(sample.time.0));
            assert_eq!(value.parse::<f64>().unwrap().to_bits(), sample.encoded().to_bits(), "{line}");
        }
    }
}
