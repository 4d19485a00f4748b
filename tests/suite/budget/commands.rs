//! `--budget` in `prune`, `analyze` and `check`.

use std::process::Command;

use super::watch::samples;
use crate::support::exporter::Folder;
use crate::support::flood::{Flood, body};

/// Whether it succeeded, its standard output, and its standard error.
fn run(folder: &Folder, arguments: &str) -> (bool, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    let output = command.args(arguments.split(' ')).current_dir(folder.path("")).output().unwrap();
    (
        output.status.success(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn folder() -> Folder {
    let odd = "mq_topic_backlog{namespace=\"n0\",topic=\"a|b\\\\.\\\"(\\n\"} 1000\n";
    Folder::new().with("scrape.prom", body(0, Flood::Topics, 0..200) + odd)
}

#[test]
fn the_rule_file_of_analyze_does_what_the_budget_does() {
    let folder = folder();
    let (_, rules, report) = run(&folder, "analyze --budget 300 scrape.prom");
    assert!(report.contains("the job is over its budget, which folds"), "{report}");
    folder.write("folds.yaml", &rules);
    let [by_budget, by_rules] = ["--budget 300", "--rules folds.yaml"].map(|flags| {
        let (is_ok, served, errors) = run(&folder, &format!("prune {flags} scrape.prom"));
        assert!(is_ok, "{errors}");
        samples(&served)
    });
    assert!((200..300).contains(&by_budget.len()) && by_budget.keys().any(|series| series.contains("a|b")));
    assert_eq!(by_rules, by_budget, "{rules}");
}

#[test]
fn a_budget_that_is_too_small_fails_each_command() {
    let folder = folder();
    for command in ["prune", "analyze", "check --sample"] {
        let (is_ok, _, errors) = run(&folder, &format!("{command} scrape.prom --budget 5"));
        assert!(!is_ok && errors.contains("the least that would do is 18"), "{errors}");
    }
}

#[test]
fn check_reports_the_queries_that_the_folds_change() {
    let folder = folder();
    let check = |query: &str, sample: &str| {
        folder.write("q.yaml", format!("groups: [{{name: g, rules: [{{alert: A, expr: '{query}'}}]}}]"));
        run(&folder, &format!("check --budget 300 --targets separate --queries q.yaml{sample}"))
    };
    for (query, is_changed) in [
        ("sum by (namespace) (mq_topic_backlog)", false),
        ("sum(rate(mq_topic_messages_total[5m]))", false),
        ("histogram_quantile(0.9, sum by (le) (rate(mq_topic_wait_bucket[5m])))", false),
        ("mq_requests_total", false),
        ("mq_topic_backlog > 5", true),
        ("sum(mq_topic_backlog > 5)", true),
        ("sum by (topic) (mq_topic_backlog)", true),
        ("max(mq_topic_backlog)", true),
        ("count(mq_topic_backlog)", true),
        ("sum(mq_topic_messages_total)", true),
        (r#"sum({__name__=~"mq_sub.*backlog", topic="t1"})"#, true),
    ] {
        let (is_ok, report, errors) = check(query, " --sample scrape.prom");
        assert_eq!(
            (is_ok, report.contains("the budget folds values of")),
            (!is_changed, is_changed),
            "{query}: {report}{errors}"
        );
    }
    let (is_ok, _, errors) = check("up", "");
    assert!(!is_ok && errors.contains("add --sample"), "{errors}");
}
