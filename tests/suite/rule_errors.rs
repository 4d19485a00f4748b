//! What an author is told about a mistake in a rule file.

use std::collections::BTreeMap;

use promprune::config::yaml::Document;
use promprune::rules::parse;

/// An entry of `rules`, which starts at 2:3, and how its error starts.
#[rustfmt::skip]
const MISTAKES: &[(&str, &str)] = &[
    (r#"drop: {topic="a"}"#,
     r#"2:9: YAML reads a leading { as a mapping: put the selector in single quotes, as in '{job="a"}'"#),
    (r#"drop: {topic=~"a:b", x!=""}"#,
     r#"2:9: YAML reads a leading { as a mapping: put the selector in single quotes, as in '{job="a"}'"#),
    (r#"drop: [a, b{topic="a"}]"#,
     r#"2:14: inside [ ] or { }, a selector with labels needs single quotes, as in ['up{job="a"}']"#),
    (r#"{drop: b{topic="a"}}"#,
     r#"2:11: inside [ ] or { }, a selector with labels needs single quotes, as in ['up{job="a"}']"#),
    ("drop: *_bucket", "2:9: YAML reads a leading * as an alias: put the value in single quotes"),
    ("drop: *", "2:9: YAML reads a leading * as an alias: put the value in single quotes"),
    ("drop: [a, *_bucket]", "2:13: YAML reads a leading * as an alias: put the value in single quotes"),
    ("dorp: a", r#"2:3: unknown key "dorp": did you mean "drop"?"#),
    ("{keep: a, wher: '> 0'}", r#"2:13: unknown key "wher": did you mean "where"?"#),
    ("{keep: a, colour: red}",
     r#"2:13: unknown key "colour": expected one of name, drop, keep, aggregate, relabel, use, where,"#),
    ("drop:", "2:3: a rule needs one of drop, keep, aggregate, relabel or use, with a value. If these keys"),
    ("drop a", r#"2:3: expected keys and values, as in "key: value""#),
    ("drop: []", "2:9: the list is empty: write '*' for every series"),
    ("drop: pulsar_.*",
     r#"2:16: unexpected "." in a selector: a name takes * for any text. Write a regex as"#),
    ("drop: a, b", r#"2:10: unexpected "," in a selector: write several selectors as a list, [a, b]"#),
    ("drop: a > 0", r#"2:11: unexpected ">" in a selector: test the value with "where""#),
    ("drop: a{b=c}", r#"2:13: a label's value needs quotes, as in "a""#),
    (r#"drop: a{b=="c"}"#, "2:12: expected =, !=, =~ or !~ after the label's name"),
    (r#"drop: 'a{b="c}'"#, r#"2:14: this " is never closed"#),
    (r#"drop: 'a{b=~"\d+"}'"#,
     r"2:16: unknown escape: as in PromQL, write a regex's \d as \\d, or put the regex in `backticks`"),
    (r#"drop: 'a{b=~"订单(x"}'"#, "2:18: invalid regex: this ( is never closed: write [(] for the character"),
    (r#"drop: 'a{b=~"*x"}'"#,
     "2:16: invalid regex: there is nothing to repeat here: write .* for any text, or the character in"),
    ("{drop: a, keep: b}", r#"2:19: this rule already has "drop": start a new one with "- keep:""#),
    ("{drop: a, drop: b}",
     r#"2:13: the key "drop" stands twice: remove one, or start a new list entry with "- ""#),
    ("{drop: a, by: [b]}", r#"2:17: "by" does not go with drop: it is for aggregate"#),
    ("{keep: a, continue: yes}", "2:23: expected true or false"),
    ("{keep: a, until: tomorrow}",
     "2:20: expected a date, or a time with its zone, such as 2027-03-01T09:00:00Z"),
    ("{keep: a, until: 10m}", "2:20: a duration would start again at each reload: write the time at which"),
    ("keep: persistent://a/b/c",
     r#"2:20: unexpected "/" in a selector: this is a metric's name. Select by a label as in '{topic="#),
    ("{keep: a, where: positive}",
     r#"2:20: "positive" is not a comparison: write ==, !=, <, <=, > or >= and a number, as in '> 0'"#),
    ("keep: a\n  where: > 0", "3:10: a comparison needs single quotes, as in '> 0'"),
    ("keep: a\n  where: != 0", "3:13: a comparison needs single quotes, as in '> 0'"),
    ("keep: a\n  where:",
     r#"3:8: "" is not a comparison: write ==, !=, <, <=, > or >= and a number, as in '> 0'"#),
    ("keep: a\n\twhere: '> 0'", "2:9: a tab indents this line or the next: YAML needs spaces"),
    ("aggregate: a\n  by: []\n  merge:", r#"4:8: unknown merge "": expected one of sum,"#),
    ("aggregate: a\n  by:\u{a0}[]", "3:6: this is a no-break or wide space: type a plain one, or put"),
    ("keep: a\n---\nrules: []", "4:1: a second YAML document starts here: remove the --- above"),
    ("keep: a\n---\n---\n# more\n- drop: b", "6:1: a second YAML document starts here"),
    ("{aggregate: a, by: [], merge: ｍａｘ}", r#"2:33: unknown merge "ｍａｘ": expected one of"#),
    ("aggregate: a", r#"2:3: an aggregate needs "by" or "without": "by: []" makes one series of each name"#),
    ("{aggregate: a, by: [b], without: [c]}", r#"2:36: give "by" or "without", not both"#),
    ("aggregate: a\n  by: b, c", "3:7: expected a label's name, with no wildcard: write a list as [a, b]"),
    ("{aggregate: a, by: [__name__]}",
     r#"2:23: each name is aggregated on its own: to merge several names, give them one with "as""#),
    ("{aggregate: a, by: [], merge: avg}", r#"2:33: unknown merge "avg": did you mean "mean"?"#),
    ("{aggregate: a, by: [], weight: b}", r#"2:34: "weight" needs "merge: mean""#),
    ("{aggregate: a, by: [], as: a-b}",
     r#"2:30: "as" takes a metric name of letters, digits, _ and :, with * for the input's name"#),
    ("aggregate: a\n  by: []\n  as: *_all",
     "4:7: YAML reads a leading * as an alias: put the value in single quotes"),
    ("{aggregate: a, by: [b], top: {count: 0, of: b, rank_by: a}}", r#"2:40: "count" must be 1 or more"#),
    ("{aggregate: a, by: [b], top: {count: 1, of: b, rank_by: a, always: orders}}",
     r#"2:70: "always" selects by labels alone, as in '{b="a"}'"#),
    (r#"{aggregate: a, by: [b], top: {count: 1, of: b, rank_by: a, always: '{c="d"}'}}"#,
     r#"2:70: "always" cannot read "c", which is merged or folded: select by "b", or by a label"#),
    (r#"{use: pulsar-top, always: '{subscription="a"}'}"#, r#"2:29: "always" cannot read "subscription""#),
    (r#"{use: pulsar, always: '{topic="a"}'}"#, r#"2:25: "always" is for "top", which none of the rules used has"#),
    (r#"{aggregate: a, by: [b], always: '{b="a"}'}"#, r#"2:35: "always" does not go with aggregate: it is for use"#),
    ("{aggregate: a, by: [b], top: {count: -1, of: b, rank_by: a}}",
     "2:40: expected a whole number, 0 or more"),
    ("{aggregate: a, by: [b], top: {count: 1, of: c, rank_by: a}}",
     r#"2:47: the aggregate removes "c", so there is nothing to rank: keep the label"#),
    ("{aggregate: a, by: [b], top: {count: 1, of: b, rank_by: a_*}}",
     r#"2:59: expected the name of one metric, but "a_*" is not one"#),
    ("{aggregate: a, by: [b], top: {count: 1, of: b}}", r#"2:32: the key "rank_by" is missing"#),
    ("relabel: a", r#"2:3: a relabel rule needs "relabel_configs""#),
    ("{relabel: a, relabel_configs: {action: drop}}",
     r#"2:33: expected a list: write [a, b], or start each entry with "- ""#),
    ("{relabel: a, relabel_configs: [{action: label_drop}]}",
     r#"2:43: unknown action "label_drop": did you mean "labeldrop"?"#),
    ("{relabel: a, relabel_configs: [{source_labels: [a]}]}",
     r#"2:34: the replace action needs a "target_label""#),
    ("{relabel: a, relabel_configs: [{regex: [a-z]}]}",
     "2:42: expected one value: put it in quotes if it starts with [ or {"),
    ("{relabel: a, relabel_configs: [{action: hashmod, target_label: a}]}",
     r#"2:34: the hashmod action needs a "modulus" above 0"#),
    ("{relabel: a, relabel_configs: [{action: labeldrop, source_labels: [a]}]}",
     r#"2:69: the labeldrop action takes no "source_labels": remove it"#),
    ("{relabel: a, relabel_configs: [{target_label: a, replacement: $1_x}]}",
     r#"2:65: the regex has no group "1_x": did you mean ${1}_x?"#),
    ("{name: a, drop: a}\n- {name: a, drop: b}",
     r#"3:10: the rule on line 2 is also called "a": rename one"#),
    ("{relabel: a, relabel_configs: [{replacement: ${1}x}]}", "2:49: inside { }, a value with ${1} needs"),
];

fn error(yaml: &str) -> String {
    parse("r.yaml", yaml).map(drop).expect_err(yaml).to_string()
}

#[test]
fn each_mistake_names_its_place_and_a_fix() {
    for (entry, expected) in MISTAKES {
        for newline in ["\n", "\r\n"] {
            let error = error(&format!("rules:\n- {entry}\n").replace('\n', newline));
            assert!(error.starts_with(&format!("r.yaml:{expected}")), "{entry}\n{error}");
        }
    }
}

#[test]
fn a_block_from_another_tool_is_named() {
    let list = "metric_relabel_configs: [{regex: a, action: labeldrop}]";
    let scrape_config =
        "this is a Prometheus scrape config: a rule file takes only its \"metric_relabel_configs\"";
    let operator = "this is relabelling for the Prometheus Operator: write its keys as Prometheus does";
    for (yaml, expected) in [
        (&*format!("- job_name: broker\n  {list}"), scrape_config),
        (&format!("job_name: broker\n{list}"), scrape_config),
        (&format!("scrape_configs:\n- job_name: broker\n  {list}"), scrape_config),
        (
            "- {match: a, interval: 1m, without: [pod], outputs: [total]}",
            "this is vmagent's stream aggregation",
        ),
        ("- {if: 'a{b=\"c\"}', action: drop}", "this is vmagent's relabelling"),
        (
            "metric_relabel_configs:\n- {regex: a, action: labeldrop}\n- {if: a, action: drop}",
            "this is vmagent's relabelling",
        ),
        ("- {sourceLabels: [__name__], regex: a, action: drop}", operator),
        ("- {targetLabel: a, replacement: b}", operator),
        ("metricRelabelings:\n- {regex: a, action: labeldrop}", operator),
        ("- drop: a", "these are rules: put them in a list under \"rules:\""),
    ] {
        let error = error(yaml);
        assert!(error.starts_with("r.yaml:1:") && error.contains(expected), "{yaml}\n{error}");
    }
}

#[test]
fn a_mistake_in_a_bare_list_names_its_place() {
    let error = error("- {regex: a, action: labeldrop}\n- {regex: a, action: label_drop}");
    assert!(error.starts_with(r#"r.yaml:2:22: unknown action "label_drop""#), "{error}");
}

#[test]
fn an_odd_space_beside_any_key_or_value_is_named_at_its_place() {
    let clean = "rules:\n  - aggregate:\n      - a\n    by: [b, c]\n    top:\n      count: 1\n      of: 'b'\n      \
                 rank_by: a\n    relabel_configs:\n      - { action: labeldrop, regex: d }\n";
    parse("r.yaml", clean).unwrap();
    for odd in ['\u{a0}', '\u{202f}', '\u{3000}'] {
        for (at, found) in clean.match_indices([' ', '\n', ':']) {
            let before = &clean[..at];
            let after = &clean[at + usize::from(found == " ")..];
            let line = before.split('\n').count();
            let column = at + 1 - before.rfind('\n').map_or(0, |newline| newline + 1);
            let error = error(&format!("{before}{odd}{after}"));
            assert!(error.starts_with(&format!("r.yaml:{line}:{column}: this is a no-break")), "{error}");
        }
    }
}

#[test]
fn an_odd_space_in_quotes_a_comment_or_between_words_is_kept() {
    let yaml = "# a:\u{a0}\nrules:\n- name: 订单\u{3000}a  #\u{a0}\n  keep: a{b=\"\u{a0}\"}\n- keep: 'a{b=`c:\u{a0}`}'";
    let rules = parse("r.yaml", yaml).unwrap().rules;
    let values: Vec<_> = rules.iter().map(|rule| rule.selectors[0].matchers()[0].value()).collect();
    assert_eq!((&*rules[0].name, &values[..]), ("订单\u{3000}a", &["\u{a0}", "c:\u{a0}"][..]));
}

#[test]
fn the_line_is_shown_with_a_caret() {
    let expected =
        "r.yaml:3:12: unknown merge \"avg\": did you mean \"mean\"?\n 3 |     merge: avg\n   |            ^";
    assert_eq!(error("\u{feff}metrics:\n  - match: a\n    merge: avg\n"), expected);
}

#[test]
fn a_long_or_hostile_line_stays_short_and_printable() {
    let error = error(&format!("rules: [{{keep: a, where: \"\\e[2J{}\"}}]", "x".repeat(100_000)));
    assert!(error.len() < 1200 && !error.contains('\u{1b}'), "{error}");
}

#[test]
fn a_file_with_secrets_is_never_quoted() {
    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code)]
    struct Login {
        password: Option<String>,
        port: Option<u16>,
        on: Option<bool>,
        labels: Option<BTreeMap<String, String>>,
    }
    let slips = [
        "port: hunter2",
        "on: hunter2",
        "labels: hunter2",
        "password: [hunter2]",
        "password: *hunter2",
        "password: !hunter2",
        "password: \"hunter2",
        "{password:hunter2}",
        "{password: a, hunter}",
        "pasword: hunter2",
    ];
    for slip in slips {
        let error = Document::with_secrets("c.yaml", slip).parse::<Login>().expect_err(slip).to_string();
        assert!(error.starts_with("c.yaml:1:") && !error.contains("hunter"), "{error}");
    }
}

#[test]
fn two_rules_that_evidently_write_the_same_series_are_refused() {
    let plan = |first: &str, second: &str| {
        parse("r.yaml", &format!("rules:\n- {{name: one, {first}}}\n- {{name: two, {second}}}")).map(drop)
    };
    let clashes = [
        ("aggregate: a, by: [x, y], continue: true", "aggregate: [b, a], by: [y, x]"),
        ("aggregate: a*, by: [], as: g_*, continue: true", "aggregate: a*, by: [], as: g_*, merge: max"),
        ("aggregate: a, by: [x], as: all", "aggregate: b, by: [x], as: all"),
    ];
    for (first, second) in clashes {
        let error = plan(first, second).unwrap_err().to_string();
        assert!(error.starts_with(r#"r.yaml:3:3: the rules "one" (r.yaml:2:3) and "two" write"#), "{error}");
    }
    let fine = [
        ("aggregate: a, by: [x]", "aggregate: a, by: [x]"),
        ("aggregate: a, by: [x], continue: true", "aggregate: a, by: [x, y]"),
        ("aggregate: a, by: [x], continue: true, merge: counter", "aggregate: a, by: [x], merge: sum"),
        ("aggregate: a, by: [], continue: true, where: '> 0'", "aggregate: a, by: [], where: '< 0'"),
        (r#"aggregate: 'a{x="1"}', by: [x], as: all"#, r#"aggregate: 'b{x="2"}', by: [x], as: all"#),
        ("aggregate: a, by: [x], as: g_*", "aggregate: b, by: [x], as: g_*"),
    ];
    for (first, second) in fine {
        plan(first, second).unwrap();
    }
}
