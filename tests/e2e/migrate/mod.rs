//! A migrated dashboard gives, on pruned series, what the old one gives on raw series. Where it does not, `migrate`
//! has said so.

mod grafana;
mod outage;
mod servers;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use promprune::author::queries::{Collection, Role};
use promprune::simulate::{Cluster, Config};
use serde_json::json;

use crate::harness::{captured, strimzi_labels};
use crate::queries::generate;
use crate::support::exporter::Folder;
use grafana::{Answer, Grafana};
use servers::{Job, Servers};

const ROUNDS: usize = 4;

/// How many queries that have data had each outcome.
#[derive(Debug, Default)]
struct Tally {
    outcomes: BTreeMap<String, usize>,
}

impl Tally {
    fn with_data(&self) -> usize {
        self.outcomes.values().sum()
    }

    /// Those that give the raw answer from what is stored, or that are said to get it from history.
    fn answered(&self) -> usize {
        ["unchanged", "rewritten", "history"].iter().filter_map(|outcome| self.outcomes.get(*outcome)).sum()
    }
}

fn compare(servers: &Servers, dashboards: &Path) -> Tally {
    let out = tempfile::tempdir().unwrap();
    let report = servers.migrate(dashboards, out.path());
    let [old, new] = [dashboards, out.path()].map(|path| Collection::load(&[path], None).unwrap());
    assert_eq!(old.queries.len(), new.queries.len());
    let (mut tally, mut unreported) = (Tally::default(), Vec::new());
    for document in &old.documents {
        let mut grafana = Grafana { time: &servers.time, range: &servers.range, variables: BTreeMap::new() };
        for at in document.queries.clone() {
            let (old, new, outcome) = (&old.queries[at], &new.queries[at], &report["queries"][at]["outcome"]);
            let (raw, pruned) = (grafana.ask(&servers.raw, old), grafana.ask(&servers.pruned, new));
            if old.place.kind == Role::Variable {
                grafana
                    .variables
                    .insert(old.place.name.clone(), raw.keys().last().cloned().unwrap_or_default());
            }
            let is_equal = agree(&raw, &pruned, old.text.as_ref().unwrap().contains('['));
            if !is_equal && (outcome == "unchanged" || outcome == "rewritten") {
                unreported
                    .push(format!("{outcome}: {:?}\n  {:?}\n  {raw:?}\n  {pruned:?}", old.text, new.text));
            }
            if !raw.is_empty() {
                *tally.outcomes.entry(outcome.as_str().unwrap().to_owned()).or_default() += 1;
            }
        }
    }
    println!("{}: all queries {}, those with data {tally:?}", dashboards.display(), report["summary"]);
    let shown: Vec<String> = unreported.iter().take(10).map(|it| it.chars().take(1200).collect()).collect();
    assert!(unreported.is_empty(), "{} differ:\n{}", unreported.len(), shown.join("\n"));
    tally
}

fn agree(raw: &Answer, pruned: &Answer, has_range: bool) -> bool {
    // A rate is not extrapolated below 0, which shortens that of a young counter by the range's spare millisecond.
    let tolerance = if has_range { 0.02 } else { 1e-9 };
    let is_close = |(a, b): (&f64, &f64)| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * a.abs().max(1.0)
    };
    raw.keys().eq(pruned.keys()) && raw.values().zip(pruned.values()).all(is_close)
}

fn simulated(pack: &str, split_partition_label: bool) -> Servers {
    let mut cluster = Cluster::new(Config {
        topics: 16,
        brokers: 2,
        namespaces: 2,
        split_partition_label,
        ..Config::default()
    });
    let round = |_| {
        cluster.advance(Duration::from_secs(60));
        vec![cluster.body(0), cluster.body(1)]
    };
    let labels = |number| vec![("pod", format!("broker-{number}"))];
    Servers::start(&Job { name: "broker", pack, labels, rounds: (0..ROUNDS).map(round).collect() })
}

fn our_dashboard_and_generated_queries_keep_their_answers(pack: &str, split_partition_label: bool) {
    let servers = simulated(pack, split_partition_label);
    let ours = compare(&servers, Path::new("examples/dashboards"));
    assert_eq!((ours.with_data(), ours.answered()), (13, 13), "{ours:?}");

    let mut random = fastrand::Rng::with_seed(u64::from(split_partition_label));
    let mut queries: Vec<_> = (0..250).map(|_| generate::query(&mut random)).collect();
    // The packs keep this family only as a total, so some queries on it must be rewritten.
    let on_size = queries.iter().filter(|query| query.contains("pulsar_storage_size"));
    let on_logical_size: Vec<_> =
        on_size.map(|query| query.replace("storage_size", "storage_logical_size")).collect();
    queries.extend(on_logical_size);
    let panels: Vec<_> = queries.iter().map(|query| json!({"targets": [{"expr": query}]})).collect();
    let folder = Folder::new().with("generated.json", json!({"panels": panels}).to_string());
    let generated = compare(&servers, &folder.path("generated.json"));
    assert!(generated.answered() * 100 >= generated.with_data() * 90, "{generated:?}");
    assert!(
        ["unchanged", "rewritten", "history"].iter().all(|it| generated.outcomes.contains_key(*it)),
        "{generated:?}"
    );
}

#[test]
fn answers_stay_with_pulsar_top() {
    our_dashboard_and_generated_queries_keep_their_answers("pulsar-top", false);
}

#[test]
fn answers_stay_with_pulsar() {
    our_dashboard_and_generated_queries_keep_their_answers("pulsar", true);
}

fn dashboards(variable: &str) -> std::path::PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}: see CONTRIBUTING.md")).into()
}

#[test]
#[ignore = "needs PULSAR_DASHBOARDS, the folder pulsar of lhotari/pulsar-grafana-dashboards"]
fn the_apache_charts_dashboards() {
    for (pack, fixture) in
        [("pulsar-top", "4.2.4-every-switch"), ("pulsar-top", "3.0.7"), ("pulsar", "4.2.4-every-switch")]
    {
        let labels = |number| vec![("kubernetes_pod_name", format!("broker-{number}"))];
        let rounds = captured(&format!("pulsar/{fixture}"), false, ROUNDS);
        println!("{pack} on Pulsar {fixture}");
        let tally = compare(
            &Servers::start(&Job { name: "broker", pack, labels, rounds }),
            &dashboards("PULSAR_DASHBOARDS"),
        );
        assert!(tally.with_data() > 150 && tally.answered() * 100 >= tally.with_data() * 98, "{tally:?}");
    }
}

#[test]
#[ignore = "needs STRIMZI_DASHBOARDS, the file strimzi-kafka.json of strimzi/strimzi-kafka-operator"]
fn strimzis_dashboards() {
    let labels = strimzi_labels;
    let job =
        Job { name: "kafka", pack: "kafka", labels, rounds: captured("kafka/broker-totals", true, ROUNDS) };
    let tally = compare(&Servers::start(&job), &dashboards("STRIMZI_DASHBOARDS"));
    assert!(tally.with_data() > 20, "{tally:?}");
}
