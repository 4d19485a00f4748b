//! How the labels of a series differ between history and a store that had scraped it.

use std::collections::BTreeMap;

use crate::model::{BOUND_LABELS, Labels};
use crate::promql::{Matcher, SeriesLabels};

const JOB: &str = "job";
const INSTANCE: &str = "instance";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct StoreLabels {
    /// What the store adds to each series that lacks the label, such as its external labels.
    pub added: Labels<'static>,
    /// In place of `added`, for the targets that get more.
    pub added_by_instance: BTreeMap<String, Labels<'static>>,
    /// A `job` of history's for which the store has the one in `added`.
    pub replaced_job: Option<String>,
    /// It writes `le` and `quantile` as Prometheus 3 does.
    pub normalizes_bounds: bool,
}

impl StoreLabels {
    /// The labels whose values decide what is added.
    pub(super) const DECIDED_BY: [&str; 2] = [INSTANCE, JOB];

    pub(super) fn adds_nothing(&self) -> bool {
        self.added.is_empty() && self.added_by_instance.is_empty()
    }

    pub fn all_added(&self) -> impl Iterator<Item = &Labels<'static>> {
        self.added_by_instance.values().chain([&self.added])
    }

    pub(super) fn add_to(&self, mut labels: Labels) -> SeriesLabels {
        let added = self.added_by_instance.get(labels.get(INSTANCE)).unwrap_or(&self.added);
        for (label, value) in added.iter() {
            if self.is_overwritten(label, labels.get(label)) {
                labels.set(label.to_owned(), value.to_owned());
            }
        }
        SeriesLabels::from(&labels)
    }

    fn is_overwritten(&self, label: &str, value: &str) -> bool {
        value.is_empty() || (label == JOB && self.replaced_job.as_deref() == Some(value))
    }

    /// Whether the matcher gives the same on a series before and after.
    pub(super) fn leaves_alone(&self, matcher: &Matcher) -> bool {
        let label = matcher.label();
        let replaced = self.replaced_job.as_deref().filter(|job| self.is_overwritten(label, job));
        let is_alike = |after: &str| {
            after.is_empty()
                || replaced
                    .into_iter()
                    .chain([""])
                    .all(|before| matcher.matches(before) == matcher.matches(after))
        };
        !BOUND_LABELS.contains(&label) && self.all_added().all(|added| is_alike(added.get(label)))
    }
}
