//! How rule files are found, joined and bounded.

use std::fs;

use promprune::model::Labels;
use promprune::rules::{self, Action, MAX_FILE_BYTES, Merge, Plan, Relabel, parse};

/// Saves the files in a new folder and loads the first. Errors have the folder's path removed.
fn load<T: AsRef<[u8]>>(files: &[(impl AsRef<str>, T)]) -> Result<Plan, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let prefix = format!("{}/", folder.path().display());
    rules::load(&[files[0].0.as_ref()], folder.path()).map_err(|error| error.to_string().replace(&prefix, ""))
}

fn selectors(plan: &Plan) -> Vec<String> {
    plan.rules.iter().map(|rule| rule.selectors[0].to_string()).collect()
}

#[test]
fn use_puts_rules_in_place_with_paths_relative_to_the_using_file() {
    let plan = load(&[
        (
            "a.yaml",
            "metrics: [{match: m, merge: max}]\nrules: [{name: n, drop: a}, use: sub/b.yaml, drop: d]",
        ),
        ("sub/b.yaml", "metrics: [{match: m, merge: min}]\nrules: [{name: n, drop: b}, use: c.yaml]"),
        ("sub/c.yaml", "rules: [drop: c]"),
    ])
    .unwrap();
    assert_eq!(selectors(&plan), ["a", "b", "c", "d"]);
    assert_eq!([&plan.rules[0].name, &plan.rules[1].name], ["n", "n (2)"]);
    assert!(plan.rules[2].name.ends_with("c.yaml:1"));
    assert_eq!(
        [&plan.merge_policies[0].merge, &plan.merge_policies[1].merge],
        [&Some(Merge::Max), &Some(Merge::Min)]
    );
    assert!(plan.merge_policies[2..].iter().all(|policy| policy.built_in));
    assert_eq!(plan.files.len(), 3);
}

#[test]
fn until_on_a_use_bounds_every_rule_in_it() {
    let plan = load(&[
        ("a.yaml", "rules: [{use: b.yaml, until: 1970-01-03}]"),
        ("b.yaml", "rules: [drop: a, {drop: b, until: 1970-01-02}, {drop: c, until: 1970-01-04}]"),
    ]);
    let days = |rule: &rules::Rule| {
        rule.until.unwrap().duration_since(std::time::UNIX_EPOCH).unwrap().as_secs() / 86_400
    };
    assert_eq!(plan.unwrap().rules.iter().map(days).collect::<Vec<_>>(), [2, 1, 2]);
}

#[test]
fn a_cycle_is_shown_whatever_its_paths() {
    let error =
        load(&[("a.yaml", "rules: [use: s/b.yaml]"), ("s/b.yaml", "rules: [use: ../a.yaml]")]).unwrap_err();
    assert!(
        error.starts_with("s/b.yaml:1:14: \"use\" goes in a circle: a.yaml -> s/b.yaml -> s/../a.yaml"),
        "{error}"
    );
}

#[test]
fn uses_that_multiply_or_nest_without_end_are_refused() {
    let chain = |length: usize, copies: usize| {
        let uses = |next| format!("rules: [{}]", format!("use: {next}.yaml,").repeat(copies));
        let text = |at: usize| if at + 1 < length { uses(at + 1) } else { String::new() };
        load(&(0..length).map(|at| (format!("{at}.yaml"), text(at))).collect::<Vec<_>>()).map(drop)
    };
    chain(32, 1).unwrap();
    assert!(chain(33, 1).unwrap_err().contains("the limit of 32 files"));
    assert!(chain(20, 10).unwrap_err().contains("the limit of 10000 files"));
}

#[test]
fn text_may_use_packs_but_no_file() {
    let error = parse("form", "rules: [use: Cargo.toml]").unwrap_err();
    assert!(error.message().starts_with("only a pack can be used here"), "{error}");
}

#[test]
fn a_missing_file_is_reported_where_it_is_used() {
    let error = load(&[("a.yaml", "rules: [use: b.yaml]")]).unwrap_err();
    assert!(error.starts_with("a.yaml:1:14: cannot read the rule file b.yaml"), "{error}");
}

#[test]
fn an_empty_file_has_no_rules() {
    for text in ["", "\n", "# nothing yet", "---\n---\n", "\u{feff}", "rules:", "rules: []\nmetrics:", "{}"] {
        assert!(load(&[("a.yaml", text)]).expect(text).rules.is_empty());
    }
}

#[test]
fn a_file_gives_the_same_rules_however_it_was_saved() {
    let clean =
        "rules:\n  - &first\n    keep: 'a{topic=\"订单\"}'  # why\n  - <<: *first\n    continue: true\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("---\n{clean}...\n"),
        format!("{clean}---"),
        format!("---\n# Source: a chart\n---\n{clean}---\n# nothing more\n---\n"),
        clean.trim_end().to_owned(),
        clean.replace('\n', " \t\n\n"),
        clean.replace(": ", ":\t"),
    ];
    for saved in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let plan = load(&[("a.yaml", saved)]).unwrap();
        assert_eq!(selectors(&plan), [r#"a{topic="订单"}"#; 2]);
        assert!(plan.rules[1].continues);
    }
}

#[test]
fn the_size_limit_is_exact() {
    let of_size = |bytes: u64| load(&[("a.yaml", "#".repeat(bytes as usize))]).map(drop);
    of_size(MAX_FILE_BYTES).unwrap();
    let expected = "cannot read the rule file a.yaml: it is over the limit of 8.0 MiB";
    assert_eq!(of_size(MAX_FILE_BYTES + 1).unwrap_err(), expected);
}

#[test]
fn an_alias_bomb_is_refused() {
    let many = |item: &str| format!("{item},").repeat(1000);
    let rule = format!(
        "&r {{relabel: a, relabel_configs: [&c {{source_labels: [{}]}}, {}]}}",
        many("a"),
        many("*c")
    );
    let error = parse("r.yaml", &format!("rules: [{rule}, {}]", many("*r"))).unwrap_err();
    assert!(error.message().starts_with("YAML aliases expand this file beyond the limit"), "{error}");
}

#[test]
fn ten_thousand_rules_may_share_an_anchor() {
    let shared =
        "- {relabel: a, relabel_configs: &c [{source_labels: [t], regex: '(.+)-\\d+', target_label: t}]}\n";
    let rule = |n| format!("- {{aggregate: 'a{{t=~\"t{n}/.*\"}}', by: [t], relabel_configs: *c}}\n");
    let text = format!("rules:\n{shared}{}", (1..10_000).map(rule).collect::<String>());
    assert_eq!(parse("r.yaml", &text).unwrap().rules.len(), 10_000);
}

#[test]
fn conditional_relabels_are_limited() {
    let plan = |count| {
        parse(
            "r.yaml",
            &format!("rules:\n{}", "- {relabel: a, where: '> 0', relabel_configs: []}\n".repeat(count)),
        )
    };
    plan(8).unwrap();
    assert_eq!(plan(9).unwrap_err().location().unwrap().line, 10);
}

/// Runs one pasted relabel config on `m{a="Ab-1",b="ß"}`.
fn relabel(config: &str) -> Option<String> {
    let plan = parse("r.yaml", &format!("  metric_relabel_configs:\n  - {{{config}}}")).unwrap();
    assert!(plan.rules[0].selectors[0].matches_every_name());
    let Action::Relabel(steps) = &plan.rules[0].action else { panic!("not a relabel rule") };
    let before: Labels = [("__name__", "m"), ("a", "Ab-1"), ("b", "ß")].into_iter().collect();
    let mut labels = before.clone();
    let kept = Relabel::apply_all(steps, &mut labels);

    assert!(labels.get("__name__") == "m" || steps[0].writes_name(), "{config}");
    if let Some(unchanged) = steps[0].on_name_alone("m") {
        assert_eq!((kept, &labels), (unchanged, &before), "{config}");
    }
    kept.then(|| labels.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "))
}

#[test]
fn a_pasted_list_is_a_rule_file_with_or_without_its_key() {
    let list =
        "- {source_labels: [__name__], regex: 'go_.*', action: drop}\n- {regex: uid, action: labeldrop}\n";
    let indented = list.replace("- {", "    - {");
    let with_key = format!("metric_relabel_configs:\n{indented}");
    for text in [list, &indented, &with_key, &format!("\u{feff}# ours\r\n{}", list.replace('\n', "\r\n"))] {
        let rules = load(&[("a.yaml", text)]).expect(text).rules;
        assert!(
            matches!(&rules[..], [rule] if rule.is_pasted && rule.action.relabel_steps().len() == 2),
            "{text}"
        );
    }
}

#[test]
fn each_relabel_action_gives_prometheus_s_result() {
    let unchanged = Some("__name__=m a=Ab-1 b=ß");
    let cases = [
        ("source_labels: [a, x, b], target_label: c", Some("__name__=m a=Ab-1 b=ß c=Ab-1;;ß")),
        ("source_labels: [a, b], separator: , target_label: a", Some("__name__=m a=Ab-1ß b=ß")),
        (
            "source_labels: [a], regex: '(.*)-(.)', target_label: $1, replacement: $2",
            Some("Ab=1 __name__=m a=Ab-1 b=ß"),
        ),
        ("target_label: a, replacement: 1.10", Some("__name__=m a=1.10 b=ß")),
        ("source_labels: [a], target_label: b, replacement: ", Some("__name__=m a=Ab-1")),
        ("source_labels: [a], regex: A, target_label: b", unchanged),
        ("source_labels: [x], target_label: $1, replacement: v", unchanged),
        ("action: Drop, source_labels: [__name__], regex: l|m", None),
        ("action: drop, source_labels: [__name__, a], regex: 'm;A.*'", None),
        ("action: drop, source_labels: [__name__, a], regex: 'n;A.*'", unchanged),
        ("action: keep, source_labels: [x], regex: ", unchanged),
        ("action: keep, source_labels: [a], regex: A", None),
        ("action: keepequal, source_labels: [a], target_label: b", None),
        ("action: dropequal, source_labels: [a], target_label: b", unchanged),
        ("action: hashmod, source_labels: [a], modulus: 1000, target_label: a", Some("__name__=m a=683 b=ß")),
        ("action: lowercase, source_labels: [a], target_label: __name__", Some("__name__=ab-1 a=Ab-1 b=ß")),
        ("action: uppercase, source_labels: [a, b], target_label: a", Some("__name__=m a=AB-1;ß b=ß")),
        ("action: labelmap, regex: '(.)', replacement: '${1}2'", Some("__name__=m a=Ab-1 a2=Ab-1 b=ß b2=ß")),
        ("action: labeldrop, regex: a, separator: ;, replacement: $1", Some("__name__=m b=ß")),
        ("action: labelkeep, regex: a", Some("a=Ab-1")),
    ];
    for (config, expected) in cases {
        assert_eq!(relabel(config).as_deref(), expected, "{config}");
    }
}

#[test]
fn the_json_schema_describes_every_key() {
    let schema = rules::json_schema().to_value();
    for definition in schema["$defs"].as_object().unwrap().values().chain([&schema]) {
        assert_eq!(definition["additionalProperties"], false);
        for (key, property) in definition["properties"].as_object().unwrap() {
            assert!(property["description"].is_string(), "{key}");
        }
    }
    assert_eq!(schema["$defs"]["RuleEntry"]["properties"]["merge"]["enum"][4], "mean");
}
