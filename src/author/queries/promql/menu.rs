//! The query of a Grafana variable, which fills a menu. Grafana has functions of its own for these.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::need::{Combine, LabelSet, Need};
use crate::model::NAME_LABEL;

/// Each range is a place in the query's text.
#[derive(Clone, Debug, PartialEq)]
pub enum Menu {
    LabelValues {
        series: Option<Range<usize>>,
        label: Range<usize>,
    },
    LabelNames(Option<Range<usize>>),
    /// `metrics(REGEX)`.
    Metrics(Range<usize>),
    QueryResult(Range<usize>),
    /// A bare selector.
    Series,
}

impl Menu {
    pub fn of(text: &str) -> Menu {
        static CALL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)^\s*(label_values|label_names|metrics|query_result)\s*\((.*)\)\s*$")
                .expect("valid")
        });
        let Some(call) = CALL.captures(text) else { return Menu::Series };
        let argument = call.get(2).map_or(0..0, |argument| argument.range());
        let trimmed = |range: Range<usize>| {
            let start = range.end - text[range.clone()].trim_start().len();
            start..start + text[range].trim().len()
        };
        let unless_empty = |range| Some(trimmed(range)).filter(|range| !range.is_empty());
        match &call[1] {
            "query_result" => Menu::QueryResult(trimmed(argument)),
            "metrics" => Menu::Metrics(trimmed(argument)),
            "label_names" => Menu::LabelNames(unless_empty(argument)),
            _ => match call[2].rfind(',').map(|at| argument.start + at) {
                Some(comma) => Menu::LabelValues {
                    series: unless_empty(argument.start..comma),
                    label: trimmed(comma + 1..argument.end),
                },
                None => Menu::LabelValues { series: None, label: trimmed(argument) },
            },
        }
    }

    /// The part of the text that is PromQL.
    pub(super) fn promql(&self, text: &str) -> Option<Range<usize>> {
        match self {
            Menu::LabelValues { series, .. } | Menu::LabelNames(series) => series.clone(),
            Menu::Metrics(_) => None,
            Menu::QueryResult(query) => Some(query.clone()),
            Menu::Series => Some(0..text.len()),
        }
    }

    /// A query that reads the same series, and what the menu takes from its answer.
    pub(super) fn as_promql(
        &self,
        text: &str,
        regex: Option<&str>,
        known: &BTreeSet<String>,
    ) -> (String, Need) {
        let listing = |labels| Need { labels, combine: Combine::Exists, ..Need::everything() };
        let picked = regex.and_then(|regex| labels_picked_by(regex, known));
        let promql = self.promql(text).map(|range| text[range].to_owned());
        match self {
            Menu::LabelValues { label, .. } => {
                let label = &text[label.clone()];
                let series = promql.unwrap_or_else(|| format!("{{{label}!=``}}"));
                (format!("group by ({label}) ({series})"), Need::everything())
            }
            Menu::LabelNames(_) => (promql.unwrap_or("{__name__=~`.+`}".into()), listing(LabelSet::all())),
            Menu::Metrics(pattern) => {
                let names = LabelSet::only(&[NAME_LABEL.to_owned()]);
                (format!("{{__name__=~`.*(?:{}).*`}}", &text[pattern.clone()]), listing(names))
            }
            Menu::QueryResult(_) => {
                (promql.unwrap_or_default(), picked.map_or_else(Need::everything, listing))
            }
            Menu::Series => (text.into(), listing(picked.unwrap_or_else(LabelSet::all))),
        }
    }
}

/// The labels that a regex such as `/.*cluster="([^"]+)".*/` can take its value from, if it looks at no more.
fn labels_picked_by(regex: &str, known: &BTreeSet<String>) -> Option<LabelSet> {
    static ONE_LABEL: LazyLock<Regex> = LazyLock::new(|| {
        let start = r"^/?(?:\.\*\??)?(?<boundary>\[\^_\]|\\b|\\?,|\[[{,]+\])?";
        let value = r#"[\w${}:/\\-]*\((?:\[\^\\?"\][*+]|\.[*+]\?)\)"#;
        Regex::new(&format!(r#"{start}(?<label>\w+)=\\?"{value}(?:\\?")?(?:\.\*)?/?g?$"#)).expect("valid")
    });
    let found = ONE_LABEL.captures(regex)?;
    let label = &found["label"];
    // `pod_name="` also matches the end of `kubernetes_pod_name="`.
    let is_matched = |name: &&String| match name.strip_suffix(label) {
        Some(before) => found.name("boundary").is_none() || !before.ends_with('_'),
        None => false,
    };
    let mut labels: Vec<String> = known.iter().filter(is_matched).cloned().collect();
    if labels.is_empty() {
        labels.push(label.to_owned());
    }
    Some(LabelSet::only(&labels))
}
