//! Other projects' dashboards, on captures of real brokers. They are not in this repository.

use std::path::PathBuf;

use super::compare::{Comparison, Outcome};
use super::rig::{Rig, Scenario};
use super::tally::{Tally, requests_of};
use crate::harness::{captured, strimzi_labels};
use crate::query_api::store::{Kind, with_each_store};

/// The last five minutes, and before them a window, an offset and a look-back of five each.
pub const ROUNDS: usize = 84;
/// Some of the Pulsar dashboards have windows of a day. The counters must be large by its start, or VictoriaMetrics
/// takes them to have started there.
const SPARSE_ROUNDS: usize = 135;

pub fn path_in(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}: see CONTRIBUTING.md")).into()
}

/// Has a name that the brokers have too.
fn other_job(round: usize) -> String {
    format!("jvm_memory_bytes_used{{area=\"heap\"}} {}\n", 1000 + round)
}

pub fn replay(kind: Kind, scenario: &Scenario, dashboards: &[PathBuf], least_with_data: usize) {
    let rig = Rig::start(kind, scenario);
    let end = scenario.rounds.len();
    let comparison = Comparison { rig: &rig, range: rig.times_of(end - 20..=end), churn: None };
    for path in dashboards {
        let title = format!("{} with {kind:?}", path.display());
        let tally = Tally::of(&comparison, &title, &requests_of(&comparison, path));
        assert!(tally.panels.with_data() >= least_with_data, "{tally:?}");
        for counts in [&tally.panels, &tally.variables] {
            assert_eq!(counts.of(Outcome::Raw), counts.with_data(), "{tally:?}");
        }
    }
}

#[test]
#[ignore = "needs PULSAR_DASHBOARDS, the folder pulsar of lhotari/pulsar-grafana-dashboards, and \
            STREAMNATIVE_DASHBOARDS, dashboards.kubernetes of streamnative/apache-pulsar-grafana-dashboard"]
fn the_apache_charts_and_streamnatives_dashboards() {
    let dashboards = ["PULSAR_DASHBOARDS", "STREAMNATIVE_DASHBOARDS"].map(path_in);
    let scenario = Scenario {
        rules: "rules: [{use: pulsar-top}]".to_owned(),
        labels: |number| {
            vec![
                ("kubernetes_namespace", "pulsar".to_owned()),
                ("kubernetes_pod_name", format!("broker-{number}")),
            ]
        },
        rounds: captured("pulsar/4.2.4-every-switch", false, SPARSE_ROUNDS + ROUNDS),
        sparse_rounds: SPARSE_ROUNDS,
        rounds_before_adoption: 0,
        other_job,
    };
    with_each_store(|kind| replay(kind, &scenario, &dashboards, 150));
}

#[test]
#[ignore = "needs STRIMZI_DASHBOARDS, the file strimzi-kafka.json, or its folder, of strimzi/strimzi-kafka-operator"]
fn strimzis_dashboards() {
    let dashboards = [path_in("STRIMZI_DASHBOARDS")];
    let labels = strimzi_labels;
    let scenario = Scenario {
        rules: "rules: [{use: kafka}]".to_owned(),
        labels,
        rounds: captured("kafka/broker-totals", true, ROUNDS),
        sparse_rounds: 0,
        rounds_before_adoption: 0,
        other_job,
    };
    with_each_store(|kind| replay(kind, &scenario, &dashboards, 20));
}
