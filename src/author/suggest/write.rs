//! Turns steps into a rule file that reads well: few rules, each with its reason and its saving.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_saphyr::FlowSeq;

use super::step::{Action, Step, Suggestion};
use super::stored::InHistory;
use super::ways::Way;
use crate::author::table::counted;
use crate::config::yaml::to_yaml_items;
use crate::model::format_duration;
use crate::query_check::History;
use crate::rules::{Merge, TARGET_LABELS};
use crate::text::printable;

/// A rule for each step, named by its index, so that the check can tell which step is at fault.
pub(super) fn rule_for_each(steps: &[Step]) -> String {
    let rules = steps.iter().enumerate().map(|(at, step)| rule(&at.to_string(), &[step]));
    list(rules.collect())
}

pub(super) fn file(
    suggestion: &Suggestion,
    steps: &[Step],
    history_readers: &[InHistory],
    queries: usize,
    history: History,
) -> String {
    let Suggestion { series_before, series_after, in_history, blocked, unverified, .. } = suggestion;
    let mut yaml = format!(
        "# Suggested by promprune from a sample and {}.\n\
         # On that sample, {series_before} series become {series_after}. What no rule names passes through.\n\
         # Whatever else reads these metrics was not considered, and may lose them.\n",
        counted(queries, "query", "queries")
    );
    if let History::Retention(retention) = history
        && *in_history > 0
    {
        let queries = counted(*in_history, "query is", "queries are");
        let retention = format_duration(retention);
        yaml += &format!(
            "# {queries} left to {retention} of history: turn it on, and point Grafana at the query API.\n"
        );
    }
    blocked.iter().for_each(|blocked| yaml += &format!("# {blocked}\n"));
    for query in unverified {
        yaml += &format!("# Not verified ({}): {}\n", query.verdict, printable(&query.place.to_string()));
    }
    // Steps that do the same share a rule. Drops share one for each first word of a name.
    let mut groups: Vec<Vec<&Step>> = Vec::new();
    for step in steps {
        let alike = |other: &Step| {
            other.action == step.action
                && (step.action != Action::Drop || first_word(other) == first_word(step))
        };
        match groups.iter_mut().find(|group| alike(group[0])) {
            Some(group) => group.push(step),
            None => groups.push(vec![step]),
        }
    }
    groups.sort_by_key(|group| (group[0].action == Action::Drop, std::cmp::Reverse(saving(group))));

    let mut uses = BTreeMap::new();
    let commented = |group: &Vec<&Step>| {
        let readers = places_that_read(group, history_readers);
        let (name, why) = describe(group[0], !readers.is_empty());
        let readers: String = readers.iter().map(|place| format!("  #   {}\n", printable(place))).collect();
        let times = uses.entry(name.clone()).and_modify(|times| *times += 1).or_insert(1);
        let name = if *times == 1 { name } else { format!("{name}-{times}") };
        let series: usize = group.iter().map(|step| step.series_in).sum();
        let saved = saving(group);
        let left = series - saved;
        let share = 100.0 * saved as f64 / *series_before as f64;
        let effect = match group[0].action {
            Action::Keep => format!("Keeps {series} series."),
            Action::Drop => format!("Saves {saved} series ({share:.1}%)."),
            Action::Aggregate { .. } => {
                format!("Saves {saved} series ({share:.1}%): {series} become {left}.")
            }
        };
        format!("  # {}\n{readers}  # {effect}\n{}", printable(&why), rule(&name, group))
    };
    yaml + &list(groups.iter().map(commented).collect())
}

/// A rule file to stand before others. Each way comes with the places of the queries that it is for.
pub fn extra_rules(ways: &[(Way, BTreeSet<String>)]) -> String {
    let mut rules = Vec::new();
    for (Way(steps), places) in ways {
        let mut text =
            String::from_iter(places.iter().map(|place| format!("  # For {}\n", printable(place))));
        let mut actions = Vec::new();
        for action in steps.iter().map(|step| &step.action) {
            if !actions.contains(&action) {
                actions.push(action);
            }
        }
        // A total that continues must see the series before a `keep` takes them.
        actions.sort_by_key(|action| **action == Action::Keep);
        for action in actions {
            let group = Vec::from_iter(steps.iter().filter(|step| step.action == *action));
            let series: usize = group.iter().map(|step| step.series_out).sum();
            let metric = &group[0].names[0];
            let name = match action {
                Action::Aggregate { rename: Some(rename), .. } => rename.replace('*', metric),
                _ => metric.clone(),
            };
            let rule = rule(&format!("keep-{name}"), &group);
            text += &format!("  # Serves {series} series of the sample.\n{rule}");
        }
        rules.push(text);
    }
    format!("# Written by promprune migrate. Put this file before the job's other rules.\n{}", list(rules))
}

fn list(rules: Vec<String>) -> String {
    if rules.is_empty() { "rules: []\n".into() } else { format!("rules:\n{}", rules.join("\n")) }
}

fn saving(group: &[&Step]) -> usize {
    group.iter().map(|step| step.series_in - step.series_out).sum()
}

fn first_word(step: &Step) -> &str {
    step.names[0].split(['_', ':']).find(|word| !word.is_empty()).unwrap_or("others")
}

/// The queries that depend on history for a metric that the group drops.
fn places_that_read(group: &[&Step], history_readers: &[InHistory]) -> BTreeSet<String> {
    let dropped = || group.iter().filter(|step| step.action == Action::Drop).flat_map(|step| &step.names);
    let reads_one = |query: &&InHistory| {
        query.reads.iter().any(|read| dropped().any(|name| read.selection.matches_name(name)))
    };
    history_readers.iter().filter(reads_one).map(|query| query.place.to_string()).collect()
}

/// A name for the step's rule, and the reason for it.
fn describe(step: &Step, is_read_from_history: bool) -> (String, String) {
    match &step.action {
        Action::Keep => {
            ("read".into(), "Of their metrics, the queries need only these series stored.".into())
        }
        Action::Drop if is_read_from_history => (
            format!("history-{}", first_word(step)),
            "No query needs these stored, as long as the following read them from history:".into(),
        ),
        Action::Drop => (format!("unread-{}", first_word(step)), "No query reads these.".into()),
        Action::Aggregate { without, merge, .. } => {
            let taken = match merge {
                Some(Merge::Counter) => "the sum of the rates".to_owned(),
                Some(merge) => format!("the {merge}"),
                None => "the sum, or a list of labels,".to_owned(),
            };
            let name = merge.as_ref().map_or("merge".into(), ToString::to_string);
            let labels: Vec<_> =
                without.iter().map(|label| if label == TARGET_LABELS { "targets" } else { label }).collect();
            let why = format!("The queries take only {taken} across {}.", labels.join(", "));
            (format!("{name}-without-{}", labels.join("-")), why)
        }
    }
}

/// A rule as a rule file has it.
#[derive(Default, Serialize)]
struct WrittenRule<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keep: Vec<&'a String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    drop: Vec<&'a String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    aggregate: Vec<&'a String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    without: Option<FlowSeq<Vec<&'a String>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    merge: Option<String>,
    #[serde(rename = "as", skip_serializing_if = "Option::is_none")]
    rename: Option<&'a str>,
    #[serde(rename = "continue", skip_serializing_if = "std::ops::Not::not")]
    continues: bool,
}

fn rule(name: &str, steps: &[&Step]) -> String {
    let selectors = steps.iter().flat_map(|step| &step.selectors).collect();
    let mut rule = WrittenRule { name, ..WrittenRule::default() };
    match &steps[0].action {
        Action::Keep => rule.keep = selectors,
        Action::Drop => rule.drop = selectors,
        Action::Aggregate { without, merge, rename } => {
            rule.rename = rename.as_deref();
            rule.continues = rename.is_some();
            rule.aggregate = selectors;
            rule.without = Some(FlowSeq(without.iter().collect()));
            rule.merge = merge.as_ref().map(ToString::to_string);
        }
    }
    to_yaml_items(&[rule], "  ")
}
