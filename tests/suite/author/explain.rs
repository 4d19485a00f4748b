//! `promprune explain`.

use super::{HOSTILE, assert_has, run};
use crate::support::exporter::Folder;

const RULES: &str = r#"metrics:
  - {match: age, merge: max, ignore: [-1]}
rules:
  - {name: old, keep: '*', until: 2020-01-01}
  - {name: tests, drop: '{topic=~"test.*"}'}
  - {name: jvm, drop: jvm_*}
  - {name: tidy, relabel: '{pod!=""}', relabel_configs: [{action: labeldrop, regex: pod}]}
  - {name: trouble, keep: age, where: '> 100'}
  - {name: total, aggregate: [age, took], by: [], as: all_*, continue: true}
  - {name: topics, aggregate: [age, size], by: [topic], top: {count: 1, of: topic, rank_by: [size]}}
"#;

#[track_caller]
fn explain(arguments: &[&str], status: i32) -> String {
    run(
        &Folder::new().with("r.yaml", RULES),
        &[&["explain", "--rules", "r.yaml"], arguments].concat(),
        status,
    )
}

#[test]
fn each_rule_says_why() {
    let expected = r#"age{p="1",pod="x",topic="a"}

  no   keep: old (r.yaml:4)
       expired at 2020-01-01T00:00:00Z
  no   drop: tests (r.yaml:5)
       needs topic=~"test.*", but the value is "a"
  no   drop: jvm (r.yaml:6): it matches other metric names
  yes  relabel: tidy (r.yaml:7)
       matches {pod!=""}
       is now age{p="1",topic="a"}
  no   keep: trouble (r.yaml:8)
       matches age, but the value fails `where: > 100`
  yes  aggregate: total (r.yaml:9)
       matches age
       goes on to the next rules, as `continue` says
  yes  aggregate: topics (r.yaml:10)
       matches age
       no later rule sees it

It ends up in:
  all_age
       aggregated by total
       merge: max, from `metrics` at r.yaml:2
       ignores values == -1
  age{topic="a"}
       aggregated by topics
       or, while it is not in the `top`, age{topic="__other__"}
       merge: max, from `metrics` at r.yaml:2
       ignores values == -1
"#;
    assert_eq!(explain(&[r#"age{topic="a",p="1",pod="x"} 5"#], 0), expected);
}

#[test]
fn the_value_and_the_type_count() {
    let kept = ["the value passes `where: > 100`", "kept by trouble", "all_age", "already kept"];
    assert_has(&explain(&["age 500"], 0), &kept);
    assert_has(&explain(&["age"], 0), &["if   keep: trouble", "kept by trouble, if the value passes"]);
    assert_has(&explain(&["took_sum"], 0), &["passes through"]);
    let typed = explain(&["took_sum", "--type", "summary"], 0);
    assert_has(&typed, &["matches took\n", "all_took_sum", "merge: counter, from its TYPE, summary"]);
    assert_has(&explain(&[r#"size{quantile="0.5"}"#], 0), &["but is left out", "It is dropped."]);
}

#[test]
fn rules_after_the_one_that_decides_are_not_shown() {
    assert!(
        explain(&["jvm_threads"], 0)
            .ends_with("matches jvm_*\n       no later rule sees it\n\nIt is dropped.\n")
    );
}

#[test]
fn a_built_in_merge_is_traced_to_its_table() {
    let series = r#"pulsar_in_bytes_total{topic="t-partition-1"}"#;
    let printed = run(&Folder::new(), &["explain", "--rules", "pulsar", "--type", "gauge", series], 0);
    assert_has(&printed, &[r#"{rollup="true",topic="t"}"#, "merge: counter, from the built-in table"]);
}

#[test]
fn rules_read_the_job_that_is_given() {
    let folder = Folder::new()
        .with("pasted.yaml", "- {source_labels: [job], regex: a, action: drop}")
        .with("r.yaml", "rules: [drop: '{job=\"b\"}']");
    let explain = |job: &[&str], status| {
        run(
            &folder,
            &[&["explain", "--rules", "pasted.yaml", "--rules", "r.yaml", "up"], job].concat(),
            status,
        )
    };
    assert_has(&explain(&[], 1), &["give its value with --job NAME"]);
    assert_has(&explain(&["--job", "a"], 0), &["It is dropped."]);
    assert_has(&explain(&["--job", "b"], 0), &["matches {job=\"b\"}", "It is dropped."]);
    assert_has(
        &explain(&["--job", "c"], 0),
        &["changes nothing", "but the value is \"c\"", "passes through"],
    );
}

#[test]
fn odd_series_are_errors_or_text() {
    for series in ["", "# a", "age{topic=a}", "age{", "age many"] {
        assert_has(&explain(&[series], 1), &["error: cannot read"]);
    }
    assert!(!explain(&[&format!("age{{topic=\"{HOSTILE}\"}}")], 0).contains('\u{1b}'));
}

#[test]
fn a_target_s_shared_labels_stay() {
    let labels = ["env=prod", "job=broker", "zone=a"].map(|label| format!("--target-label={label}"));
    let printed = explain(&[&labels[0], &labels[1], &labels[2], "took 1"], 0);
    assert_has(&printed, &[r#"all_took{env="prod",job="broker"}"#]);
}
