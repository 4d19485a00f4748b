//! Reads back what a snapshot writes, with UTF-8 names and with escaped ones.

use std::collections::{BTreeMap, BTreeSet};

use promprune::engine::Snapshot;
use promprune::exposition::{Line, NameEscaping, parse_line};

use crate::reference::{Coverage, Event, Series};

pub fn text(snapshot: &Snapshot, escaping: NameEscaping) -> String {
    let mut text = Vec::new();
    snapshot.write_with(&[], escaping, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// Parses a body, in which no series and no TYPE may stand twice.
pub fn parse(text: &str) -> Result<BTreeMap<Series, f64>, String> {
    let mut served = BTreeMap::new();
    let mut names = BTreeSet::new();
    for line in text.split('\n') {
        let is_new = match parse_line(line.as_bytes()).map_err(|error| format!("{error}: {line}"))? {
            Line::Sample(sample) => {
                names.insert(sample.name.to_string());
                served.insert((sample.name.to_string(), sample.labels.to_static()), sample.value).is_none()
            }
            Line::Type { name, .. } => names.insert(name.to_string()),
            _ => true,
        };
        if !is_new {
            return Err(format!("repeated or late: {line}"));
        }
    }
    Ok(served)
}

fn with_underscores(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':', "_")
}

/// Checks that a client without UTF-8 names gets each of `served` once, under the name that the manual gives.
pub fn check_escaped(
    snapshot: &Snapshot,
    served: &BTreeMap<Series, f64>,
    coverage: &mut Coverage,
) -> Result<(), String> {
    let text = text(snapshot, NameEscaping::Underscores);
    let mut escaped = parse(&text)?;
    let names: BTreeSet<&String> = served.keys().map(|(name, _)| name).collect();
    // These go first, as the others may have either of two names for a label.
    let (plain, rest): (Vec<_>, Vec<_>) = served
        .iter()
        .partition(|((_, labels), _)| labels.iter().all(|(label, _)| with_underscores(label) == label));
    for ((name, labels), value) in plain.into_iter().chain(rest) {
        let new_name = with_underscores(name);
        let is_taken = new_name != *name && names.contains(&new_name);
        coverage.count_if(new_name != *name, Event::NameEscaped);
        coverage.count_if(is_taken, Event::EscapedNameWasTaken);
        let new_name = if is_taken { new_name + "_" } else { new_name };
        let found = ["_", ""].into_iter().find_map(|end| {
            let new_label = |label: &str| match with_underscores(label) {
                new if new == label => new,
                new => new + end,
            };
            let labels = labels.iter().map(|(label, value)| (new_label(label), value.to_owned())).collect();
            escaped.remove(&(new_name.clone(), labels))
        });
        if found.map(f64::to_bits) != Some(value.to_bits()) {
            return Err(format!("== escaped\n{text}escaping: {name}{labels} is {found:?} as {new_name}"));
        }
    }
    escaped
        .keys()
        .next()
        .map_or(Ok(()), |(name, labels)| Err(format!("escaping: {name}{labels} is too many")))
}
