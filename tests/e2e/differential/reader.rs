//! Random lines of the text format, most of them valid and some damaged.

use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use promprune::engine::{Engine, Options, Time};
use promprune::exposition::{Line, SyntaxError, parse_line};
use promprune::model::NAME_LABEL;
use regex::bytes::Regex;

use super::{Case, Stored, assert_none, pick, rng, scraped_by_prometheus};

const NAMES: &[&str] = &["m", "m_total", "a:b", "_", "M9", "nan", "inf"];
const LABELS: &[&str] = &["a", "b", "_c", "D1", "le", "\"a\"", "\"x.y\"", "\"é\""];
const VALUE_PIECES: &[&str] =
    &["x", " ", ",", "}", "{", "=", "#", r"\\", r#"\""#, r"\n", r"\t", "\t", "\r", "订", "1.0", "} 7 "];
const NUMBERS: &[&str] = &[
    "0",
    "-0",
    "1",
    "+1",
    "007",
    "1.",
    ".5",
    "1.5E3",
    "1e-400",
    "1e400",
    "9007199254740993",
    "0.1234567890123456789",
    "NaN",
    "nan",
    "+Inf",
    "-inf",
    "Infinity",
    "-NaN",
    "0x10",
    "0x1p-2",
    "1_000",
    "1,5",
    "1d",
];
const ENDINGS: &[&str] = &["", "", "", " ", "\t", " 1700000000000", " -5", " 1.5", " 1 2", " # {id=\"x\"} 1"];
const DAMAGE: &[u8] = b" \t\"\\{},=#-.a1\0\xff";

fn line(rng: &mut Rng) -> Vec<u8> {
    let gap = |rng: &mut Rng| pick(rng, &["", "", "", "", " ", "\t "]);
    let mut items: Vec<String> = Vec::new();
    for _ in 0..rng.usize(..4) {
        let value: String = (0..rng.usize(..4)).map(|_| pick(rng, VALUE_PIECES)).collect();
        items.push(format!(
            "{}{}{}={}\"{value}\"{}",
            gap(rng),
            pick(rng, LABELS),
            gap(rng),
            gap(rng),
            gap(rng)
        ));
    }
    let mut text = pick(rng, NAMES).to_owned();
    if rng.u8(..8) == 0 {
        text.clear();
        items.insert(rng.usize(..=items.len()), pick(rng, &["\"m\"", "\"a.b\"", "\"订 \\\"\""]).to_owned());
    }
    if !items.is_empty() || rng.bool() {
        let before = if text.is_empty() { "" } else { gap(rng) };
        text += &format!("{before}{{{}{}}}", items.join(","), pick(rng, &["", "", ","]));
    }
    let number = if rng.bool() { pick(rng, NUMBERS) } else { "12.5" };
    let ending = if rng.bool() { pick(rng, ENDINGS) } else { "" };
    let mut line = format!("{text} {}{number}{ending}", gap(rng)).into_bytes();
    match rng.u8(..8) {
        0 => drop(line.remove(rng.usize(..line.len()))),
        1 => line.insert(rng.usize(..=line.len()), pick(rng, DAMAGE)),
        _ => {}
    }
    line.push(b'\n');
    line
}

/// What comes out of an engine with no rules, or `None` if it finds the body invalid.
fn read_by_us(body: &[u8]) -> Option<Stored> {
    let plan = Arc::new(promprune::rules::parse("empty", "").unwrap());
    let mut engine = Engine::new(plan, Options { fail_on_invalid_line: true, ..Options::default() });
    let (_, snapshot) = engine.scrape(body, Time::now()).ok()?;
    let mut output = Vec::new();
    snapshot.write_to(&mut output).unwrap();
    let stored = |line| {
        let Line::Sample(sample) = parse_line(line).unwrap() else { return None };
        let mut labels = sample.labels.to_static();
        labels.set(NAME_LABEL, sample.name.to_string());
        Some((labels, sample.value.to_string()))
    };
    Some(output.split(|byte| *byte == b'\n').filter_map(stored).collect())
}

/// The differences that are meant.
fn is_excused(body: &[u8], ours: &Option<Stored>, theirs: &Result<Stored, String>) -> bool {
    static DAMAGE_READ: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^[\w:]+[-+.]|[{,]\s*""\s*="#).unwrap());
    match (ours, theirs) {
        // Prometheus lets NUL end the body, and makes an indent part of the name.
        _ if body.contains(&0) || body[0].is_ascii_whitespace() => true,
        // Damage that Prometheus reads: `m12.5` as `m12 .5`, and a label with no name and no value.
        (None, Ok(_)) if DAMAGE_READ.is_match(body) => true,
        // We refuse these two always. Prometheus does not if one of the values is empty.
        (None, Ok(_)) => {
            matches!(
                parse_line(body.trim_ascii_end()),
                Err(SyntaxError::RepeatedLabel | SyntaxError::NotUtf8)
            )
        }
        // One reader takes OpenMetrics too, with its exemplars and its negative or fractional timestamps.
        (Some(_), Err(why)) => {
            why.contains("expected timestamp or new record") || why.contains("after timestamp")
        }
        _ => false,
    }
}

#[test]
fn lines_are_read_the_same() {
    let rng = &mut rng();
    let cases: Vec<Case> = (0..1500).map(|_| Case { body: line(rng), relabel_configs: Vec::new() }).collect();
    let mut differences = Vec::new();
    let mut valid = 0;
    let mut excused = 0;
    for (case, theirs) in cases.iter().zip(scraped_by_prometheus(&cases)) {
        let ours = read_by_us(&case.body);
        valid += usize::from(theirs.is_ok());
        if ours.as_ref() == theirs.as_ref().ok() {
            continue;
        }
        if is_excused(&case.body, &ours, &theirs) {
            excused += 1;
        } else {
            differences.push(format!("{}\n  ours {ours:?}\n  theirs {theirs:?}", case.body.escape_ascii()));
        }
    }
    assert_none(&differences);
    println!("{} lines, {valid} valid, {excused} meant to differ", cases.len());
    assert!((200..cases.len() - 200).contains(&valid) && excused < cases.len() / 4);
}
