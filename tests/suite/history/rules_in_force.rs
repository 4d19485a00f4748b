//! History's record of the rules: what it holds, and the page that reads it.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use promprune::history::{RuleFiles, RuleLog, TimeRange, job_directory};
use promprune::memory::MemoryLimit;
use promprune::query_check::{History, Job, Targets};
use promprune::rules::{self, Action, Fold, FoldReason, Sum};

use super::serving::{EVERY_ROUND, config, start};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder};
use crate::support::recorded::read;
use crate::support::target::Target;

fn files(exporter: &Exporter) -> RuleFiles {
    RuleFiles::new(&job_directory(&exporter.folder.path("state"), "a"))
}

fn wait_for_files(exporter: &Exporter, count: usize) {
    eventually("the rules are recorded", || {
        exporter.get("/metrics");
        files(exporter).list().unwrap().len() == count
    });
}

fn from_record(text: &str) -> anyhow::Result<Job> {
    Job::from_record(text, &MemoryLimit::default())
}

#[test]
fn the_page_explains_series_by_the_rules_of_their_time() {
    let target = Target::serving("m 1\n");
    let keys = format!("targets: [{}]", target.yaml());
    let exporter = start("state_dir: state", &format!("{keys}, {EVERY_ROUND}"));
    wait_for_files(&exporter, 1);
    let page = exporter.get("/history/a?q=m%7B%7D").has(200, "Dropped by");
    assert!(!page.text.contains(r#"id="rules""#));

    exporter.folder.write("rules.yaml", "rules: [{name: everything, keep: '*'}]");
    wait_for_files(&exporter, 2);
    let page = exporter.get("/history/a?q=m%7B%7D").has(200, "Kept by").has(200, "The rules changed within");
    let link = page.text.split(r#"">See the time before"#).next().unwrap().rsplit('"').next().unwrap();
    let before = exporter.get(&format!("/history/a{}", link.replace("&#38;", "&"))).has(200, "Dropped by");
    assert!(!before.text.contains(r#"id="rules""#));

    let oldest = files(&exporter).list().unwrap()[0];
    let first_round = read(&exporter, "m").unwrap()[0].samples[0].time;
    let of_first_round = format!("/history/a?q=m%7B%7D&until={}", first_round.seconds());
    let path = exporter.folder.path(format!("state/history/a/rules/{oldest}"));
    std::fs::write(&path, "damaged").unwrap();
    exporter.get(&of_first_round).has(200, "does not match its checksum").has(200, "are the present ones");
    std::fs::remove_file(&path).unwrap();
    exporter.get(&of_first_round).has(200, "does not know the rules of that time");

    // While history is off, nothing follows the rules.
    exporter.folder.write("config.yaml", config("state_dir: state", &keys));
    wait_for_files(&exporter, 2);
    assert_eq!(files(&exporter).list().unwrap()[1].bytes(), 0);
}

#[test]
fn a_record_has_no_address_or_secret_and_gives_the_same_job_again() {
    let target = Target::serving("m 1\n");
    let keys = format!(
        "static_configs: [{{targets: [{}], labels: {{zone: z}}}}], params: {{key: [hunter2]}}, \
         basic_auth: {{username: me, password: hunter2}}, {EVERY_ROUND}, metric_relabel_configs: [\
         {{source_labels: [a, 'no'], separator: , regex: '1.10', replacement: \"\\t: #\", target_label: b}}, \
         {{action: hashmod, source_labels: [a], modulus: 3, target_label: c}}]",
        target.yaml()
    );
    let folder =
        Folder::new().with("rules.yaml", "rules: [use: ./more.yaml, use: pulsar-top, use: ./more.yaml]");
    let exporter = folder.with("more.yaml", "rules: [drop: x]").serve(&config("state_dir: state", &keys));
    wait_for_files(&exporter, 1);
    let files = files(&exporter);
    let text = String::from_utf8(files.read(files.list().unwrap()[0]).unwrap()).unwrap();
    assert!(!text.contains("hunter2") && !text.contains(&target.address.to_string()));

    let job = from_record(&text).unwrap();
    assert_eq!(job.to_record(), text);
    let config = promprune::serve::Origin::File(exporter.folder.path("config.yaml"));
    let spec = promprune::serve::Setup::load(&config).unwrap().jobs.remove(0);
    let meaning = |plan: &rules::Plan| {
        let rules = plan.rules.iter().map(|rule| format!("{:?}", (&rule.selectors, &rule.action, rule.pack)));
        Vec::from_iter(rules.chain(plan.merge_policies.iter().map(|policy| format!("{:?}", policy.merge))))
    };
    assert_eq!(meaning(&job.plan), meaning(&spec.plan));
}

#[test]
fn a_record_has_its_own_packs_and_tables_and_a_bad_one_is_refused() {
    let plan = rules::parse("mine.yaml", "rules: [use: zookeeper]").unwrap();
    let record: serde_json::Value = serde_json::from_str(&Job::new(plan.into(), None).to_record()).unwrap();
    let changed = |change: &dyn Fn(&mut serde_json::Value)| {
        let mut record = record.clone();
        change(&mut record);
        from_record(&record.to_string()).map_err(|error| error.to_string())
    };
    let job = changed(&|record| {
        record["rule_files"][1]["text"] = "rules: [{name: former, drop: x}]".into();
        record["tables"] = serde_json::json!([]);
    });
    let plan = job.unwrap().plan;
    assert_eq!(Vec::from_iter(plan.rules.iter().map(|rule| &rule.name)), ["former"]);
    assert!(plan.merge_policies.is_empty());

    let refusal = |change: &dyn Fn(&mut serde_json::Value)| changed(change).err().unwrap();
    assert!(refusal(&|record| record["version"] = 2.into()).contains("has version 2"));
    assert!(refusal(&|record| record["tables"] = 2.into()).contains("not a record"));
    let lacks_the_pack = refusal(&|record| drop(record["rule_files"].as_array_mut().unwrap().pop()));
    assert!(lacks_the_pack.contains(r#""zookeeper" is missing"#));
}

#[test]
fn the_first_version_of_the_record_opens() {
    let log = RuleLog::new("a", Path::new("tests/fixtures/history/rules-1"));
    let periods = log.periods(TimeRange::ALL).unwrap();
    assert_eq!(Vec::from_iter(periods.iter().map(|period| period.rules.is_some())), [false, true, false]);
    assert_eq!(periods[1].range.start.to_string(), "2026-01-01T00:00:00Z");

    let job = from_record(&log.text(periods[1].rules.unwrap()).unwrap()).unwrap();
    assert_eq!(job.name.as_deref(), Some("a"));
    assert_eq!(job.targets, Some(Targets::Merged));
    assert_eq!(job.target_labels, Some(["env".to_owned()].into()));
    assert_eq!(job.history, History::Retention(Duration::from_secs(6 * 60 * 60)));
    assert!(job.honor_labels && !job.keeps_timestamps);
    let [pasted, own, of_pack, ..] = &job.plan.rules[..] else { panic!("it has too few rules") };
    assert!(matches!(pasted.action, Action::Relabel(_)) && pasted.is_pasted);
    assert_eq!(own.name, "incident");
    assert_eq!(own.until, Some(UNIX_EPOCH + Duration::from_secs(1_767_312_000)));
    assert_eq!(of_pack.location.file, "zookeeper");
    assert!(job.plan.merge_policies.iter().any(|policy| policy.built_in));
}

#[test]
fn the_folds_of_a_record_open() {
    let folds = Job::folds_of_record(include_str!("../../fixtures/history/folds-1.json")).unwrap();
    let [Fold::Names(names), Fold::Values(values)] = &folds[..] else { panic!("{folds:?}") };
    assert_eq!(["mq_client_1", "mq_client_count"].map(|name| names.drops(name)), [true, false]);
    assert_eq!((values.reason, values.metrics["mq_acks_total"]), (FoldReason::Flood, Sum::SameIncrease));
    assert_eq!(Vec::from_iter(values.labels()), ["subscription", "consumer"]);
    assert!(values.within["topic"].contains("t3"));
}
