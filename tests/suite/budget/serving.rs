//! A budget in a running exporter: its own series, its log, named targets and restarts.

use super::watch::samples;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::flood::{Flood, body};
use crate::support::target::Target;

const FINDING: &str = r#"promprune_budget_folded_series{label="subscription",metric="mq_subscription_*",reason="flood",within="topic=\"t3\""}"#;

fn flood(round: usize) -> String {
    body(round, Flood::Subscriptions, 0..2000)
}

#[test]
fn a_flood_is_named_once_for_a_job_and_for_a_named_target_and_its_fold_outlives_a_restart() {
    let target = Target::serving(&body(0, Flood::Subscriptions, 0..0));
    let state = Folder::new();
    let keys = format!("targets: [{}], budget: 0.5k", target.yaml());
    let config = format!("state_dir: '{}'\n{}", state.path("").display(), job(&keys));
    let paths = ["/metrics".to_owned(), format!("/metrics?target={}", target.address)];
    let scrape =
        |exporter: &Exporter| paths.each_ref().map(|path| samples(&exporter.get(path).has(200, "").text));

    let mut exporter = Folder::new().serve(&config);
    assert_eq!(scrape(&exporter).map(|served| served.len()), [369; 2]);
    for round in 1..=2 {
        target.serve(&flood(round));
        assert_eq!(scrape(&exporter).map(|served| (served.len(), served[FINDING])), [(372, 4000.0); 2]);
    }
    let finding = r#"a flood of the label subscription in mq_subscription_*{topic="t3"}"#;
    assert_eq!(exporter.log().matches(finding).count(), paths.len(), "{}", exporter.log());
    exporter.get("/").has(200, "the budget folds 4,000 series into __other__");
    exporter.signal("TERM");
    assert!(exporter.wait().success());

    target.serve(&flood(3));
    let other =
        r#"mq_subscription_acks_total{namespace="n3",rollup="true",subscription="__other__",topic="t3"}"#;
    let per_round = (0..2000).map(|id| id % 7 + 1).sum::<usize>() as f64;
    let served = scrape(&Folder::new().serve(&config));
    assert_eq!(served.map(|served| (served.len(), served[other])), [(372, 2.0 * per_round); 2]);
}

#[test]
fn the_exporters_own_series_count_and_a_budget_that_is_too_small_is_an_error() {
    let target = Target::serving(&body(0, Flood::Names, 0..0));
    let start = |budget| Exporter::job(&format!("targets: [{}], budget: {budget}", target.yaml()));
    let served = |budget| samples(&start(budget).get("/metrics").has(200, "").text).len();
    assert_eq!(served(369), 369);
    assert!(served(368) < 368 && served(22) <= 22);
    let exporter = start(21);
    let error =
        "a budget of 21 series is too small for the metric names alone: the least that would do is 22";
    exporter.get("/metrics").has(503, error);
    exporter.get("/").has(200, error);
    assert!(exporter.log().contains(error));
}
