//! Asks Prometheus what Grafana would for a panel or a menu.

use std::collections::{BTreeMap, BTreeSet};

use promprune::author::queries::{Query, Role};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::harness::Prometheus;

/// A panel's series by their labels, or a menu's options.
pub type Answer = BTreeMap<String, f64>;

pub struct Grafana<'a> {
    pub time: &'a str,
    /// Takes the place of every range.
    pub range: &'a str,
    pub variables: BTreeMap<String, String>,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

impl Grafana<'_> {
    fn filled(&self, text: &str) -> String {
        let value = |found: &Captures| self.variables.get(&found[1]).cloned().unwrap_or(found[0].to_owned());
        regex(r"\$\{?([a-zA-Z_]\w*)\}?").replace_all(text, value).into_owned()
    }

    pub fn ask(&self, server: &Prometheus, query: &Query) -> Answer {
        let text = regex(r"\[(\d+[smhd]|\$\w+)\]")
            .replace_all(query.text.as_ref().unwrap(), format!("[{}]", self.range));
        let text = self.filled(&text);
        if query.place.kind == Role::Variable {
            return self
                .options(server, &text, query.regex.as_deref())
                .into_iter()
                .map(|it| (it, 1.0))
                .collect();
        }
        let series = self.instant(server, &text).into_iter().map(|(mut labels, value)| {
            labels.as_object_mut().unwrap().remove("__name__");
            (labels.to_string(), value)
        });
        if !text.trim_start().starts_with("topk") {
            return series.collect();
        }
        // Prometheus breaks ties at random, so the series that tie for the last place go by their rank.
        let mut series: Vec<_> = series.collect();
        series.sort_by(|a, b| b.1.total_cmp(&a.1));
        let last = series.last().map(|(_, value)| *value);
        let named = |(rank, (labels, value)): (usize, _)| {
            (if Some(value) == last { rank.to_string() } else { labels }, value)
        };
        series.into_iter().enumerate().map(named).collect()
    }

    fn instant(&self, server: &Prometheus, text: &str) -> Vec<(Value, f64)> {
        let data = server.api("query", &[("query", text), ("time", self.time)]);
        let series = data["result"].as_array().unwrap().iter().filter(|series| series.is_object());
        series.map(|it| (it["metric"].clone(), it["value"][1].as_str().unwrap().parse().unwrap())).collect()
    }

    fn options(&self, server: &Prometheus, text: &str, pattern: Option<&str>) -> BTreeSet<String> {
        let list = |data: Value| data.as_array().cloned().unwrap_or_default().into_iter();
        let start = (self.time.parse::<f64>().unwrap() - 3600.0).to_string();
        let matching = |path: &str, selector| {
            list(server.api(path, &[("match[]", selector), ("start", &start), ("end", self.time)]))
        };
        let lines: Vec<String> = if let Some(call) = regex(r"^label_values\((.+),\s*(\w+)\)$").captures(text)
        {
            let values = matching(&format!("label/{}/values", &call[2]), call.get(1).unwrap().as_str());
            values.map(|value| value.as_str().unwrap().to_owned()).collect()
        } else if let Some(call) = regex(r"^query_result\((.+)\)$").captures(text) {
            self.instant(server, &call[1])
                .iter()
                .map(|(labels, value)| format!("{} {value} 0", line(labels)))
                .collect()
        } else {
            matching("series", text).map(|labels| line(&labels)).collect()
        };
        let Some(pattern) = pattern.map(|pattern| self.filled(pattern)) else {
            return lines.into_iter().collect();
        };
        let pattern =
            regex(&pattern.strip_prefix('/').map_or(format!("^{pattern}$"), |it| it[..it.len() - 1].into()));
        let option = |line: &String| {
            pattern.captures(line).map(|it| it.get(1).map_or(line.as_str(), |it| it.as_str()).to_owned())
        };
        lines.iter().filter_map(option).collect()
    }
}

/// A series as Grafana shows it to a menu's regex.
fn line(labels: &Value) -> String {
    let pairs = labels.as_object().unwrap().iter().filter(|(name, _)| *name != "__name__");
    let pairs: Vec<_> = pairs.map(|(name, value)| format!("{name}={value}")).collect();
    format!("{}{{{}}}", labels["__name__"].as_str().unwrap_or_default(), pairs.join(","))
}
