//! The labels that a series gets from its target before the rules run.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::model::Labels;
use crate::rules::{Aggregate, Grouping};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TargetLabels {
    /// These are added to each series.
    pub labels: Labels<'static>,
    /// The names of those `labels` that describe the whole job. An aggregate removes one only by naming it.
    pub shared: BTreeSet<String>,
    /// A series that has one of `labels` already keeps its own. Otherwise its own becomes `exported_NAME`.
    pub honor_labels: bool,
    /// Labels that Prometheus will attach, and that are not served. Every rule can read `job`, and a pasted
    /// relabel list can read them all.
    pub implied: Labels<'static>,
}

impl TargetLabels {
    /// The labels of one of several targets that are merged.
    pub fn instance(instance: &str) -> TargetLabels {
        TargetLabels {
            labels: Labels::from_iter([("instance", instance.to_owned())]),
            ..TargetLabels::default()
        }
    }

    /// The labels that a series has if it passes through.
    pub fn attach<'a>(&'a self, scraped: &'a Labels<'a>) -> Cow<'a, Labels<'a>> {
        let mut labels = Cow::Borrowed(scraped);
        for (name, value) in self.labels.iter().filter(|(name, _)| self.supplies(name, scraped)) {
            let labels = labels.to_mut();
            if let Some(own) = labels.remove(name) {
                let mut exported = format!("exported_{name}");
                while !labels.get(&exported).is_empty() || !self.labels.get(&exported).is_empty() {
                    exported.insert_str(0, "exported_");
                }
                labels.set(exported, own);
            }
            labels.set(name, value);
        }
        labels
    }

    /// Whether the aggregate's groups keep this label of a series that was scraped with the labels `scraped`.
    pub fn stays(&self, aggregate: &Aggregate, name: &str, value: &str, scraped: &Labels) -> bool {
        if !self.supplies(name, scraped) {
            return aggregate.keeps(name);
        }
        // A rule may have written something else under the name, which then differs from series to series.
        let is_shared = self.shared.contains(name) && self.labels.get(name) == value;
        match &aggregate.grouping {
            _ if name == "job" => true,
            Grouping::By(_) => is_shared || aggregate.keeps(name),
            without => aggregate.keeps(name) && (is_shared || !without.removes_target_labels()),
        }
    }

    /// Whether a series with these labels gets this label from the target.
    fn supplies(&self, name: &str, scraped: &Labels) -> bool {
        !self.labels.get(name).is_empty() && (!self.honor_labels || scraped.get(name).is_empty())
    }
}
