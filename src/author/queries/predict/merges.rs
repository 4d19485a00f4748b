//! The merges that a metric may get, when its series or its TYPE are not known.

use super::Predictor;
use super::paths::{Path, Served, Subject};
use crate::author::queries::ROLLUP;
use crate::author::queries::effect::{Change, Effect, Merged, Skips};
use crate::author::queries::sample::Metric;
use crate::model::MetricType;
use crate::rules::{Merge, MergePolicy};

impl Predictor<'_> {
    pub(super) fn merges(
        &mut self,
        subject: &Subject<'_>,
        scraped: Option<&Metric>,
        path: &Path<'_>,
        output: &Served<'_>,
        rule: usize,
    ) {
        let name = subject.name;
        let aggregate = output.aggregate.and_then(|at| self.job.plan.rules[at].action.aggregate());
        let own = aggregate.and_then(|aggregate| aggregate.merge.as_ref());
        let collide =
            aggregate.is_none().then(|| format!("the relabelling makes series of {name} identical"));
        let job = self.job;
        for meaning in meanings(&job.plan.merge_policies, subject) {
            let skips = Skips::of(meaning.map_or(&[], |meaning| &meaning.ignore));
            let possible = match own.or(meaning.and_then(|meaning| meaning.merge.as_ref())) {
                Some(merge) => vec![(Some(merge.clone()), None)],
                None => self.by_type(subject, scraped),
            };
            let effect = |(merge, doubt): (Option<Merge>, Option<String>)| {
                let change = match merge {
                    Some(merge) => Change::Merged(Merged { merge, many: true, skips }),
                    None => {
                        Change::Dropped { all: self.read.names("quantile") || name.ends_with("_created") }
                    }
                };
                Effect { rule: Some(rule), metric: name.into(), change, doubt }
            };
            let counter = possible.iter().find(|(merge, _)| *merge == Some(Merge::Counter)).cloned();
            let possible: Vec<_> = possible.into_iter().map(effect).collect();
            let harms = |effect: &Effect| effect.judge(self.read).is_some();
            let certain = possible.iter().all(harms);
            let other_doubt = collide.clone().or(path.doubt.clone());
            if let Some(Effect { change, doubt, .. }) = possible.into_iter().find(harms) {
                self.effects.add(
                    Some(rule),
                    name,
                    change,
                    doubt.filter(|_| !certain).or(other_doubt.clone()),
                );
            }
            if let Some((_, doubt)) =
                counter.filter(|_| self.read.depends_on(ROLLUP) || self.read.names(ROLLUP))
            {
                self.effects.add(Some(rule), name, Change::Gained(ROLLUP.into()), doubt.or(other_doubt));
            }
        }
    }

    /// What the TYPE line may decide, the likeliest first, each with its doubt. `None` drops the series.
    fn by_type(
        &self,
        subject: &Subject<'_>,
        scraped: Option<&Metric>,
    ) -> Vec<(Option<Merge>, Option<String>)> {
        let name = subject.name;
        let has_quantile = scraped.map_or(self.read.names("quantile"), |it| it.labels.contains("quantile"));
        let (counter, sum) = (Some(Merge::Counter), Some(Merge::Sum));
        let typed = |kind: &str| Some(format!("the TYPE of {name} is {kind}"));
        match scraped.map(|metric| metric.kind) {
            _ if has_quantile => vec![(None, None)],
            Some(MetricType::Counter) => vec![(counter, None)],
            _ if name.ends_with("_created") => vec![(None, None)],
            Some(MetricType::Histogram | MetricType::Summary) => vec![(counter, None)],
            Some(MetricType::Untyped) if name.ends_with("_total") => vec![(counter, None)],
            Some(_) => vec![(sum, None)],
            None if name.ends_with("_total") || name.ends_with("_bucket") => {
                vec![(counter, None), (sum, typed("gauge"))]
            }
            None if subject.family != name => {
                let part = Some(format!("{} is a histogram or a summary", subject.family));
                vec![(sum, typed("gauge")), (counter, part)]
            }
            None => vec![(sum, None), (counter, typed("counter")), (None, typed("summary"))],
        }
    }
}

/// The `metrics` entries that may be the first to match a series. `None` stands for no entry.
fn meanings<'a>(all: &'a [MergePolicy], subject: &Subject<'_>) -> Vec<Option<&'a MergePolicy>> {
    let mut possible = Vec::new();
    for meaning in all {
        let (mut may, mut must) = (false, false);
        for selector in &meaning.selectors {
            let (by_name, by_family) =
                (selector.matches_name(subject.name), selector.matches_name(subject.family));
            may |= by_name || by_family;
            must |= selector.matchers().is_empty() && (by_name || (by_family && subject.family_is_sure));
        }
        possible.extend(may.then_some(Some(meaning)));
        if must {
            return possible;
        }
    }
    possible.push(None);
    possible
}
