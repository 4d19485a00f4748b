//! What a budget has folded is still answered.

use std::fmt::Write;
use std::path::Path;

use super::compare::{Comparison, Outcome};
use super::grafana::Requests;
use super::published::{ROUNDS, path_in, replay};
use super::request::Request;
use super::rig::{Rig, Scenario};
use super::tally::Tally;
use crate::harness::{Kubernetes, grown};
use crate::query_api::store::with_each_store;
use crate::support::flood::{Flood, body};

fn scenario(budget: usize, rounds: Vec<Vec<String>>) -> Scenario {
    Scenario {
        rules: format!("budget: {budget}"),
        labels: |number| vec![("kubernetes_namespace", "mq".to_owned()), ("pod", format!("pod-{number}"))],
        rounds,
        sparse_rounds: 0,
        rounds_before_adoption: 0,
        other_job: |round| format!("node_load1 {round}\n"),
    }
}

#[test]
fn queries_get_the_raw_answer_before_and_during_a_flood() {
    let round = |round: usize| {
        let members = if round < 14 { 0..0 } else { 0..700 };
        vec![body(round, Flood::Subscriptions, members.clone()), body(round, Flood::Names, members)]
    };
    let scenario = scenario(1000, (0..32).map(round).collect());
    let sources = [
        ("mq_topic_backlog", "stored"),
        (r#"mq_subscription_backlog{topic="t2"}"#, "stored"),
        ("sum by (topic) (mq_subscription_backlog)", "stored"),
        (r#"sum(rate(mq_subscription_acks_total{topic="t3"}[1m]))"#, "stored"),
        (r#"mq_subscription_backlog{subscription="x7"}"#, "history"),
        (r#"count(mq_subscription_backlog{topic="t3"})"#, "history"),
        ("max(mq_subscription_backlog)", "history"),
        (r#"rate(mq_subscription_acks_total{subscription=~"x1."}[1m])"#, "history"),
        ("mq_client_5", "history"),
    ];
    let selector = Some(r#"mq_subscription_backlog{topic="t3"}"#.to_owned());
    let requests = Requests {
        panels: sources.iter().map(|(query, _)| (*query).to_owned()).collect(),
        variables: [Request::LabelValues { selector, label: "subscription".to_owned() }].into(),
    };
    with_each_store(|kind| {
        let rig = Rig::start(kind, &scenario);
        let of_rounds = |rounds| Comparison { rig: &rig, range: rig.times_of(rounds), churn: None };
        let tally = Tally::of(&of_rounds(8..=32), "a flood", &requests);
        assert_eq!(
            [tally.panels.of(Outcome::Raw), tally.variables.of(Outcome::Raw)],
            [sources.len(), 1],
            "{tally:?}"
        );
        for (query, source) in sources {
            let request = Request::Range(query.to_owned());
            assert_eq!(
                of_rounds(26..=32).compare(&request, false),
                Ok((source.to_owned(), Outcome::Raw)),
                "{query}"
            );
            assert_eq!(of_rounds(10..=12).compare(&request, false).unwrap().0, "stored", "{query}");
        }
    });
}

/// With no rules, and a tenth of the scrape's series as the budget.
fn replay_on_a_tenth(scrape: &str, dashboards: &Path, least_with_data: usize) {
    let series = scrape.lines().filter(|line| !line.starts_with('#') && !line.is_empty()).count();
    println!("{series} series");
    let scenario = scenario(series / 10, grown(scrape, ROUNDS).into_iter().map(|body| vec![body]).collect());
    with_each_store(|kind| replay(kind, &scenario, &[dashboards.to_owned()], least_with_data));
}

#[test]
#[ignore = "needs API_SERVER_DASHBOARDS, the file k8s-system-api-server.json of dotdc/grafana-dashboards-kubernetes"]
fn a_kubernetes_api_server_on_a_tenth_of_its_series() {
    let cluster = Kubernetes::start();
    let kubectl = |arguments: &[&str]| {
        let output = cluster.kubectl().args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    // As a cluster's controllers would. A tenth of an idle server's series is less than its names and buckets.
    let kinds = kubectl(&["api-resources", "--verbs=list", "--output=name"]).trim().replace('\n', ",");
    kubectl(&["get", &kinds, "--all-namespaces"]);
    kubectl(&["get", &kinds]);
    kubectl(&["get", &kinds.replace("componentstatuses,", ""), "missing", "--ignore-not-found"]);
    replay_on_a_tenth(&cluster.metrics(), &path_in("API_SERVER_DASHBOARDS"), 8);
}

#[test]
#[ignore = "needs RABBITMQ_SCRAPE, a file with a broker's /metrics/per-object, and RABBITMQ_DASHBOARDS, the file \
            RabbitMQ-Overview.json, or its folder, of rabbitmq/rabbitmq-server"]
fn rabbitmq_on_a_tenth_of_its_series() {
    let scrape = std::fs::read_to_string(path_in("RABBITMQ_SCRAPE")).unwrap();
    replay_on_a_tenth(&scrape, &path_in("RABBITMQ_DASHBOARDS"), 20);
}

/// Istio's standard metrics, for 40 services of which each calls three others.
fn mesh() -> String {
    let mut families = [
        "requests_total counter",
        "request_duration_milliseconds histogram",
        "request_bytes histogram",
        "response_bytes histogram",
    ]
    .map(|header| format!("# TYPE istio_{header}\n"));
    let workload = |side: &str, number: usize| {
        format!(
            r#"{side}_app="w{number}",{side}_workload="w{number}",{side}_workload_namespace="n{}""#,
            number % 4
        )
    };
    for (source, hop) in (0..40).flat_map(|source| [1, 7, 18].map(|hop| (source, hop))) {
        let destination = (source + hop) % 40;
        let service = format!("w{destination}.n{}.svc.cluster.local", destination % 4);
        for (reporter, code) in [("source", 200), ("source", 503), ("destination", 200)] {
            let labels = format!(
                r#"{},{},destination_service="{service}",reporter="{reporter}",response_code="{code}",request_protocol="http",connection_security_policy="mutual_tls""#,
                workload("source", source),
                workload("destination", destination)
            );
            let requests = (source + 1) * hop * if code == 200 { 80 } else { 8 };
            writeln!(families[0], "istio_requests_total{{{labels}}} {requests}").unwrap();
            for (text, name) in families[1..].iter_mut().zip([
                "request_duration_milliseconds",
                "request_bytes",
                "response_bytes",
            ]) {
                for (bound, eighths) in [("1", 1), ("10", 3), ("100", 6), ("1000", 7), ("+Inf", 8)] {
                    writeln!(
                        text,
                        "istio_{name}_bucket{{{labels},le=\"{bound}\"}} {}",
                        requests / 8 * eighths
                    )
                    .unwrap();
                }
                writeln!(
                    text,
                    "istio_{name}_sum{{{labels}}} {}\nistio_{name}_count{{{labels}}} {requests}",
                    40 * requests
                )
                .unwrap();
            }
        }
    }
    families.concat()
}

#[test]
#[ignore = "needs ISTIO_DASHBOARDS, a folder with the mesh, service and workload dashboards of istio/istio"]
fn a_simulated_istio_mesh_on_a_tenth_of_its_series() {
    replay_on_a_tenth(&mesh(), &path_in("ISTIO_DASHBOARDS"), 20);
}
