//! For a job without history: finds a topic in what the targets print now, and says what the rules do with its series.
//!
//! It takes only a topic's whole name, and suggests none, so that it lists no value which the rules hide.

use std::collections::BTreeMap;
use std::sync::Arc;

use memchr::memmem::Finder;

use super::families::MAX_FAMILIES;
use super::past_rules::JobRules;
use super::served::{MAX_EXPLAINED, Served};
use crate::discovery::Target;
use crate::engine::{Engine, Options, Time};
use crate::exposition::{SampleLine, for_each_sample};
use crate::model::{MetricType, Role};
use crate::rules::PartitionNaming;
use crate::scrape::open_target;
use crate::text::printable;

/// They are fetched one after another.
const MAX_TARGETS: usize = 200;

#[derive(Default)]
pub struct Present {
    /// The TYPE, if the name is that of a metric.
    pub metric_type: Option<MetricType>,
    /// How many series have a topic of that name, or whose path ends in it.
    pub series: usize,
    /// By family: how many of them it has, and what becomes of them.
    pub families: BTreeMap<String, (usize, Served)>,
    pub problems: Vec<String>,
}

impl Present {
    /// Fetches the targets.
    pub fn find(name: &str, rules: &JobRules, targets: &[Arc<Target>]) -> Present {
        let JobRules { spec, folds, .. } = rules;
        let router = Engine::new(spec.plan.clone(), Options::default()).router(Time::now());
        let finder = Finder::new(name);
        let mut present = Present::default();
        for target in targets.iter().take(MAX_TARGETS) {
            let labels = spec.labels_of(target.clone());
            let take = |sample: SampleLine, metric_type| {
                if sample.name == name {
                    present.metric_type = Some(metric_type);
                }
                let family = Role::of(&sample.name, metric_type).family(&sample.name);
                if let Some(served) = present.place_for(name, family, &sample)
                    && let Ok(explanation) = router.explain_for(
                        &labels,
                        &sample.name,
                        metric_type,
                        &sample.labels,
                        Some(sample.value),
                    )
                {
                    served.add(explanation, &spec.plan, folds);
                }
            };
            let outcome = open_target(&target.url, Some(spec))
                .and_then(|(body, _)| Ok(for_each_sample(body, |line| finder.find(line).is_some(), take)?));
            if let Err(error) = outcome {
                present
                    .problems
                    .push(printable(&format!("A target was not searched: {error:#}")).into_owned());
            }
        }
        if targets.len() > MAX_TARGETS {
            present.problems.push(format!("Only {MAX_TARGETS} of {} targets were searched.", targets.len()));
        }
        present
    }

    /// `None` if the series does not have the name, or its family has enough examples.
    fn place_for(&mut self, name: &str, family: &str, sample: &SampleLine) -> Option<&mut Served> {
        let naming = PartitionNaming::built_in();
        let is_name =
            |value: &str| value.strip_suffix(name).is_some_and(|path| path.is_empty() || path.ends_with('/'));
        // OpenTelemetry's label is `pulsar_topic`.
        let mut topics = sample.labels.iter().filter(|(label, _)| label.ends_with(&naming.topic_label));
        let has_name = topics
            .any(|(_, value)| is_name(value) || naming.split(value).is_some_and(|(topic, _)| is_name(topic)));
        self.series += usize::from(has_name);
        if !has_name || (self.families.len() == MAX_FAMILIES && !self.families.contains_key(family)) {
            return None;
        }
        let (explained, served) = self.families.entry(family.to_owned()).or_default();
        *explained += 1;
        (*explained <= MAX_EXPLAINED).then_some(served)
    }

    /// The families of which Prometheus stores something come first.
    pub fn stored_first(&self) -> Vec<(&str, &Served)> {
        let mut all = Vec::from_iter(self.families.iter().map(|(name, (_, served))| (name.as_str(), served)));
        all.sort_by_key(|(_, served)| served.outputs.is_empty());
        all
    }
}
