//! The alerts and recording rules of a Prometheus rule file or a PrometheusRule.

use std::sync::Arc;

use serde_json::Value;

use super::{Place, Query, Role, items, text_of};

pub(super) fn queries(file: &str, document: &Value) -> Vec<Query> {
    let groups = items(&document["groups"]).iter().chain(items(&document["spec"]["groups"]));
    let rules = groups.flat_map(|group| items(&group["rules"]).iter().map(move |rule| (group, rule)));
    rules.filter_map(|(group, rule)| query(file, text_of(&group["name"]), rule)).collect()
}

fn query(file: &str, group: &str, rule: &Value) -> Option<Query> {
    let (kind, name) = match (&rule["alert"], &rule["record"]) {
        (_, Value::String(name)) => (Role::Record, name.clone()),
        (Value::String(name), _) => (Role::Alert, name.clone()),
        (Value::Null, _) if rule["expr"].is_null() => return None,
        (name, _) => (Role::Alert, name.to_string()),
    };
    let text = match &rule["expr"] {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err("the rule has no `expr` that is text".to_owned()),
    };
    let place = Place { file: file.into(), group: group.into(), kind, name };
    Some(Query { place, text, variables: Arc::default() })
}
