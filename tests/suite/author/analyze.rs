//! `promprune analyze`, with its three formats.

use std::collections::HashSet;

use promprune::exposition::{Line, parse_line};
use promprune::simulate::{Cluster, Config};
use serde_json::{Value, json};

use super::{HOSTILE, assert_has, run};
use crate::support::exporter::Folder;
use crate::support::target::Target;

const SCRAPE: &str = r#"lag{topic="a",p="0"} 0
lag{topic="a",p="1"} 2
lag{topic="a",p="2"} 0
lag{topic="b",p="0"} 4
lag{p="0", topic="b"} 5
# TYPE took histogram
took_bucket{le="1"} 0
took_bucket{le="+Inf"} 1
took_count 1
broken{ 1
up 1
"#;
const RULES: &str = "rules:
  - {name: total, aggregate: lag, by: [], as: all_*, continue: true}
  - {name: topics, aggregate: lag, by: [topic]}
  - {name: idle, drop: jvm_*}
  - {drop: took}
";

fn folder() -> Folder {
    Folder::new().with("in.prom", SCRAPE).with("r.yaml", RULES)
}

fn analyze(folder: &Folder, arguments: &[&str]) -> Value {
    serde_json::from_str(&run(folder, &[&["analyze", "--format", "json"], arguments].concat(), 0)).unwrap()
}

#[test]
fn json_has_families_labels_and_savings() {
    let found = analyze(&folder(), &["in.prom", "--rules", "r.yaml"]);
    assert_eq!(["series", "zero", "duplicates", "invalid_lines"].map(|key| &found[key]), [8, 3, 1, 1]);
    let labels = json!([
        {"name": "p", "values": 3, "series": 4, "adds": 2},
        {"name": "topic", "values": 2, "series": 4, "adds": 1},
    ]);
    assert_eq!(
        found["families"][0],
        json!({"name": "lag", "type": "untyped", "series": 4, "zero": 2, "labels": labels})
    );
    assert_eq!(
        (&found["families"][1]["type"], &found["families"][1]["series"]),
        (&json!("histogram"), &json!(3))
    );
    assert_eq!(found["labels"][0]["common_values"][0], json!({"value": "0", "series": 2}));

    let after = &found["after"];
    assert_eq!(after["series"], 4);
    assert_eq!(after["families"], json!({"lag": 3, "took": 0, "up": 1}));
    assert_eq!(after["unmatched"], json!([{"family": "up", "series": 1}]));
    let rules = after["rules"].as_array().unwrap().iter();
    let flows: Value = rules
        .map(|rule| json!([rule["name"], rule["series_in"], rule["series_out"], rule["saved"]]))
        .collect();
    assert_eq!(
        flows,
        json!([["total", 4, 1, -1], ["topics", 4, 2, 2], ["idle", 0, 0, 0], ["r.yaml:5", 3, 0, 3]])
    );
    assert_eq!(after["served"][0], json!({"family": "lag", "series": 2, "zero": 0, "labels": ["topic"]}));
}

#[test]
fn the_table_says_the_same() {
    let table = run(&folder(), &["analyze", "in.prom", "--rules", "r.yaml", "--limit", "2"], 0);
    let parts = [
        "8 series in 3 families",
        "37.5% of the series are zero",
        "warning: Unreadable lines left out: 1. The first is line 10",
        "  total            4    1     -1  aggregate: adds series\n",
        "  idle             0    0      0  drop: matches nothing\n",
        "  Total            8    4      4\n",
        "  lag          4      3  50.0%  50.0%  p (3), topic (2)\n",
        "… and 1 more",
    ];
    assert_has(&table, &parts);
}

/// The last number of each row of the table of rules, the total included.
fn savings(folder: &Folder, rules: &str) -> Vec<i64> {
    let printed = run(folder, &["analyze", "in.prom", "--rules", rules], 0);
    let rows = printed.lines().skip_while(|line| !line.starts_with("  Rule ")).skip(1);
    let saved =
        |row: &str| row.split("  ").filter_map(|cell| cell.trim().replace(',', "").parse().ok()).last();
    rows.take_while(|row| !row.is_empty()).map(|row| saved(row).expect(row)).collect()
}

#[test]
fn each_series_is_saved_by_one_rule() {
    let unlabel = "relabel: lag, relabel_configs: [{action: labeldrop, regex: p}]";
    let drop_named = "relabel: '*', relabel_configs: [{action: drop, source_labels: [__name__], regex: up}]";
    // After the rules, the largest saver first, come what passes through, any bad lines that a rule has counted, and the total.
    for (rules, expected) in [
        ("{drop: up, continue: true}, {drop: '*'}".to_owned(), &[9, 1, 0, -2, 8][..]),
        ("{drop: lag, continue: true}, {aggregate: lag, by: []}".to_owned(), &[4, -1, 0, 3]),
        ("{keep: 'lag{p=\"1\"}'}, {aggregate: lag, by: [], as: all}".to_owned(), &[2, 0, 0, 2]),
        ("{keep: lag, continue: true}, {drop: '*', where: '== 0'}".to_owned(), &[1, 0, 0, 1]),
        (format!("{{{unlabel}}}"), &[0, 2, 2]),
        (format!("{{{drop_named}}}, {{drop: took}}"), &[3, 1, 0, 4]),
    ] {
        let folder = folder().with("s.yaml", format!("rules: [{rules}]"));
        assert_eq!(savings(&folder, "s.yaml"), expected, "{rules}");
    }
}

#[test]
fn the_savings_of_every_pack_add_up_with_no_remainder() {
    let body = Cluster::new(Config { topics: 40, consumer_series: true, ..Config::default() }).body(0);
    let folder = Folder::new().with("in.prom", &body);
    for pack in promprune::rules::packs().iter().filter(|pack| pack.name.starts_with("pulsar")) {
        let found = analyze(&folder, &["in.prom", "--rules", pack.name]);
        let after = &found["after"];
        let number = |value: &Value| value.as_i64().unwrap();
        let rows = after["rules"].as_array().unwrap().iter().chain([&after["passed_through"]]);
        let saved: i64 = rows.map(|rule| number(&rule["saved"])).sum();
        assert_eq!(saved, number(&found["series"]) - number(&after["series"]), "{}", pack.name);
    }
}

#[test]
fn an_aggregate_that_misses_its_aim_says_so() {
    let scrape = format!("{SCRAPE}wait{{quantile=\"0.5\",p=\"0\"}} 1\n");
    let problems = |keys: &str| {
        let folder = Folder::new().with("in.prom", &scrape).with("r.yaml", format!("rules: [{{{keys}}}]"));
        analyze(&folder, &["in.prom", "--rules", "r.yaml"])["after"]["rules"][0]["problems"].to_string()
    };
    for (keys, expected) in [
        ("aggregate: wait, by: []", "1 series are quantiles"),
        ("aggregate: lag, without: [p, topc]", r#"no label \"topc\": did you mean \"topic\"?"#),
        ("aggregate: lag, by: [zone]", r#"no label \"zone\"""#),
        ("aggregate: lag, by: [p], top: {count: 1, of: p, rank_by: lga}", r#"no metric \"lga\": did you"#),
        ("aggregate: up, without: [p]", "merges nothing"),
    ] {
        assert_has(&problems(keys), &[expected]);
    }
    for keys in [
        "aggregate: wait, by: [], merge: max, as: worst",
        "aggregate: lag, without: [p, zone]",
        "aggregate: lag, by: [instance]",
        "aggregate: lag, by: [topics], relabel_configs: [{target_label: topics, replacement: a}]",
    ] {
        assert_eq!(problems(keys), "[]", "{keys}");
    }
}

#[test]
fn wide_characters_keep_the_columns_aligned() {
    let folder = folder().with("r.yaml", "rules: [{name: 订单, drop: up}, {name: abcd, drop: took}]");
    let table = run(&folder, &["analyze", "in.prom", "--rules", "r.yaml"], 0);
    assert_has(&table, &["  订单             1    0", "  abcd             3    0"]);
}

#[test]
fn durations_are_shown_as_prometheus_writes_them() {
    for (given, shown) in [("90d", "90d"), ("1y", "365d"), ("36h", "1d12h"), ("2w", "14d")] {
        let table = run(&folder(), &["analyze", "in.prom", "--retention", given], 0);
        assert_has(&table, &[&format!("every 30s and keeping {shown}.")]);
        assert_eq!(analyze(&folder(), &["in.prom", "--retention", given])["storage"]["retention"], shown);
    }
}

#[test]
fn what_is_no_duration_is_refused_with_what_to_write() {
    for flag in ["--interval", "--retention"] {
        for (given, advice) in [
            ("-5", "30s or 1m30s"),
            ("1e30", "30s or 1m30s"),
            ("30", "with its unit"),
            ("15days", "y, w, d, h, m, s and ms"),
            ("1.5h", "whole numbers"),
            ("999y", "292 years at most"),
            ("0s", "longer than 0"),
        ] {
            assert_has(&run(&folder(), &["analyze", "in.prom", &format!("{flag}={given}")], 2), &[advice]);
        }
    }
}

#[test]
fn an_expired_rule_is_not_blamed_on_its_selector() {
    let folder = folder().with("old.yaml", "rules: [{keep: lag, until: 2020-01-01T00:00:00Z}]");
    assert_has(&run(&folder, &["analyze", "in.prom", "--rules", "old.yaml"], 0), &["keep lag: expired\n"]);
}

#[test]
fn figures_agree_with_prune_and_with_counting_by_hand() {
    let body = Cluster::new(Config { topics: 40, consumer_series: true, ..Config::default() }).body(0);
    let folder = Folder::new().with("in.prom", &body);
    let found = analyze(&folder, &["in.prom", "--rules", "pulsar"]);
    let summary = format!("{} series in, {} out", found["series"], found["after"]["series"]);
    assert_has(&run(&folder, &["prune", "in.prom", "--rules", "pulsar"], 0), &[&summary]);
    let by_family = found["after"]["families"].as_object().unwrap().values().filter_map(Value::as_u64);
    assert_eq!(found["after"]["series"], by_family.sum::<u64>());

    for label in found["labels"].as_array().unwrap() {
        let without = |line: &str| {
            let Line::Sample(mut sample) = parse_line(line.as_bytes()).unwrap() else { return None };
            sample.labels.remove(label["name"].as_str().unwrap());
            Some(format!("{}{}", sample.name, sample.labels))
        };
        let left: HashSet<String> = body.lines().filter_map(without).collect();
        assert_eq!(label["adds"], found["series"].as_u64().unwrap() - left.len() as u64, "{label}");
    }
}

#[test]
fn the_estimate_follows_interval_and_retention() {
    let disk = |options: &[&str]| {
        analyze(&folder(), &[&["in.prom"], options].concat())["estimate"]["disk_bytes"].as_f64().unwrap()
    };
    assert!((1.9..2.0).contains(&(disk(&["--interval", "15s"]) / disk(&[]))));
    assert!((1.9..2.0).contains(&(disk(&["--retention", "30d"]) / disk(&[]))));
    run(&folder(), &["analyze", "in.prom", "--interval", "0s"], 2);
}

#[test]
fn a_url_gives_what_a_file_gives() {
    let target = Target::serving(SCRAPE);
    assert_eq!(
        analyze(&folder(), &[&format!("http://{}/metrics", target.address)]),
        analyze(&folder(), &["in.prom"])
    );
}

#[test]
fn several_targets_are_merged_unless_they_are_scraped_one_by_one() {
    let folder = folder().with("other.prom", "lag{topic=\"a\",p=\"0\"} 1\nup 1\n");
    let both = ["in.prom", "other.prom", "--rules", "r.yaml"];
    let merged = analyze(&folder, &both);
    let separate = analyze(&folder, &[&both[..], &["--targets", "separate"]].concat());
    assert_eq!(
        (&merged["series"], &merged["families"], &merged["labels"]),
        (&json!(10), &separate["families"], &separate["labels"])
    );
    let instance =
        merged["labels"].as_array().unwrap().iter().find(|label| label["name"] == "instance").unwrap();
    assert_eq!([&instance["values"], &instance["adds"]], [2, 2]);
    assert_eq!(merged["after"]["families"], json!({"lag": 3, "took": 0, "up": 2}));
    assert_eq!(separate["after"]["families"], json!({"lag": 5, "took": 0, "up": 2}));
    assert_eq!([&merged, &separate].map(|found| &found["after"]["rules"][1]["saved"]), [3, 2]);
    assert_has(&run(&folder, &[&["analyze"], &both[..]].concat(), 0), &["2 targets, which promprune merges"]);
}

#[test]
fn a_config_gives_the_targets_and_the_rules_and_so_the_series_that_are_served() {
    let targets = [SCRAPE, "lag{topic=\"c\"} 1\n"].map(Target::serving);
    let addresses = targets.each_ref().map(|target| target.address.to_string());
    let config = json!({"jobs": [{"name": "a", "targets": addresses, "rules": ["r.yaml"]}]}).to_string();
    let folder = folder().with("c.yaml", &config);
    let found = analyze(&folder, &["--config", "c.yaml"]);
    assert_eq!(
        found["after"],
        analyze(&folder, &[&addresses[0], &addresses[1], "--rules", "r.yaml"])["after"]
    );
    let page = run(&folder, &["analyze", "--config", "c.yaml", "--format", "html"], 0);
    assert_has(&page, &[&addresses[1], "the rules <code>r.yaml</code>", "name: idle"]);

    let served = folder.serve(&config).get("/metrics").text;
    let series = served.lines().filter(|line| !line.starts_with('#') && !line.starts_with("promprune_"));
    assert_eq!((&found["series"], &found["after"]["series"]), (&json!(9), &json!(series.count())));
}

#[test]
fn names_and_values_stay_text() {
    let scrape = format!("{{\"{HOSTILE}\",\"<b>\"=\"{HOSTILE}\"}} 1\n");
    let folder = Folder::new().with("in.prom", scrape).with("r.yaml", "rules: [{name: <img>, drop: a}]");
    let show = |format| run(&folder, &["analyze", "in.prom", "--rules", "r.yaml", "--format", format], 0);
    assert_has(&show("table"), &[r"</script>\u{1b}[2J"]);
    let page = show("html");
    assert_has(&page, &["alert(1)", "class=\"bars\""]);
    for active in ["\u{1b}", "<script", "<img", "src=", "http://", "https://", "url("] {
        assert!(!page.contains(active), "{active}");
    }
}

#[test]
fn nothing_is_fine_and_a_web_page_is_not() {
    let folder = Folder::new().with("empty", "").with("page", "<html>\n<body>Not found</body>\n");
    for format in ["table", "html"] {
        let printed = run(&folder, &["analyze", "empty", "--rules", "pulsar", "--format", format], 0);
        assert!(printed.contains("0 series in 0 families") && !printed.contains("NaN"));
    }
    assert_has(&run(&folder, &["analyze", "page"], 1), &["error: page: "]);
}
