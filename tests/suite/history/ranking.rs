//! What changed? The ranking and PromQL, on the page and in the command.

use std::process::Command;

use promprune::history::export::Evaluated;
use promprune::history::{Reader, RuleLog, TimeRange, Timestamp};
use promprune::query_check::Job;
use serde_json::{Value, json};

use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::Page;
use crate::support::recorded::{MINUTE, Rig, files, settings};
use crate::support::target::Closed;

const RULES: &str = r#"
metrics:
  - {match: sent_total, merge: counter}
  - {match: age, merge: max, ignore: ['== 999']}
  - {match: size, merge: mean}
rules:
  - drop: 'lag{consumer!=""}'
  - {aggregate: ['backlog{zone!=""}', age, 'lag{log=""}'], by: [], as: global_*, continue: true}
  - {aggregate: age, where: '> 50', by: [], merge: count, as: old_partitions}
"#;

/// In the minutes from 10 to 14, each of 32 partitions of `quiet` adds 100, which is less than any other has.
fn body(minute: u32) -> String {
    let spike = if (10..15).contains(&minute) { 1 } else { 0 };
    let mut body = "backlog{cluster=\"c\"} 999999\n".to_owned();
    for partition in 0..32 {
        body += &format!("backlog{{zone=\"a\",topic=\"quiet-partition-{partition}\"}} {}\n", 100 * spike);
    }
    for topic in 0..30 {
        let change = [800, -800].get(topic).map_or(0, |change| change * spike);
        body += &format!("backlog{{zone=\"b\",topic=\"big-{topic}\"}} {}\n", 5000 + change);
    }
    let ages = [
        ("a-partition-0", 10, 70),
        ("a-partition-1", 20, 60),
        ("b", 0, 65),
        ("c", 40, 40),
        ("unknown", 999, 999),
    ];
    for (topic, usual, in_spike) in ages {
        body += &format!("age{{topic=\"{topic}\"}} {}\n", if spike == 1 { in_spike } else { usual });
    }
    for more in ["", ",consumer=\"c\"", ",log=\"l\""] {
        body += &format!("lag{{topic=\"a\"{more}}} {0}\nsize{{topic=\"a\"{more}}} {0}\n", 1 + spike);
    }
    // It is declared as Pulsar does, and `steady` starts again in minute 5.
    let steady = 600 * if minute < 5 { minute + 1000 } else { minute - 4 };
    let burst = 60 * minute + if minute >= 12 { 6000 } else { 0 };
    body + &format!(
        "# TYPE sent_total gauge\nsent_total{{topic=\"steady\"}} {steady}\nsent_total{{topic=\"burst\"}} {burst}\n"
    )
}

struct Incident {
    exporter: Exporter,
    rig_state: tempfile::TempDir,
    start: Timestamp,
    _target: Closed,
}

impl Incident {
    fn new() -> Incident {
        let start = Timestamp(Timestamp::now().0 / 1000 * 1000) - MINUTE * 20;
        let mut rig = Rig::new(settings());
        (0..20).for_each(|minute| rig.record(start + MINUTE * minute, &[("b:1", Some(&body(minute)))]));
        rig.wait_for_compaction();
        let record = Job::new(promprune::rules::parse("rules", RULES).unwrap().into(), None).to_record();
        std::sync::Arc::new(RuleLog::new("a", &rig.directory())).note(start, &record.into());
        let is_json = |path: &std::path::PathBuf| path.extension().is_some_and(|end| end == "json");
        eventually("the rules are recorded", || files(&rig.directory().join("rules")).iter().any(is_json));
        let Rig { state_dir, history, .. } = rig;
        drop(history);
        let target = Closed::new();
        let job =
            job(&format!("targets: ['{}'], rules: [rules.yaml], history: {{retention: 3h}}", target.address));
        let exporter = Folder::new()
            .with("rules.yaml", RULES)
            .serve(&format!("state_dir: {}\n{job}", state_dir.path().display()));
        Incident { exporter, rig_state: state_dir, start, _target: target }
    }

    fn until(&self) -> String {
        (self.start + MINUTE * 19).to_string()
    }

    /// What the command prints, or its error. The exporter and its files must give the same.
    fn command(&self, arguments: &[&str]) -> Result<String, String> {
        let [of_exporter, of_files] =
            [&self.exporter.url, self.rig_state.path().to_str().unwrap()].map(|source| {
                let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
                command.args(["history", source, "--until", &self.until()]).args(arguments).output().unwrap()
            });
        assert_eq!((of_exporter.status, &of_exporter.stdout), (of_files.status, &of_files.stdout));
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if of_exporter.status.success() {
            Ok(text(of_exporter.stdout))
        } else {
            Err(text(of_exporter.stderr))
        }
    }

    /// The total before and after, and each row's value with its change.
    fn ranking(&self, query: &str, label: &str) -> Value {
        let ranking: Value =
            serde_json::from_str(&self.command(&[query, "--by", label, "--format", "json"]).unwrap())
                .unwrap();
        let amount = |change: &Value| change["after"].as_f64().unwrap() - change["before"].as_f64().unwrap();
        let rows = ranking["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| json!([row["found"]["value"], amount(&row["change"])]));
        json!([ranking["total"]["before"], ranking["total"]["after"], Value::from_iter(rows)])
    }

    fn page(&self, parameters: &[(&str, &str)]) -> Page {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        self.exporter.get(&format!("/history/a?{}", query.extend_pairs(parameters).finish()))
    }
}

#[test]
fn topics_are_ranked_by_their_part_in_the_change_with_partitions_together() {
    let incident = Incident::new();
    let by_topic = json!([150_000.0, 153_200.0, [["quiet", 3200.0], ["big-0", 800.0]]]);
    for query in ["backlog", "global_backlog", "global_backlog{rollup='true'}", "backlog{zone!=''} * 1"] {
        assert_eq!(incident.ranking(query, "topic"), by_topic, "{query}");
    }
    assert_eq!(incident.ranking("backlog", "zone"), json!([150_000.0, 153_200.0, [["a", 3200.0]]]));
    assert_eq!(incident.ranking("sent_total", "topic"), json!([11.0, 111.0, [["burst", 100.0]]]));

    let table = incident.command(&["backlog", "--by", "topic"]).unwrap();
    let rows =
        Vec::from_iter(table.lines().skip(3).map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    assert_eq!(rows, ["100% 3.2k 0 3.2k quiet", "25% 800 5k 5.8k big-0", "-25% -800 145k 144k (all others)"]);
    assert!(table.contains(&format!("to 153k at {}", incident.start + MINUTE * 10)), "{table}");

    for typed in ["backlog", "global_backlog", "acklo"] {
        let page = incident.page(&[("q", typed)]).has(200, "What changed?");
        let first_row = page.text.split("id=\"ranked\"").nth(1).unwrap().split("</tr>").nth(1).unwrap();
        assert!(first_row.contains("<code>quiet</code>") && first_row.contains("100%"), "{first_row}");
    }
    incident.page(&[("q", "backlog"), ("by", "zone")]).has(200, "<code>a</code>");
}

#[test]
fn a_total_is_made_of_the_series_and_the_merge_that_its_rule_takes() {
    let incident = Incident::new();
    assert_eq!(incident.ranking("global_lag", "topic"), json!([1.0, 2.0, [["a", 1.0]]]));
    assert_eq!(incident.ranking("old_partitions", "topic"), json!([3.0, 3.0, []]));
    for query in ["age", "global_age"] {
        assert_eq!(
            incident.ranking(query, "topic"),
            json!([40.0, 70.0, [["a", 50.0], ["b", 65.0]]]),
            "{query}"
        );
    }
    let page = incident.page(&[("q", "global_age")]).has(200, "max(age{");
    assert!(!page.text.contains("All others") && !page.text.contains("Share"), "a maximum has no shares");
    incident.page(&[("q", "size")]).has(200, "3 series match");
}

#[test]
fn the_page_and_the_command_take_promql() {
    let incident = Incident::new();
    let printed = incident.command(&["sum by (zone) (backlog{zone='a'})", "--format", "json"]).unwrap();
    let series = &serde_json::from_str::<Value>(&printed).unwrap()["data"]["result"][0];
    assert_eq!(series["metric"], json!({"zone": "a"}));
    let at_spike = json!([(incident.start + MINUTE * 10).seconds(), "3200"]);
    assert!(series["values"].as_array().unwrap().contains(&at_spike), "{series}");
    incident.page(&[("q", "sum by (zone) (backlog)")]).has(200, "The query gives 3 series");
}

#[test]
fn what_cannot_be_answered_is_refused_with_the_reason() {
    let incident = Incident::new();
    for (arguments, reason) in [
        (&["backlog", "--by", "pod"][..], "no label pod. Rank by one of cluster, instance, job, topic, zone"),
        (&["back*", "--by", "topic"], "back* is not one metric"),
        (&["size", "--by", "topic"], "size is a mean or a quantile"),
        (&["global_size", "--by", "topic"], "global_size is not one metric"),
        (&["sum(backlog"], "cannot read the query at 1:"),
        (&["sum(backlog)", "--format", "openmetrics"], "take --format table or json"),
    ] {
        let error = incident.command(arguments).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
    incident.page(&[("q", "backlog"), ("since", "5h"), ("until", "4h")]).has(422, "past its retention of 3h");
    incident.page(&[("q", "backlog"), ("since", "2h"), ("until", "1h")]).has(422, "it reaches back only to");
}

#[test]
fn an_answer_whose_steps_pass_over_rounds_says_so() {
    let mut rig = Rig::new(settings());
    let start = Timestamp(1_000_000_000_000);
    let minutes = [0, 1, 2, 3, 10_000];
    minutes.iter().for_each(|&minute| rig.record(start + MINUTE * minute, &[("b:1", Some("m 1\n"))]));
    for (minutes, is_sampled) in [(3, false), (10_000, true)] {
        let range = TimeRange { start, end: start + MINUTE * minutes };
        let mut reader = Reader::new(rig.directory(), &rig.memory, range.end);
        let warnings = Evaluated::graph(&mut reader, "m", range).unwrap().warnings;
        assert_eq!(
            warnings.iter().any(|text| text.contains("evaluated every 300s")),
            is_sampled,
            "{warnings:?}"
        );
    }
}

#[test]
fn a_star_or_a_dash_in_a_topic_s_name_finds_the_topic() {
    let incident = Incident::new();
    incident.page(&[("q", "qui*")]).has(200, "32 series match");
    incident.page(&[("q", "big-29")]).has(200, "1 series match");
}
