//! Where an error in YAML itself is shown.

use promprune::rules::parse;

fn error(yaml: &str) -> String {
    parse("r.yaml", yaml).map(drop).expect_err(yaml).to_string()
}

const RULES: &str = r#"rules:
  - keep: '{topic="a"}'
  # The JVM's pools.
  - aggregate: "b_*"
    by: [cluster, zone]
    top: {count: 1, of: zone, rank_by: [b_size]}
    relabel_configs:
      - {source_labels: [topic], regex: '(.+)-\d+', target_label: topic}
  - drop: [
      c, d
    ]
  - drop: "e"
"#;

#[test]
fn a_quote_or_a_bracket_that_is_never_closed_is_shown_where_it_opens() {
    parse("r.yaml", RULES).unwrap();
    // The text whose last character is deleted, and the error.
    for (closing, expected) in [
        ("\"a\"}'", "2:11: this '"),
        ("b_*\"", "4:16: this \""),
        ("zone]", "5:9: this ["),
        ("[b_size]", "6:40: this ["),
        ("[b_size]}", "6:10: this {"),
        ("[topic]", "8:25: this ["),
        ("\\d+'", "8:41: this '"),
        ("topic}", "8:9: this {"),
        ("    ]", "9:11: this ["),
        ("\"e\"", "12:11: this \""),
    ] {
        for newline in ["\n", "\r\n"] {
            let yaml = RULES.replacen(closing, &closing[..closing.len() - 1], 1).replace('\n', newline);
            let error = error(&format!("\u{feff}{yaml}"));
            assert!(error.starts_with(&format!("r.yaml:{expected} is never closed")), "{closing}\n{error}");
        }
    }
}

#[test]
fn a_mistake_within_brackets_that_are_closed_is_shown_at_its_own_line() {
    let error = error("{\"rules\": [\n  {\"drop\": \"a\"}\n  {\"drop\": \"b\"}\n]}");
    assert!(error.starts_with("r.yaml:3:") && !error.contains("never closed"), "{error}");
}

#[test]
fn a_missing_colon_or_a_wrong_indent_is_told_in_plain_words() {
    for (second_line, expected) in [
        ("    by [topic]", "this key has no colon after it"),
        ("      by: [topic]", "indent it like the key above"),
        ("   by: [topic]", "does not line up"),
        (" - drop: b", "does not line up"),
    ] {
        let error = error(&format!("rules:\n  - aggregate: a\n{second_line}\n"));
        assert!(error.starts_with("r.yaml:3:") && error.contains(expected), "{error}");
    }
}

#[test]
fn the_advice_for_a_character_in_a_selector_s_regex_works() {
    for character in ["(", ")", "[", "*"] {
        let rules = |regex: &str| format!("rules: [drop: 'a{{b=~\"{regex}x\"}}']");
        let advice = format!("[{character}]");
        assert!(error(&rules(character)).contains(&advice), "{character}");
        let plan = parse("r.yaml", &rules(&advice)).unwrap();
        assert!(plan.rules[0].selectors[0].matchers()[0].matches(&format!("{character}x")));
    }
}

#[test]
fn the_caret_allows_for_wide_characters() {
    let error = error("rules: [{name: 订单, dorp: a}]");
    assert!(error.ends_with(&format!("dorp: a}}]\n   | {}^", " ".repeat(21))), "{error}");
}
