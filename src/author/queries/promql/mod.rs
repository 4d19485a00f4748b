//! Works out what a query reads, and what it needs of those series. Knows no pruning rules.

mod need;
mod prepare;
mod selection;
mod variables;
mod walk;

use std::sync::LazyLock;

use promql_parser::parser;
use regex::Regex;

pub use need::{Combine, Join, LabelSet, Need, View};
pub use selection::{Selection, Test};

use super::sources::{Query, Role};
use crate::model::NAME_LABEL;
use prepare::Operands;

/// One selector of a query.
#[derive(Clone, Debug)]
pub struct Read {
    pub selection: Selection,
    pub need: Need,
}

impl Read {
    /// Whether the query names the label, in a matcher or a grouping.
    pub fn names(&self, label: &str) -> bool {
        self.named_labels().any(|named| named == label)
    }

    /// Prometheus renames a scraped `x` to `exported_x` when the target has an `x` too, so
    /// `exported_x` names both.
    pub fn named_labels(&self) -> impl Iterator<Item = &str> {
        let named =
            self.need.labels.named().chain(self.selection.tests.iter().map(|test| test.label.as_str()));
        named.flat_map(|label| [Some(label), label.strip_prefix("exported_")]).flatten()
    }

    /// Whether the label's value must stay what it is, even if all of the same series are selected.
    pub fn depends_on(&self, label: &str) -> bool {
        self.need.labels.contains(label)
            || self.selection.tests_any_label
            || self.selection.tests_of(label).any(|test| test.accepts("").is_none())
            || self.names(&format!("exported_{label}"))
    }

    /// Whether it asks only which values some target labels have, among series of any name.
    pub fn lists_targets(&self, may_be_scraped: impl Fn(&str) -> bool) -> bool {
        let of_target =
            |label| matches!(label, "job" | "instance") || (label != NAME_LABEL && !may_be_scraped(label));
        !self.selection.tests_name()
            && !self.selection.tests_any_label
            && self.need.combine == Combine::Exists
            && !self.need.labels.is_open()
            && self.named_labels().all(of_target)
    }
}

/// Every selector that the query can hold, whatever its variables are set to.
pub fn reads(query: &Query) -> Result<Vec<Read>, String> {
    let mut walk = walk::Walk::default();
    for text in variables::expand(query.text.as_ref()?, &query.variables)? {
        let (text, need) = match query.place.kind {
            Role::Variable => of_variable(&text),
            _ => (text, Need::everything()),
        };
        let parse = |operands| {
            let prepared = prepare::prepare(&text, &query.variables, operands)?;
            Ok::<_, String>((parser::parse(&prepared.text)?, prepared.values))
        };
        let (expression, values) =
            parse(Operands::Metrics).or_else(|problem| parse(Operands::Numbers).map_err(|_| problem))?;
        if matches!(expression, parser::Expr::StringLiteral(_)) {
            return Err("it is a quoted string, and not a query".into());
        }
        walk.query(&expression, values, need)?;
    }
    Ok(walk.reads)
}

/// Turns Grafana's own functions for variables into PromQL, and what is taken from its answer.
fn of_variable(text: &str) -> (String, Need) {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)^\s*(label_values|label_names|metrics|query_result)\s*\((.*)\)\s*$").expect("valid")
    });
    let listing = |labels| Need { labels, combine: Combine::Exists, ..Need::everything() };
    let Some(call) = CALL.captures(text) else { return (text.into(), listing(LabelSet::all())) };
    let argument = call[2].trim();
    match &call[1] {
        "query_result" => (argument.into(), Need::everything()),
        "metrics" => (format!("{{__name__=~`.*(?:{argument}).*`}}"), listing(LabelSet::default())),
        "label_names" if argument.is_empty() => ("{__name__=~`.+`}".into(), listing(LabelSet::all())),
        "label_names" => (argument.into(), listing(LabelSet::all())),
        _ => match argument.rsplit_once(',') {
            Some((series, label)) if !series.trim().is_empty() => {
                (format!("group by ({label}) ({series})"), Need::everything())
            }
            _ => {
                let label = argument.trim_start_matches(',');
                (format!("group by ({label}) ({{{label}!=``}})"), Need::everything())
            }
        },
    }
}

#[cfg(test)]
mod tests;
