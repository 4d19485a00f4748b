//! Targets with their labels before and after relabelling, for people to read. It holds no secret.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::discovered::ADDRESS;
use super::target::{METRICS_PATH, Outcome, PARAM_PREFIX, Target, TargetSettings};
use super::target_set::{self, Entry};
use crate::config::address::shown;
use crate::model::Labels;
use crate::promql::quote;
use crate::rules::Relabel;

type ShownLabels = BTreeMap<String, String>;

/// As JSON it has the keys of Prometheus's `/api/v1/targets`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub active_targets: Vec<ActiveTarget>,
    pub dropped_targets: Vec<DroppedTarget>,
    /// These two also count the targets that the lists had no room for.
    pub active_count: usize,
    pub dropped_count: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ActiveTarget {
    #[serde(skip)]
    pub instance: String,
    pub discovered_labels: ShownLabels,
    pub labels: ShownLabels,
    /// Without its user and query.
    pub scrape_url: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DroppedTarget {
    /// Its address, and the pod's name where there is one.
    #[serde(skip)]
    pub title: String,
    pub discovered_labels: ShownLabels,
    pub reason: String,
}

impl Report {
    pub(super) fn new(entries: &[&Entry], settings: &TargetSettings, search: &str, limit: usize) -> Report {
        let mut report = Report::default();
        let found = |labels: &ShownLabels| labels.values().any(|value| value.contains(search));
        let chosen = target_set::choose(entries);
        for (index, target) in &chosen {
            let active = || ActiveTarget::new(target, discovered_labels(entries[*index], settings));
            let matches = |active: ActiveTarget| found(&active.labels) || found(&active.discovered_labels);
            if search.is_empty() || matches(active()) {
                report.active_count += 1;
                report.active_targets.extend((report.active_count <= limit).then(active));
            }
        }
        let chosen: HashSet<usize> = chosen.iter().map(|(index, _)| *index).collect();
        for (_, entry) in entries.iter().enumerate().filter(|(index, _)| !chosen.contains(index)) {
            let dropped = || DroppedTarget::new(&entry.outcome, discovered_labels(entry, settings), settings);
            if search.is_empty() || found(&dropped().discovered_labels) {
                report.dropped_count += 1;
                report.dropped_targets.extend((report.dropped_count <= limit).then(dropped));
            }
        }
        report
    }
}

impl ActiveTarget {
    fn new(target: &Target, discovered_labels: ShownLabels) -> ActiveTarget {
        let pairs = target.labels.iter().chain([("instance", &*target.instance), ("job", &*target.job)]);
        let pairs = pairs.filter(|(_, value)| !value.is_empty());
        ActiveTarget {
            instance: target.instance.clone(),
            discovered_labels,
            labels: pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            scrape_url: shown(&target.url),
        }
    }
}

impl DroppedTarget {
    fn new(outcome: &Outcome, discovered_labels: ShownLabels, settings: &TargetSettings) -> DroppedTarget {
        let reason = match outcome {
            Outcome::Dropped(step) => why_dropped(&settings.relabel_configs, *step, &discovered_labels),
            Outcome::Unusable(reason) => reason.clone(),
            Outcome::Kept(_) => "another target has the same URL".to_owned(),
        };
        let parts = [ADDRESS, "__meta_kubernetes_pod_name"].map(|name| discovered_labels.get(name));
        let title = Vec::from_iter(parts.into_iter().flatten().map(String::as_str)).join(" ");
        DroppedTarget { title, discovered_labels, reason }
    }
}

/// The values come from the labels as they are shown, so that an earlier step cannot copy a secret into them.
fn why_dropped(steps: &[Relabel], position: usize, discovered_labels: &ShownLabels) -> String {
    let mut labels =
        Labels::from_iter(discovered_labels.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    let earlier = Vec::from_iter(steps[..position].iter().filter(|step| !step.may_drop()).cloned());
    Relabel::apply_all(&earlier, &mut labels);
    let (action, sources) = steps[position].dropping_action().unwrap_or_default();
    let values =
        String::from_iter(sources.iter().map(|label| format!(", {label}={}", quote(labels.get(label)))));
    format!("dropped by step {} of relabel_configs ({action}){values}", position + 1)
}

/// Empty for a target whose URL cannot be read, since nothing then tells which part is a password.
fn discovered_labels(entry: &Entry, settings: &TargetSettings) -> ShownLabels {
    let Ok(prepared) = settings.prepare(entry.discovered.labels()) else { return ShownLabels::new() };
    prepared.labels.iter().map(|(name, value)| (name.to_owned(), shown_value(name, value).into())).collect()
}

fn shown_value<'a>(name: &str, value: &'a str) -> &'a str {
    // kubectl copies the whole manifest into this annotation, with the values of environment variables.
    const MANIFEST: &str = "_annotation_kubectl_kubernetes_io_last_applied_configuration";
    if name.starts_with(PARAM_PREFIX) || name.ends_with(MANIFEST) {
        "<hidden>"
    } else if name == METRICS_PATH {
        value.split_once('?').map_or(value, |(path, _query)| path)
    } else {
        value
    }
}
