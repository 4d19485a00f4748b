//! Random regexes and selectors: the same are valid, and they match and capture the same.

use std::collections::BTreeSet;

use fastrand::Rng;
use promprune::model::{Labels, NAME_LABEL};
use promprune::promql::regex::re2;
use promprune::rules::Selector;
use serde_json::{Value, json};

use super::{Case, assert_none, compile, pick, relabelled_by_us, rng, scraped_by_prometheus};
use crate::harness::Release;

const REGEX_PIECES: &[&str] = &[
    "a",
    "b",
    "k",
    "é",
    "1",
    "-",
    " ",
    ",",
    ".",
    ".*",
    ".+",
    "*",
    "+",
    "?",
    "*?",
    "|",
    "(",
    ")",
    "(a)",
    "(.*)",
    "(.*?)",
    "(a|ab)",
    "(b*)",
    "(|a)",
    "(?:",
    "(?P<n>",
    "(?i)",
    "(?-s)",
    "(?m)",
    "(?U)",
    "(?i:",
    "{",
    "}",
    "{2}",
    "{0}",
    "{1,}",
    "{,2}",
    "{0,2}",
    "[",
    "]",
    "[^",
    "[a-k]",
    "[^a]",
    "[:alpha:]",
    "[[:^lower:]]",
    "&&",
    "--",
    "~~",
    "^",
    "$",
    r"\d",
    r"\D",
    r"\w",
    r"\W",
    r"\s",
    r"\S",
    r"\b",
    r"\B",
    r"\A",
    r"\z",
    r"\pL",
    r"\P{Lu}",
    r"\p{^Greek}",
    r"\Q",
    r"\E",
    r"\<",
    r"\-",
    r"\n",
    r"\141",
    r"\x{e9}",
    r"\1",
    r"\e",
    "#",
];
const TEXT_PIECES: &[&str] = &[
    "a", "a", "b", "A", "k", "\u{212a}", "é", "É", "α", "1", "٧", "-", " ", "\n", "\x0b", "{", "]", "&", "<",
    ",",
];
const SELECTOR_PIECES: &[&str] = &[
    "a",
    "b1",
    "a:b",
    "_",
    "1",
    " ",
    ",",
    "=",
    "!=",
    "=~",
    "!~",
    "\"",
    "'",
    "`",
    "\"a\"",
    "'b.c'",
    r"\",
    r"\n",
    r"\x41",
    r"\u00e9",
    r"\101",
    r"\d",
    "é",
    "a=\"b\"",
    "a=\"",
    "\"a b\"=~'c'",
    ",b!=`",
];

fn text(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(1..=most)).map(|_| pick(rng, pieces)).collect()
}

fn regexes(rng: &mut Rng) -> Vec<String> {
    (0..8000).map(|_| text(rng, REGEX_PIECES, 6)).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The selectors that promtool refuses.
fn refused(selectors: &[String]) -> BTreeSet<usize> {
    let rule = |(at, selector)| json!({"record": format!("r{at}"), "expr": selector});
    let rules: Vec<Value> = selectors.iter().enumerate().map(rule).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"groups": [{"name": "g", "rules": rules}]}).to_string()).unwrap();
    let output = Release::Three.promtool().args(["check", "rules"]).arg(file.path()).output().unwrap();
    let complaint = regex::Regex::new(r#""r(\d+)": could not parse expression"#).unwrap();
    let complaints = String::from_utf8_lossy(&output.stderr);
    complaint.captures_iter(&complaints).map(|found| found[1].parse().unwrap()).collect()
}

#[test]
fn the_same_selectors_and_regexes_are_valid() {
    let rng = &mut rng();
    let mut selectors: Vec<_> =
        regexes(rng).iter().map(|regex| format!("{{__name__=\"m\",a=~`{regex}`}}")).collect();
    selectors.extend((0..8000).map(|_| format!("{{z=\"z\",{}}}", text(rng, SELECTOR_PIECES, 4))));
    let refused = refused(&selectors);
    let differs = |(at, text): (usize, &String)| {
        let ours = text.parse::<Selector>().map(drop);
        // PromQL takes an empty name, and two names, though no series can match them.
        let pointless = ours
            .as_ref()
            .is_err_and(|error| error.message.ends_with("empty") || error.message.ends_with("twice"));
        (ours.is_err() != refused.contains(&at) && !pointless).then(|| format!("{text}: ours {ours:?}"))
    };
    assert_none(&selectors.iter().enumerate().filter_map(differs).collect::<Vec<_>>());
    println!("{} selectors, {} invalid", selectors.len(), refused.len());
    assert!((1000..selectors.len() - 1000).contains(&refused.len()));
}

#[test]
fn regexes_match_and_capture_the_same() {
    let rng = &mut rng();
    // Prometheus puts a relabel regex in brackets, which an open \Q would swallow.
    let closed = |regex: &String| regex.rsplit_once(r"\Q").is_none_or(|(_, rest)| rest.contains(r"\E"));
    let step = |(at, regex): (usize, &String)| {
        let groups = re2::translate(regex).ok()?.groups.len();
        let replacement: String = (0..=groups).map(|group| format!("<${group}>")).collect();
        Some(
            json!({"source_labels": ["text"], "regex": regex, "target_label": format!("r{at}"), "replacement": replacement}),
        )
    };
    let regexes: Vec<String> = regexes(rng).into_iter().filter(closed).collect();
    let configs: Vec<Value> = regexes.iter().enumerate().filter_map(step).collect();
    let texts: BTreeSet<String> =
        (0..200).map(|_| text(rng, TEXT_PIECES, 3)).chain([String::new()]).collect();
    let series = |text: &String| [(NAME_LABEL, "m".to_owned()), ("text", text.clone())].into_iter().collect();
    let series: Vec<Labels<'static>> = texts.iter().map(series).collect();
    let cases: Vec<Case> =
        configs.chunks(50).map(|chunk| Case::relabelling(&series, chunk.to_vec())).collect();

    let mut differences = Vec::new();
    let mut matches = 0;
    for (case, theirs) in cases.iter().zip(scraped_by_prometheus(&cases)) {
        let ours = relabelled_by_us(&series, &compile(&case.relabel_configs).unwrap());
        let theirs = theirs.unwrap();
        for ours in ours.keys() {
            let text = ours.get("text");
            let theirs = theirs.keys().find(|labels| labels.get("text") == text).unwrap();
            for config in &case.relabel_configs {
                let [ours, theirs] =
                    [ours, theirs].map(|labels| labels.get(config["target_label"].as_str().unwrap()));
                matches += usize::from(!theirs.is_empty());
                if ours != theirs {
                    differences
                        .push(format!("{} on {text:?}: ours {ours:?}, theirs {theirs:?}", config["regex"]));
                }
            }
        }
    }
    assert_none(&differences);
    println!("{} regexes on {} texts, {matches} matches", configs.len(), texts.len());
    assert!(matches > 1000);
}
