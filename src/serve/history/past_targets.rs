//! Splits a recorded series' labels into its own and those of its target, since rules treat the two differently.

use std::collections::BTreeMap;

use crate::discovery::Sharing;
use crate::engine::TargetLabels;
use crate::history::{QueryError, Reader, TimeRange};
use crate::model::Labels;
use crate::query_check::{INSTANCE, Job, Targets};

/// The targets of a range, by their `instance`.
pub struct PastTargets {
    by_instance: BTreeMap<String, TargetLabels>,
    /// History always has `instance`, but a job with one fixed target may serve none.
    serves_instance: bool,
}

impl PastTargets {
    pub fn read(reader: &mut Reader, range: TimeRange, job: &Job) -> Result<PastTargets, QueryError> {
        let mut all = Vec::new();
        reader.list_targets(range, |labels| all.push(labels))?;
        let config = &job.shared_labels;
        let mut is_shared = BTreeMap::new();
        let mut target = |labels: &Labels<'static>| {
            let mut shared = config.among(labels);
            shared.retain(|label| {
                *is_shared.entry(label.clone()).or_insert_with(|| {
                    config.sharing(label) == Sharing::Shared
                        || all.iter().all(|other| other.get(label) == labels.get(label))
                })
            });
            TargetLabels { labels: labels.clone(), shared, ..TargetLabels::default() }
        };
        let by_instance =
            all.iter().map(|labels| (labels.get(INSTANCE).to_owned(), target(labels))).collect();
        Ok(PastTargets { by_instance, serves_instance: job.targets != Some(Targets::One) })
    }

    /// The target's labels, and the others.
    pub fn split<'a>(&self, mut labels: Labels<'a>) -> (TargetLabels, Labels<'a>) {
        let mut target = self.by_instance.get(labels.get(INSTANCE)).cloned().unwrap_or_default();
        // With `honor_labels`, a series may have kept a value of its own.
        let supplied = target.labels.iter().filter(|(label, value)| labels.get(label) == *value);
        target.labels = Labels::from_iter(supplied).to_static();
        labels.retain(|label| target.labels.get(label).is_empty());
        if !self.serves_instance {
            target.implied.set(INSTANCE, target.labels.get(INSTANCE).to_owned());
            target.labels.retain(|label| label != INSTANCE);
        }
        (target, labels)
    }
}
