//! `promprune test`.

use std::path::Path;

use super::{assert_has, run};
use crate::support::exporter::Folder;

const RULES: &str = "rules:
  - {keep: 'lag{p=\"0\"}', until: 2020-01-01}
  - {aggregate: [lag, sent_total, took], without: [p, instance]}
";

/// Runs one test, whose keys start on line 4.
#[track_caller]
fn test(keys: &str, status: i32) -> String {
    let keys: String = keys.lines().map(|line| format!("    {line}\n")).collect();
    let file = format!("rule_files: [rules.yaml]\ntests:\n  - name: it\n{keys}");
    let folder =
        Folder::new().with("a/rules.yaml", RULES).with("a/in.prom", "lag 9\n").with("a/t.yaml", file);
    run(&folder, &["test", "a/t.yaml"], status)
}

#[test]
fn every_pack_has_tests_and_they_pass() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("rules/tests");
    for pack in promprune::rules::packs() {
        assert!(folder.join(pack.name).with_extension("yaml").exists(), "{} has no tests", pack.name);
    }
    let files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    let arguments: Vec<_> =
        ["test"].into_iter().chain(files.iter().map(|file| file.to_str().unwrap())).collect();
    assert_has(&run(&Folder::new(), &arguments, 0), &[" passed, 0 failed"]);
}

#[test]
fn one_scrape_gives_plain_sums() {
    let keys = r#"input: |
  sent_total{p="0",a="x",b="y"} 0.1
  sent_total{p="1",a="x",b="y"} 0.2
expect: |
  sent_total{rollup="true", b="y", a="x"} 0.3
exactly: true"#;
    assert_eq!(test(keys, 0), "a/t.yaml\n  ok    it\n1 passed, 0 failed\n");
    test("input_file: in.prom\nexpect: lag 9", 0);
}

#[test]
fn a_sequence_has_history_targets_and_a_clock() {
    let keys = r#"scrapes:
  - {targets: {a: sent_total 100, b: sent_total 200}, expect: 'sent_total{rollup="true"} 0'}
  - {targets: {a: sent_total 103, b: sent_total 1}, expect: 'sent_total{rollup="true"} 4'}
  - {targets: {}, exactly: true}
  - {targets: {a: sent_total 104}}
  - {targets: {a: sent_total 104}}
  - {targets: {a: sent_total 104}}
  - {targets: {a: sent_total 104}}
  - {targets: {a: sent_total 114, b: sent_total 11}, after: AFTER, expect: 'sent_total{rollup="true"} 15'}"#;
    // After two hours, b is a new member. Sooner, the total starts to catch up with what b counted meanwhile.
    test(&keys.replace("AFTER", "2h"), 0);
    let soon = keys.replace("104}}", "104}, after: 1s}").replace("AFTER", "1s");
    assert_has(&test(&soon, 1), &["a/t.yaml:12:", "scrape 8", "+ sent_total{rollup=\"true\"} 16"]);
}

#[test]
fn at_sets_the_clock_for_until() {
    test("input: 'lag{p=\"0\"} 1'\nexpect: lag 1", 0);
    test("input: 'lag{p=\"0\"} 1'\nexpect: 'lag{p=\"0\"} 1'\nat: 2019-12-31", 0);
}

#[test]
fn a_failure_shows_a_diff() {
    let keys = r#"input: |
  # TYPE took histogram
  took_bucket{p="0",le="+Inf"} 1
  # TYPE lag gauge
  lag{p="1",t="a"} 1
  lag{p="1",t="b"} 2
expect: |
  # TYPE lag counter
  lag{t="a"} 7
  lag{t="c"} 2
absent: [took, nothing]"#;
    let expected = r#"a/t.yaml
  FAIL  it
        a/t.yaml:3:5 (- expected, + served)
        - # TYPE lag counter
        + # TYPE lag gauge
        - lag{t="a"} 7
        + lag{t="a"} 1
        - lag{t="c"} 2
        + lag{t="b"} 2
          took should be absent:
        + took_bucket{le="+Inf",rollup="true"} 1
0 passed, 1 failed
"#;
    assert_eq!(test(keys, 1), expected);
    assert_has(&test("input: \"lag 1\\nmore 2\"\nexpect: lag 1\nexactly: true", 1), &["+ more 2"]);
}

#[test]
fn a_slip_in_the_input_fails_the_test() {
    assert_has(
        &test("input: \"lag 1\\nlag{p=1} 2\"\nabsent: other", 1),
        &["cannot read the input: ", "line 2"],
    );
}

#[test]
fn a_mistake_in_the_file_is_placed() {
    for (keys, message) in [
        ("input: lag 1", "t.yaml:3:5: this test checks nothing"),
        ("input: lag 1\nexpect: '# a remark'\nabsent: []", "t.yaml:3:5: this test checks nothing"),
        ("expect: lag 1", "t.yaml:3:5: a scrape needs exactly one of"),
        ("input: lag 1\nscrapes: []", "t.yaml:3:5: with \"scrapes\""),
        ("input: lag 1\nexpected: lag 1", "t.yaml:5:5: unknown key \"expected\": did you mean \"expect\"?"),
        ("input: lag 1\nexpect: |\n  lag 1\n\n  other", "t.yaml:8:7: "),
        ("input: lag 1\nexpect: |\n  lag 1\n  lag 2", "t.yaml:7:7: this series stands twice"),
        ("input: lag 1\nexpect: \"lag 1\\nlag 2\"", "t.yaml:5:13: this series stands twice"),
        ("input: lag 1\nabsent: 'lag{'", "t.yaml:5:"),
        ("input_file: gone.prom\nabsent: a", "t.yaml:4:17: cannot read the scrape"),
        ("rule_files: [pulsr]\ninput: a 1\nabsent: a", "did you mean \"pulsar\"?"),
        ("at: soon\ninput: a 1\nabsent: a", "t.yaml:4:9: expected a time"),
        ("scrapes: [{after: 9999999999y, input: a 1, absent: a}]", "a year at most"),
        ("scrapes: [{after: 5min, input: a 1, absent: a}]", "expected a duration"),
    ] {
        assert_has(&test(keys, 1), &[message]);
    }
}

#[test]
fn a_file_saved_on_windows_runs_the_same() {
    let text = "\u{feff}rule_files: pulsar\ntests:\n- name: it\n  input: |\n    a 1\n    b 2\n  expect: |\n    b 2\n";
    let saved: Vec<u8> = text.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_has(&run(&Folder::new().with("t.yaml", saved), &["test", "t.yaml"], 0), &["1 passed"]);
}
