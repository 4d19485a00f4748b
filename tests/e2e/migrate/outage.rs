//! Migrated alerts on `up` fire as the old ones did, also while no target answers. promtool judges.

use serde_json::{Value, json};

use crate::harness::{Release, succeed};
use crate::support::exporter::Folder;

/// What promprune's Prometheus stores, a sample a minute. Target `a` fails at minute 5, and `b` too at minute 10.
const STORED: [(&str, &str); 4] = [
    (r#"promprune_target_up{job="broker",instance="a",zone="east"}"#, "1x4 0x4 stale"),
    (r#"promprune_target_up{job="broker",instance="b",zone="west"}"#, "1x9 stale"),
    (r#"up{job="broker",instance="promprune"}"#, "1x9 0x200"),
    (r#"up{job="node",instance="n",zone="east"}"#, "1x210"),
];

/// Each alert, and its number of series at minutes 2, 7, 30 and 120.
const ALERTS: [(&str, [u32; 4]); 7] = [
    (r#"up{job="broker"} == 0"#, [0, 1, 2, 1]),
    (r#"up{job="broker", zone="west"} == 0"#, [0, 0, 1, 1]),
    (r#"count(up{job="broker"} == 0) >= 2"#, [0, 0, 1, 0]),
    ("up == 0", [0, 1, 2, 1]),
    (r#"up{zone="east"} == 0"#, [0, 1, 1, 0]),
    (r#"up{zone="north"} == 0"#, [0, 0, 0, 0]),
    (r#"up{zone="east"} == 1"#, [2, 1, 1, 1]),
];

#[test]
fn alerts_on_up_fire_while_every_target_is_down() {
    let rules = ALERTS.map(|(query, _)| json!({"alert": "A", "expr": query}));
    let folder = Folder::new()
        .with("alerts.json", json!({"groups": [{"name": "g", "rules": rules}]}).to_string())
        .with("rules.yaml", "rules: []")
        .with("scrape.prom", "m 1\n");
    let mut migrate = std::process::Command::new(env!("CARGO_BIN_EXE_promprune"));
    migrate.args(["migrate", "--rules", "rules.yaml", "--job", "broker", "--target-labels", "zone"]);
    migrate.args(["--sample", "scrape.prom", "--queries", "alerts.json", "--out", "new"]);
    succeed(migrate.current_dir(folder.path("")), "");

    let new: Value = serde_json::from_slice(&std::fs::read(folder.path("new/alerts.json")).unwrap()).unwrap();
    let mut cases = Vec::new();
    for (at, (_, counts)) in ALERTS.iter().enumerate() {
        let query =
            format!("count({}) or vector(0)", new["groups"][0]["rules"][at]["expr"].as_str().unwrap());
        for (time, count) in ["2m", "7m", "30m", "120m"].iter().zip(counts) {
            cases.push(
                json!({"expr": query, "eval_time": time, "exp_samples": [{"labels": "{}", "value": count}]}),
            );
        }
    }
    let series = STORED.map(|(series, values)| json!({"series": series, "values": values}));
    let test = json!({"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": cases}]});
    folder.write("test.json", test.to_string());
    for release in [Release::Two, Release::Three] {
        succeed(release.promtool().args(["test", "rules", "test.json"]).current_dir(folder.path("")), "");
    }
}
