//! Shows a series to a rule's relabel steps as their author expects to see it.
//!
//! Labels that are only shown in another form get their own form back, unless a step has changed them.

use std::borrow::Cow;

use crate::config::Location;
use crate::model::{
    BOUND_LABELS, Labels, MetricType, Part, Role, normalized_bound, parse_bound, plain_bound,
};
use crate::rules::{Relabel, Rule};

/// Without the label, such a list would keep or drop the wrong series with no sign of it.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the relabel list at {0} reads the label job, which Prometheus would add: give its value with --job NAME"
)]
pub struct UnknownJob(Location);

/// The label that Prometheus 3 rewrites, `1` to `1.0`, on series of this role before it relabels them.
pub fn normalized_label(role: Role) -> Option<&'static str> {
    match (role.kind, role.part) {
        (MetricType::Histogram, Part::Bucket) => Some("le"),
        (MetricType::Summary, Part::Whole) => Some("quantile"),
        _ => None,
    }
}

/// Applies the rule's steps to `labels`, which hold the name as `__name__`. False if they drop the series.
pub fn relabel(rule: &Rule, labels: &mut Labels, role: Role, implied: &Labels) -> Result<bool, UnknownJob> {
    let steps = rule.action.relabel_steps();
    if !rule.is_pasted {
        // Each step that reads a bound may spell it in its own way.
        let reads_a_bound = |step: &Relabel| BOUND_LABELS.iter().any(|name| step.has_source_label(name));
        return Ok(steps.chunk_by(|_, next| !reads_a_bound(next)).all(|steps| {
            let respelled =
                |name: &'static str| Some((name.into(), matching_spelling(&steps[0], labels, name)?));
            let shown = BOUND_LABELS.into_iter().filter_map(respelled).collect();
            apply_showing(steps, shown, labels)
        }));
    }
    let has_job = !labels.get("job").is_empty() || !implied.get("job").is_empty();
    if !has_job && steps.iter().any(|step| step.has_source_label("job")) {
        return Err(UnknownJob(rule.location.clone()));
    }
    let missing = implied.iter().filter(|(name, _)| labels.get(name).is_empty() && rule.may_read(name));
    let normalized =
        |name: &'static str| Some((name.into(), normalized_bound(parse_bound(labels.get(name))?)));
    let shown = missing
        .map(|(name, value)| (name.to_owned().into(), value.to_owned()))
        .chain(normalized_label(role).and_then(normalized));
    Ok(apply_showing(steps, shown.collect(), labels))
}

/// Applies steps that see the labels in `shown` in place of the series' own.
fn apply_showing(steps: &[Relabel], shown: Vec<(Cow<'static, str>, String)>, labels: &mut Labels) -> bool {
    let own: Vec<String> = shown.iter().map(|(name, _)| labels.get(name).to_owned()).collect();
    shown.iter().for_each(|(name, value)| labels.set(name.clone(), value.clone()));
    let is_kept = Relabel::apply_all(steps, labels);
    for ((name, value), own) in shown.into_iter().zip(own) {
        if labels.get(&name) == value {
            labels.set(name, own);
        }
    }
    is_kept
}

/// Another spelling of a bound, if the step's regex matches that and not the one that was scraped.
fn matching_spelling(step: &Relabel, labels: &Labels, name: &'static str) -> Option<String> {
    if !step.has_source_label(name) || step.regex_matches(labels) {
        return None;
    }
    let number = parse_bound(labels.get(name))?;
    [normalized_bound(number), plain_bound(number)].into_iter().find(|spelling| {
        let mut respelled = labels.clone();
        respelled.set(name, spelling.clone());
        step.regex_matches(&respelled)
    })
}
