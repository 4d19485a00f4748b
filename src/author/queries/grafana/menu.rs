//! The query of a Grafana variable, which fills a menu. Grafana has functions of its own for these.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::NAME_LABEL;
use crate::promql::regex::Patterns;
use crate::promql::{Matcher, Operator, is_metric_name, variables};
use crate::query_check::needs::{LabelSet, Need, Selection};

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

    /// The series that a menu reads which has no PromQL in it.
    pub(super) fn selection(&self, text: &str) -> Result<Selection, String> {
        let mut selection = Selection::default();
        match self {
            Menu::LabelValues { label, .. } if variables::has_reference(&text[label.clone()]) => {
                selection.may_match_any_label = true;
            }
            Menu::LabelValues { label, .. } => {
                let label = label_in(text, label).to_owned();
                let has_label =
                    Matcher::new(label, Operator::NotEqual, String::new(), &mut Patterns::default());
                selection.add(has_label.map_err(|mistake| mistake.message)?);
            }
            Menu::Metrics(pattern) => {
                selection
                    .add_variable_name(Operator::Matches, &format!(".*(?:{}).*", &text[pattern.clone()]))?;
            }
            _ => selection.add_variable_name(Operator::Matches, ".+")?,
        }
        Ok(selection)
    }

    /// What the menu takes from the series. `known` are the labels that its regex may match.
    pub(super) fn need(
        &self,
        text: &str,
        regex: Option<&str>,
        known: &BTreeSet<String>,
    ) -> Result<Need, String> {
        let picked = regex.and_then(|regex| labels_picked_by(regex, known));
        Ok(match self {
            Menu::LabelValues { label, .. } if variables::has_reference(&text[label.clone()]) => {
                Need::listing(LabelSet::all())
            }
            Menu::LabelValues { label, .. } if !is_label(&text[label.clone()]) => {
                return Err("label_values must end with a label's name".into());
            }
            Menu::LabelValues { label, .. } => Need::listing(LabelSet::only([label_in(text, label)])),
            Menu::LabelNames(_) => Need::listing(LabelSet::all()),
            Menu::Metrics(_) => Need::listing(LabelSet::only([NAME_LABEL])),
            Menu::QueryResult(_) => picked.map_or_else(Need::everything, Need::listing),
            Menu::Series => Need::listing(picked.unwrap_or_else(LabelSet::all)),
        })
    }
}

fn is_label(written: &str) -> bool {
    let quoted = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.map_or(is_metric_name(written), |name| !name.is_empty() && !name.contains(['"', '\\']))
}

fn label_in<'a>(text: &'a str, place: &Range<usize>) -> &'a str {
    text[place.clone()].trim_matches('"')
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
    Some(LabelSet::only(labels))
}
