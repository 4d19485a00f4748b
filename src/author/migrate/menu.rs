//! Makes a Grafana menu read history. Prometheus does not pass `label_values` on to remote read, so that
//! becomes `query_result`, with a regex that picks the value out of each line of the answer.

use crate::author::queries::grafana::Menu;
use crate::author::queries::{Query, Role};
use crate::promql::regex::Pattern;
use crate::promql::{Edit, quote};

/// Holds what the menu's old regex took from a label's value.
const OPTION_LABEL: &str = "option";

#[derive(Default)]
pub(super) struct MenuChange {
    pub edits: Vec<Edit>,
    pub regex: Option<String>,
}

/// What must change around the query's selectors, or why it cannot read history.
pub(super) fn for_history(query: &Query) -> Result<MenuChange, String> {
    let text = query.text.as_deref().unwrap_or_default();
    let (series, label) = match Menu::of(text) {
        _ if query.place.kind != Role::Variable => return Ok(MenuChange::default()),
        Menu::Series | Menu::QueryResult(_) => return Ok(MenuChange::default()),
        Menu::LabelValues { series: Some(series), label } => (series, &text[label]),
        _ => return Err("Prometheus does not ask history for this kind of menu".into()),
    };
    let (before, after, label) = match &query.regex {
        None => (format!("group by ({label}) ("), ")".to_owned(), label),
        // The old regex saw the bare value, so the query itself now applies it.
        Some(regex) => {
            let pattern = as_promql_regex(regex).ok_or("the menu's regex cannot be written in PromQL")?;
            let pattern = quote(&pattern);
            let before = format!("group by ({OPTION_LABEL}) (label_replace(group by ({label}) (");
            (before, format!(r#"), "{OPTION_LABEL}", "$1", "{label}", {pattern}))"#), OPTION_LABEL)
        }
    };
    let whole = text.len() - text.trim_start().len()..text.trim_end().len();
    Ok(MenuChange {
        edits: vec![
            Edit::new(whole.start..series.start, format!("query_result({before}")),
            Edit::new(series.end..whole.end, format!("{after})")),
        ],
        regex: Some(format!(r#"/{label}="([^"]+)"/"#)),
    })
}

/// An anchored regex whose first group is what Grafana's regex takes from a value.
fn as_promql_regex(regex: &str) -> Option<String> {
    let (body, flags) = match regex.strip_prefix('/') {
        Some(rest) => rest.rsplit_once('/').map(|(body, flags)| (body.to_owned(), flags))?,
        None => (format!("^{regex}$"), ""),
    };
    // Named groups and `g` give several texts or options for one value.
    if !matches!(flags, "" | "i") || body.contains("(?<") {
        return None;
    }
    let pattern = format!(".*?(?{flags}:{body}).*");
    Pattern::new(&pattern).ok()?;
    let has_group = regex::Regex::new(&pattern).ok()?.captures_len() > 1;
    Some(if has_group { pattern } else { format!("({pattern})") })
}

#[cfg(test)]
mod tests {
    use super::as_promql_regex;

    #[test]
    fn a_menus_regex_keeps_its_meaning() {
        for (grafana, promql) in [
            (r"/([^\/]+)\/.*/", Some(r".*?(?:([^\/]+)\/.*).*")),
            (r".*\/(.*)", Some(r".*?(?:^.*\/(.*)$).*")),
            ("/prod/i", Some("(.*?(?i:prod).*)")),
            ("/(?!test)(.*)/", None),
            ("/(?<text>.)(?<value>.)/", None),
        ] {
            assert_eq!(as_promql_regex(grafana).as_deref(), promql);
        }
    }
}
