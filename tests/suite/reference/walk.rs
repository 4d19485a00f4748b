//! One series' way through the rules.

use std::time::SystemTime;

use promprune::model::{MetricType, NAME_LABEL};
use promprune::rules::{Action, Aggregate, Grouping, Merge, MergePolicy, Plan, Relabel, Rule, Selector};

use super::{Input, Series};

/// An input's part in one output series.
#[derive(Clone, Debug)]
pub struct Feed<'a> {
    pub input: &'a Input,
    pub output: Series,
    /// The `keep` or `aggregate` rule, or the number of rules for a series that passes through.
    pub rule: usize,
    pub aggregated: bool,
    pub renamed: bool,
    /// `None` for a series that cannot be merged.
    pub merge: Option<Merge>,
    /// NaN, or a value that `ignore` names.
    pub skipped: bool,
    /// `top` sent it to `__other__`.
    pub folded: bool,
    /// `top` has only just named it, so this scrape's increase goes to `__other__`.
    pub held: bool,
}

impl Feed<'_> {
    pub fn counts(&self) -> bool {
        self.merge == Some(Merge::Counter)
    }
}

pub fn walk<'a>(plan: &Plan, input: &'a Input, time: SystemTime) -> Vec<Feed<'a>> {
    let mut feeds = Vec::new();
    let mut series = input.series.clone();
    let (mut dropped, mut unseen) = (false, false);
    let serve = |feeds: &mut Vec<Feed<'a>>, series: &Series, rule| {
        if feeds.iter().all(|feed| feed.aggregated || feed.output != *series) {
            feeds.push(unmerged(plan, input, series, rule));
        }
    };
    for (index, rule) in plan.rules.iter().enumerate() {
        if !takes(rule, input, &series, time) {
            continue;
        }
        match &rule.action {
            Action::Relabel(steps) => match relabel(steps, &series) {
                Some(changed) => series = changed,
                None => return feeds,
            },
            Action::Keep => {
                if !unseen {
                    serve(&mut feeds, &series, index);
                }
                unseen |= !rule.continues;
            }
            Action::Drop if rule.continues => dropped = true,
            Action::Drop => return feeds,
            Action::Aggregate(aggregate) => {
                if !unseen || aggregate.rename.is_some() {
                    feeds.extend(aggregated(aggregate, unmerged(plan, input, &series, index)));
                }
                if !rule.continues {
                    return feeds;
                }
            }
        }
    }
    if !unseen && !dropped {
        serve(&mut feeds, &series, plan.rules.len());
    }
    feeds
}

pub fn takes(rule: &Rule, input: &Input, series: &Series, time: SystemTime) -> bool {
    rule.until.is_none_or(|until| time < until)
        && rule.condition.is_none_or(|condition| condition.holds(input.value))
        && selects(&rule.selectors, input, series)
}

fn selects(selectors: &[Selector], input: &Input, (name, labels): &Series) -> bool {
    let family = name.strip_suffix(input.suffix).unwrap_or(name);
    selectors.iter().any(|it| (it.matches_name(name) || it.matches_name(family)) && it.matches_labels(labels))
}

pub fn relabel(steps: &[Relabel], (name, labels): &Series) -> Option<Series> {
    let mut labels = labels.clone();
    labels.set(NAME_LABEL, name.clone());
    if !Relabel::apply_all(steps, &mut labels) {
        return None;
    }
    Some((labels.remove(NAME_LABEL)?.into_owned(), labels))
}

fn meaning<'p>(plan: &'p Plan, input: &Input, series: &Series) -> Option<&'p MergePolicy> {
    plan.merge_policies
        .iter()
        .find(|it| [&input.series, series].iter().any(|form| selects(&it.selectors, input, form)))
}

/// The series as it is, with the merge that its meaning or its TYPE gives.
pub fn unmerged<'a>(plan: &Plan, input: &'a Input, series: &Series, rule: usize) -> Feed<'a> {
    let meaning = meaning(plan, input, series);
    let name = &input.series.0;
    let by_type = match input.kind {
        _ if !series.1.get("quantile").is_empty() => None,
        MetricType::Counter => Some(Merge::Counter),
        _ if name.ends_with("_created") => None,
        _ if !input.suffix.is_empty() => Some(Merge::Counter),
        MetricType::Untyped if name.ends_with("_total") => Some(Merge::Counter),
        _ => Some(Merge::Sum),
    };
    let ignored = meaning.is_some_and(|meaning| meaning.ignore.iter().any(|it| it.holds(input.value)));
    Feed {
        input,
        output: series.clone(),
        rule,
        aggregated: false,
        renamed: false,
        merge: meaning.and_then(|meaning| meaning.merge.clone()).or(by_type),
        skipped: ignored || input.value.is_nan(),
        folded: false,
        held: false,
    }
}

fn aggregated<'a>(aggregate: &Aggregate, feed: Feed<'a>) -> Option<Feed<'a>> {
    let merge = aggregate.merge.clone().or(feed.merge)?;
    let (mut name, mut labels) = relabel(&aggregate.relabel, &feed.output)?;
    labels.retain(|label| match &aggregate.grouping {
        _ if label == "le" => true,
        Grouping::By(kept) => label == "quantile" || kept.iter().any(|it| it == label),
        Grouping::Without(removed) => removed.iter().all(|it| it != label),
    });
    if let Some(rename) = &aggregate.rename {
        name = match name.strip_suffix(feed.input.suffix) {
            Some(family) => rename.apply(family) + feed.input.suffix,
            None => rename.apply(&name),
        };
    }
    let renamed = aggregate.rename.is_some() && name != feed.input.series.0;
    Some(Feed { output: (name, labels), aggregated: true, renamed, merge: Some(merge), ..feed })
}
