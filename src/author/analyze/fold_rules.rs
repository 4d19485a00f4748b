//! A budget's folds as a rule file, which does the same to any scrape without a budget.

use serde::Serialize;

use crate::config::yaml::to_yaml_items;
use crate::model::NAME_LABEL;
use crate::promql::{Matcher, Operator, selector_text};
use crate::rules::{Fold, OTHER, ValueFold};

#[derive(Serialize)]
struct Rule<'a> {
    relabel: String,
    relabel_configs: Vec<Step<'a>>,
}

#[derive(Serialize)]
struct Step<'a> {
    source_labels: [&'a str; 1],
    regex: &'a str,
    target_label: &'a str,
    replacement: &'a str,
}

/// One scrape has no newest names, so it gets no folds of names.
pub fn rule_file<'a>(folds: impl Iterator<Item = &'a Fold>) -> String {
    let rules = Vec::from_iter(folds.filter_map(|fold| match fold {
        Fold::Values(fold) => Some(rule(fold)),
        Fold::Names(_) => None,
    }));
    if rules.is_empty() {
        return "# The series fit the budget, so nothing is folded.\nrules: []\n".to_owned();
    }
    let comment = "# Each rule keeps the values that it lists, and merges the others into __other__.\n\
                   # List this file before any others. It does not see the names and labels that those write.";
    format!("{comment}\nrules:\n{}", to_yaml_items(&rules, "  "))
}

fn rule(fold: &ValueFold) -> Rule<'_> {
    let mut kept = Vec::from_iter(fold.kept.iter().map(String::as_str).chain([""]));
    kept.sort_unstable();
    let mut matchers = vec![Matcher::one_of(NAME_LABEL, Operator::Matches, fold.metrics.keys())];
    matchers.extend(fold.within_matchers());
    matchers.push(Matcher::one_of(&fold.label, Operator::NotMatches, kept));
    let step = |label| Step { source_labels: [label], regex: ".+", target_label: label, replacement: OTHER };
    Rule { relabel: selector_text("", matchers), relabel_configs: fold.labels().map(step).collect() }
}
