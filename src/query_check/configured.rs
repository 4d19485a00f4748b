//! The [`Job`] that a config describes.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::job::{History, INSTANCE, JOB, Job, Targets};
use crate::discovery::SharedLabels;
use crate::engine::TargetLabels;
use crate::memory::MemoryLimit;
use crate::model::Labels;
use crate::rules::Relabel;
use crate::scrape::JobSpec;

impl Job {
    /// As [`from_record`](Self::from_record), but shares the running job's plan if the record has the same rules.
    pub fn of_spec_or_record(spec: &JobSpec, record: &str, memory: &MemoryLimit) -> anyhow::Result<Job> {
        if spec.has_the_rules_of_record(record) {
            return Ok(Job { folds: Job::folds_of_record(record)?, ..Job::of_spec(spec) });
        }
        Job::from_record(record, memory)
    }

    pub fn of_spec(spec: &JobSpec) -> Job {
        // They were compiled once already, when the job was loaded.
        let steps = spec.config.relabel_configs.compile("").unwrap_or_default();
        let mut job = Job {
            name: Some(job_label(spec, &steps)),
            plan: Arc::clone(&spec.plan),
            targets: Some(match (spec.discovery.adds_instance, spec.has_targets()) {
                (true, _) => Targets::Merged,
                (false, true) => Targets::One,
                (false, false) => Targets::Separate,
            }),
            target_labels: stated_target_labels(spec, &steps),
            shared_labels: spec.discovery.shared_labels().clone(),
            honor_labels: spec.config.honor_labels,
            keeps_timestamps: spec.options.keep_timestamps,
            history: spec.history.map_or(History::Off, |history| History::Retention(history.retention)),
            folds: Vec::new(),
        };
        if let Some(targets) = spec.labels_of_fixed_targets() {
            job.set_labels_from(targets.iter());
        }
        job
    }

    /// Takes the job's labels from its targets, which show more than the config's keys do.
    pub fn set_labels_from<'a>(&mut self, targets: impl Iterator<Item = &'a TargetLabels> + Clone) {
        let shared = targets.clone().flat_map(|target| target.shared.iter().cloned());
        self.shared_labels = SharedLabels::Listed(shared.collect());
        let mut labels = BTreeSet::new();
        let mut names = BTreeSet::new();
        for (label, value) in targets.flat_map(|target| target.labels.iter().chain(target.implied.iter())) {
            match label {
                JOB => names.insert(value.to_owned()),
                INSTANCE => continue,
                _ => labels.insert(label.to_owned()),
            };
        }
        self.target_labels = Some(labels);
        if names.len() == 1 {
            self.name = names.pop_first();
        }
    }
}

fn static_labels(spec: &JobSpec) -> impl Iterator<Item = (&String, &String)> {
    spec.config.static_configs.iter().flat_map(|group| group.labels.iter().flatten())
}

/// The job's name, unless the config sets `job` to something else.
fn job_label(spec: &JobSpec, steps: &[Relabel]) -> String {
    let stated = static_labels(spec).find(|(label, _)| *label == JOB).map_or(&spec.name, |(_, value)| value);
    let mut labels = Labels::from_iter([(JOB, stated.as_str())]);
    for step in steps.iter().filter(|step| step.target() == Some(JOB)) {
        Relabel::apply_all(std::slice::from_ref(step), &mut labels);
    }
    Some(labels.get(JOB)).filter(|job| !job.is_empty()).unwrap_or(stated).to_owned()
}

/// `None` if only the targets themselves can tell.
fn stated_target_labels(spec: &JobSpec, steps: &[Relabel]) -> Option<BTreeSet<String>> {
    if !spec.config.file_sd_configs.is_empty() || !spec.config.http_sd_configs.is_empty() {
        return None;
    }
    let written: Vec<&str> =
        steps.iter().filter(|step| !step.may_drop()).map(Relabel::target).collect::<Option<_>>()?;
    let labels = static_labels(spec).map(|(label, _)| label.as_str()).chain(written);
    Some(
        labels
            .filter(|label| !label.starts_with("__") && ![INSTANCE, JOB].contains(label))
            .map(Into::into)
            .collect(),
    )
}
