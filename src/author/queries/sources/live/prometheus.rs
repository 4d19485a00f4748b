//! The alerts and recording rules of a running Prometheus, as a rule file.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::{Value, json};

use super::api::{Api, MAX_PAGES};
use crate::author::queries::sources::value::{items, text_of};
use crate::model::format_duration;

/// A rule group, with its keys in the order in which people write them.
#[derive(Serialize)]
struct Group {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    interval: Option<String>,
    rules: Vec<Rule>,
}

#[derive(Serialize)]
struct Rule {
    #[serde(flatten)]
    name: Value,
    expr: Value,
    #[serde(flatten)]
    options: BTreeMap<&'static str, Value>,
}

/// The server's rules as a rule file.
pub(super) fn rule_file(api: &Api<'_>) -> Result<String> {
    let duration = |seconds: &Value| {
        let seconds = seconds.as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        seconds.filter(|duration| !duration.is_zero()).map(format_duration)
    };
    let rule = |rule: &Value| {
        let kind = if rule["type"] == "recording" { "record" } else { "alert" };
        let times = [("for", "duration"), ("keep_firing_for", "keepFiringFor")];
        let times = times.into_iter().filter_map(|(key, field)| Some((key, duration(&rule[field])?.into())));
        let maps = ["labels", "annotations"].into_iter().map(|key| (key, rule[key].clone()));
        let maps = maps.filter(|(_, map)| map.as_object().is_some_and(|map| !map.is_empty()));
        Rule {
            name: json!({kind: rule["name"]}),
            expr: rule["query"].clone(),
            options: times.chain(maps).collect(),
        }
    };
    let mut groups = Vec::new();
    let mut next = String::new();
    for _ in 0..MAX_PAGES {
        let mut parameters = vec![("exclude_alerts", "true"), ("group_limit", "500")];
        parameters.extend((!next.is_empty()).then_some(("group_next_token", next.as_str())));
        let page: Value = api.get(&["api", "v1", "rules"], &parameters)?;
        groups.extend(items(&page["data"]["groups"]).iter().map(|group| Group {
            name: text_of(&group["name"]).into(),
            interval: duration(&group["interval"]),
            rules: items(&group["rules"]).iter().map(rule).collect(),
        }));
        next = text_of(&page["data"]["groupNextToken"]).to_owned();
        if next.is_empty() {
            return Ok(serde_saphyr::to_string(&BTreeMap::from([("groups", groups)]))?);
        }
    }
    bail!("the rules have more than {MAX_PAGES} pages")
}
