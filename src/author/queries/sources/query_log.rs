//! The queries of Prometheus's `query_log_file`, which has one JSON object on each line.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::query::{Place, Query, Role};

#[derive(Deserialize)]
struct Entry {
    params: Params,
    #[serde(rename = "ruleGroup")]
    rule_group: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Params {
    query: String,
}

fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty())
}

pub(super) fn is_query_log(text: &str) -> bool {
    // `tail -c` may have cut the first line.
    lines(text).take(2).any(|(_, line)| serde_json::from_str::<Entry>(line).is_ok())
}

/// Each distinct query once.
pub(super) fn queries(file: &str, text: &str) -> Vec<Query> {
    let mut queries = Vec::new();
    let mut seen = HashSet::new();
    for (number, line) in lines(text) {
        match serde_json::from_str::<Entry>(line) {
            Ok(Entry { params, rule_group }) => {
                if seen.insert((params.query.clone(), rule_group.is_some())) {
                    let kind = if rule_group.is_some() { Role::Other } else { Role::Logged };
                    let place = Place { file: file.into(), group: String::new(), kind, name: String::new() };
                    queries.push(Query::new(place, Ok(params.query)));
                }
            }
            Err(_) => {
                let problem = format!("line {number} is not an entry of a query log");
                queries.push(Query::unreadable_file(file, problem, line));
            }
        }
    }
    queries
}
