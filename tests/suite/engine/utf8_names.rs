//! Names outside the alphabet of Prometheus 2.

use promprune::engine::Framing;
use promprune::exposition::NameEscaping;

use super::job::{Job, sample_lines};

/// What a client with UTF-8 names gets, and what any other gets.
fn served(rules: &str, body: &str) -> [String; 2] {
    let (_, snapshot) = Job::pruning(rules).read(body.replace("; ", "\n").as_bytes(), Framing::Text).unwrap();
    [NameEscaping::AllowUtf8, NameEscaping::Underscores].map(|escaping| {
        let mut text = Vec::new();
        snapshot.write_with(&[], escaping, &mut text).unwrap();
        sample_lines(&String::from_utf8(text).unwrap())
    })
}

#[test]
fn no_series_is_lost_under_either_escaping() {
    for (body, escaped) in [
        (r#"{"a.b","k.x"="1"} 1"#, r#"a_b{k_x="1"} 1"#),
        (r#"{"a.b","k.x"="1"} 1; a_b{k_x="1"} 2"#, r#"a_b_{k_x="1"} 1; a_b{k_x="1"} 2"#),
        (r#"{"a-b"} 1; {"a.b"} 2; a_b 3"#, "a_b_ 1; a_b__ 2; a_b 3"),
        (r#"a{"k.x"="1",k_x="2"} 1"#, r#"a{k_x="2",k_x_="1"} 1"#),
        (r#"a{"k.x"="1"} 1; a{k_x="1"} 2"#, r#"a{k_x_="1"} 1; a{k_x="1"} 2"#),
        (r#"{"订单"} 1"#, "__ 1"),
    ] {
        assert_eq!(served("", body), [body, escaped]);
    }
}

#[test]
fn an_escaped_histogram_keeps_its_suffixes() {
    let body = r#"# TYPE "a.b" histogram; {"a.b_bucket",le="+Inf"} 1; {"a.b_count"} 1; a_b_count 7"#;
    assert_eq!(served("", body)[1], r#"a_b__bucket{le="+Inf"} 1; a_b__count 1; a_b_count 7"#);
}

#[test]
fn rules_see_names_as_they_were_scraped() {
    let rules = r#"rules: [drop: a_b, {aggregate: '{"a.b","k.x"!=""}', by: [k.x], as: 'all_*'}]"#;
    let body = r#"{"a.b","k.x"="1",n="1"} 1; {"a.b","k.x"="1",n="2"} 2; a_b{k_x="1"} 4"#;
    assert_eq!(served(rules, body), [r#"{"all_a.b","k.x"="1"} 3"#, r#"all_a_b{k_x="1"} 3"#]);
}
