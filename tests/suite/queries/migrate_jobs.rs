//! `migrate` never rewrites a query so that it loses the series of another job.

use serde_json::{Value, json};

use super::run::{read, run};
use crate::support::exporter::Folder;
use crate::support::target::{Target, response};

const SCRAPE: &str = "size{topic=\"a\"} 1\nsize{topic=\"b\"} 1\n";
/// The first can read the total `all_size`, and the second needs history.
const QUERIES: [&str; 2] = ["sum(size)", "max(size)"];

fn folder() -> Folder {
    Folder::new()
        .with("scrape.prom", SCRAPE)
        .with("rules.yaml", "rules: [{aggregate: size, by: [], as: all_*}]")
        .with("other.yaml", "rules: [{keep: size}]")
}

/// The outcome of each query, and all that was printed. A second run must change nothing.
#[track_caller]
fn migrate(folder: &Folder, flags: &str, queries: &[&str]) -> (String, String) {
    let panels = Vec::from_iter(queries.iter().map(|query| json!({"targets": [{"expr": query}]})));
    folder.write("d.json", json!({"panels": panels}).to_string());
    let (_, out, errors) = run(folder, &format!("migrate {flags} --format json --queries d.json --out once"));
    let report: Value = serde_json::from_str(&out).unwrap_or_else(|_| panic!("{errors}"));
    run(folder, &format!("migrate {flags} --queries once --out twice"));
    assert_eq!(read(folder, "twice/d.json"), read(folder, "once/d.json"));
    let outcomes = report["queries"].as_array().unwrap().iter().map(|it| it["outcome"].as_str().unwrap());
    (Vec::from_iter(outcomes).join(" "), out + &errors)
}

/// A config with the job `broker`, and the job `proxy` with these further keys.
fn with_config(broker: &Target, proxy: &Target, keys: &str) -> Folder {
    let config = format!(
        "state_dir: state
jobs:
  - {{name: broker, targets: ['{}'], rules: [rules.yaml], history: {{}}}}
  - {{name: proxy, targets: ['{}'], {keys}}}",
        broker.address, proxy.address
    );
    folder().with("config.yaml", config)
}

#[test]
fn the_targets_of_the_configs_other_jobs_show_what_a_rewrite_would_lose() {
    let broker = Target::serving(SCRAPE);
    for (body, keys, expected) in [
        ("threads 1\n", "rules: [other.yaml]", "rewritten history"),
        (SCRAPE, "rules: []", "history history"),
        (SCRAPE, "rules: [rules.yaml]", "rewritten left"),
        (SCRAPE, "rules: [rules.yaml], history: {}", "rewritten history"),
    ] {
        let proxy = Target::serving(body);
        let folder = with_config(&broker, &proxy, keys);
        let (outcomes, printed) = migrate(&folder, "--config config.yaml --job broker", &QUERIES);
        assert_eq!(outcomes, expected, "{keys}\n{printed}");
    }
}

#[test]
fn a_query_that_names_this_job_loses_nothing() {
    let (broker, proxy) = (Target::serving(SCRAPE), Target::serving(SCRAPE));
    let queries = [r#"sum(size{job="broker"})"#, r#"max(size{job="broker"})"#];
    let (outcomes, printed) =
        migrate(&with_config(&broker, &proxy, "rules: []"), "--config config.yaml --job broker", &queries);
    assert_eq!(outcomes, "rewritten history");
    assert!(!printed.contains("would lose"), "{printed}");
}

#[test]
fn a_job_that_is_not_fetched_is_judged_by_its_rules() {
    let (broker, proxy) = (Target::serving(SCRAPE), Target::serving(""));
    proxy.script(|_, out| out.write_all(&response("503 Service Unavailable", "", "")));
    let folder = with_config(&broker, &proxy, "rules: [other.yaml]");
    assert_eq!(
        migrate(&folder, "--config config.yaml --job broker --sample -", &QUERIES).0,
        "history history"
    );
    assert!(proxy.requests().is_empty());

    let (outcomes, printed) = migrate(&folder, "--config config.yaml --job broker", &QUERIES);
    assert_eq!(outcomes, "history history");
    assert!(printed.contains("which metrics job proxy has") && printed.contains("503"), "{printed}");
}

#[test]
fn a_rule_on_a_histogram_names_its_parts() {
    let (broker, proxy) = (Target::serving(""), Target::serving(""));
    let folder = with_config(&broker, &proxy, "rules: [other.yaml]");
    folder.write(
        "scrape.prom",
        "# TYPE size histogram\nsize_count{topic=\"a\"} 1\nsize_count{topic=\"b\"} 1\n",
    );
    let queries = ["sum(rate(size_count[5m]))", "max(rate(size_count[5m]))"];
    assert_eq!(
        migrate(&folder, "--config config.yaml --job broker --sample -", &queries).0,
        "history history"
    );
}

#[test]
fn the_report_names_a_job_that_was_not_fetched() {
    let (broker, proxy) = (Target::serving(SCRAPE), Target::serving("threads 1\n"));
    let folder = with_config(&broker, &proxy, "rules: []");
    for (flags, is_named) in [("--sample -", true), ("", false)] {
        let (outcomes, printed) =
            migrate(&folder, format!("--config config.yaml --job broker {flags}").trim(), &QUERIES);
        assert_eq!(outcomes, "rewritten history");
        assert_eq!(printed.contains("The job proxy was not fetched"), is_named, "{printed}");
    }
}

#[test]
fn a_query_that_another_jobs_rules_affect_takes_a_second_migration() {
    let (broker, proxy) = (Target::serving(SCRAPE), Target::serving("lag{topic=\"a\"} 1\nthreads 1\n"));
    let folder = with_config(&broker, &proxy, "rules: [other.yaml]");
    folder.write("other.yaml", "rules: [{aggregate: lag, by: [], as: all_*}]");
    let queries = ["sum(size) / sum(lag)", "sum(size) / sum(threads)"];
    let (outcomes, printed) = migrate(&folder, "--config config.yaml --job broker", &queries);
    assert_eq!(outcomes, "left rewritten");
    assert!(printed.contains("Migrate the output again, with --job proxy."), "{printed}");

    let (status, out, errors) =
        run(&folder, "migrate --config config.yaml --job proxy --queries once --out both");
    assert!(
        status == 0 && read(&folder, "both/d.json").contains("sum(all_size) / sum(all_lag)"),
        "{out}{errors}"
    );
    let (_, out, _) = run(&folder, "check --config config.yaml --job broker --queries once");
    assert!(out.contains("not checked against the rules of job proxy"), "{out}");
}

#[test]
fn the_queries_show_other_jobs_and_the_report_says_what_they_cannot_show() {
    let named = "--rules rules.yaml --history --sample - --job broker";
    let (outcomes, printed) = migrate(&folder(), named, &QUERIES);
    assert_eq!(outcomes, "rewritten history");
    assert!(printed.contains("1 new query would lose the series"), "{printed}");

    let queries = [r#"sum(size{job="broker"})"#, r#"sum(size{job="proxy"})"#, "sum(size)", "max(size)"];
    assert_eq!(migrate(&folder(), named, &queries).0, "rewritten undecided history history");
    assert_eq!(migrate(&folder(), named, &[r#"sum(size{job=~"broker|a-proxy"})"#]).0, "history");

    let (outcomes, printed) = migrate(&folder(), "--rules rules.yaml --job broker --sample -", &queries);
    assert_eq!(outcomes, "rewritten undecided left left");
    assert!(printed.contains("The job proxy has size too"), "{printed}");

    let (outcomes, printed) = migrate(&folder(), "--rules rules.yaml --sample -", &queries);
    assert_eq!(outcomes, "left left left left");
    assert!(printed.contains("say which is this one with --job NAME"), "{printed}");
}
