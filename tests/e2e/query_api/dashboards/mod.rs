//! An unedited dashboard gets the raw answer from promprune. The tests replay what Grafana would send.

mod budget;
mod compare;
mod grafana;
mod published;
mod request;
mod rig;
mod scraper;
mod tally;

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use promprune::simulate::{Cluster, Config};

use super::store::Kind;
use crate::queries::generate;
use crate::support::seeds;
use compare::{Comparison, Outcome};
use grafana::Requests;
use request::Request;
use rig::{INTERVAL, Rig, Scenario};
use tally::{Tally, requests_of};

const ROUNDS: usize = 40;
/// No query here looks back over more rounds.
const LONGEST_WINDOW: usize = 8;

const EXAMPLES: &str = "examples/dashboards";
const TOPICS: &str = "tests/e2e/query_api/dashboards/topics.json";

/// Has some of the brokers' names, and the owner of a namespace. Its values grow evenly, so that Prometheus and
/// VictoriaMetrics agree on their rates. One series ends.
fn other_job(round: usize) -> String {
    let mut body = "namespace_owner_info{namespace=\"shop/prod-0\",team=\"checkout\"} 1\n".to_owned();
    for name in ["pulsar_rate_in", "pulsar_storage_size", "pulsar_msg_backlog", "pulsar_in_messages_total"] {
        let topics = if name == "pulsar_rate_in" && round >= 30 { 1 } else { 2 };
        for topic in 1..=topics {
            let labels = format!(r#"cluster="west",namespace="shop/prod-0",topic="west.{topic}""#);
            writeln!(body, "{name}{{{labels}}} {}", (round + 10) * 30 * topic).unwrap();
        }
    }
    body
}

/// In the round `churn` partitions move, and some topics are deleted.
fn simulated(rounds_before_adoption: usize, churn: usize) -> Scenario {
    let mut cluster = Cluster::new(Config { topics: 16, brokers: 2, namespaces: 2, ..Config::default() });
    let round = |round| {
        if round == churn {
            cluster.move_partitions(0.2);
            cluster.replace_topics(0.3);
        }
        cluster.advance(Duration::from_millis(INTERVAL as u64));
        // Prometheus 3 stores this bound as `1.0`, and VictoriaMetrics as it is.
        let histogram = format!("# TYPE wait histogram\nwait_bucket{{le=\"1\"}} {round}\n");
        vec![cluster.body(0) + &histogram, cluster.body(1)]
    };
    // With so few named topics, the others are folded.
    let pack = include_str!("../../../../rules/pulsar-top.yaml");
    assert!(pack.contains("count: 500"));
    Scenario {
        rules: pack.replace("count: 500", "count: 2"),
        labels: |number| vec![("pod", format!("broker-{number}"))],
        rounds: (0..ROUNDS).map(round).collect(),
        sparse_rounds: 0,
        rounds_before_adoption,
        other_job,
    }
}

fn generated_queries() -> Requests {
    let query = |seed| generate::query(&mut fastrand::Rng::with_seed(seed)).replace("[55m]", "[2m]");
    let mut panels = Vec::from_iter(seeds(0..150).map(query));
    // The pack keeps this family only as a total, so some queries on it must be rewritten.
    panels.extend(panels.clone().iter().map(|query| query.replace("storage_size", "storage_logical_size")));
    Requests { panels: panels.into_iter().collect(), ..Requests::default() }
}

fn history_covers_the_range(kind: Kind) {
    const CHURN: usize = 27;
    let rig = Rig::start(kind, &simulated(0, CHURN));
    let churn = rig.times_of(CHURN..=CHURN + LONGEST_WINDOW + 1);
    let comparison = Comparison { rig: &rig, range: rig.times_of(ROUNDS - 20..=ROUNDS), churn: Some(churn) };
    let examples = Tally::of_dashboards(&comparison, Path::new(EXAMPLES));
    let topics = Tally::of_dashboards(&comparison, Path::new(TOPICS));
    let generated = Tally::of(&comparison, "generated", &generated_queries());
    for (tally, least) in [(&examples, 9), (&topics, 31), (&generated, 100)] {
        assert!(tally.panels.with_data() >= least, "{tally:?}");
        assert_eq!(tally.panels.of(Outcome::Warned), 0, "{tally:?}");
        assert_eq!(tally.variables.of(Outcome::Raw), tally.variables.with_data(), "{tally:?}");
    }
    assert!(topics.variables.with_data() >= 11, "{topics:?}");
    assert!(generated.panels.sources.keys().eq(["history", "rewritten", "stored"]), "{generated:?}");
}

#[test]
fn dashboards_get_the_raw_answer_with_prometheus() {
    history_covers_the_range(Kind::Prometheus);
}

#[test]
fn dashboards_get_the_raw_answer_with_victoria_metrics() {
    history_covers_the_range(Kind::VictoriaMetrics);
}

fn across_the_day_of_adoption(kind: Kind) {
    const ADOPTION: usize = 18;
    let rig = Rig::start(kind, &simulated(ADOPTION, ADOPTION - 4));
    let of_rounds = |rounds| Comparison { rig: &rig, range: rig.times_of(rounds), churn: None };
    let before = of_rounds(LONGEST_WINDOW + 2..=ADOPTION - 1);
    // Topics that lag for a moment take the second name until this round, and so start merged counters.
    const LAST_NEW_NAME: usize = ADOPTION + 8;
    let first_windows = Some(rig.times_of(ADOPTION..=LAST_NEW_NAME + LONGEST_WINDOW + 1));
    let across = Comparison { churn: first_windows.clone(), ..of_rounds(LONGEST_WINDOW + 2..=ROUNDS) };
    let after = Comparison { churn: first_windows, ..of_rounds(ADOPTION + LONGEST_WINDOW + 2..=ROUNDS) };
    for dashboards in [EXAMPLES, TOPICS].map(Path::new) {
        // A raw store would still list the topics that were deleted before this range.
        let panels = Requests { panels: requests_of(&after, dashboards).panels, ..Requests::default() };
        for tally in [Tally::of_dashboards(&before, dashboards), Tally::of(&after, "after adoption", &panels)]
        {
            assert!(tally.panels.with_data() >= 9, "{tally:?}");
            assert_eq!(
                tally.panels.of(Outcome::Warned) + tally.variables.of(Outcome::Warned),
                0,
                "{tally:?}"
            );
        }
        // Only a window that holds the adoption is whole in neither the store nor history.
        let tally = Tally::of_dashboards(&across, dashboards);
        assert!(tally.panels.of(Outcome::Raw) * 4 >= tally.panels.with_data() * 3, "{tally:?}");
        assert_eq!(tally.variables.of(Outcome::Warned), 0, "{tally:?}");
    }
    // These would count the raw series and its merged successor in full, and so double.
    for (function, doubles) in [("irate", true), ("rate", matches!(kind, Kind::VictoriaMetrics))] {
        let request = Request::Range(format!("sum({function}(pulsar_in_messages_total[2m]))"));
        let (_, outcome) = across.compare(&request, false).unwrap();
        assert_eq!(outcome == Outcome::Warned, doubles, "{function}");
    }
    Tally::of(&across, "generated", &generated_queries());
}

#[test]
fn dashboards_are_whole_across_the_day_of_adoption_with_prometheus() {
    across_the_day_of_adoption(Kind::Prometheus);
}

#[test]
fn dashboards_are_whole_across_the_day_of_adoption_with_victoria_metrics() {
    across_the_day_of_adoption(Kind::VictoriaMetrics);
}
