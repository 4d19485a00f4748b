//! Takes one metric through the rules, and gives every path that its series can take. Knows no queries.
//!
//! The walk starts with one path. A matcher, a `where` or a relabel step that drops series forks it. Sampled series
//! ride along, and at each fork go the way that their labels say. The walk is the same without them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::job::JOB;
use super::metric::MetricFacts;
use super::needs::MatcherFacts;
use super::path::{LabelTest, Output, Path};
use super::scenario::Scenario;
use super::similar::{Scraped, Tracked, summarize};
use super::values::SharedValues;
use crate::engine::relabel;
use crate::model::NAME_LABEL;
use crate::promql::Matcher;
use crate::rules::{Action, Claim, Progress, Relabel, Rule, RuleId, Selector, Writer};

/// With more paths than this, only those that sampled series take are followed. If even they are more, none is.
const MAX_PATHS: usize = 20_000;

#[derive(Default)]
pub(super) struct Paths<'a> {
    pub all: Vec<Path<'a>>,
    /// False if the rules branch too much, so that paths are missing.
    pub is_complete: bool,
}

/// A path that has not reached its end.
#[derive(Clone, Default)]
struct Walker<'a, 's> {
    path: Path<'a>,
    progress: Progress<'a>,
    /// The steps so far that may have changed labels.
    relabels: Vec<(usize, &'a Relabel)>,
    relabelled_name: Option<String>,
    /// How many `relabels` it had when it was last served as itself.
    served_after: Option<usize>,
    /// `None` if no sample can tell which series are on it.
    series: Option<Vec<Tracked<'s>>>,
}

struct Walk<'w, 'a, 's> {
    scenario: &'w Scenario<'a>,
    metric: &'w MetricFacts<'w>,
    /// The paths that the next selector sees.
    going: Vec<Walker<'a, 's>>,
    ended: Vec<Walker<'a, 's>>,
}

pub(super) fn walk<'a>(
    scenario: &Scenario<'a>,
    metric: &MetricFacts<'_>,
    shared: &SharedValues,
) -> Paths<'a> {
    let with_series = metric.sampled.filter(|metric| !metric.lists.is_empty());
    let scraped = scenario.sample.zip(with_series).map(|(sample, metric)| Scraped::all(sample, metric));
    let series = scraped.as_deref().map(|scraped| Tracked::all(scenario, scraped));
    let required = metric.sampled.iter().flat_map(|metric| &metric.required_labels);
    let is_present = |label: &String| LabelTest { matcher: Matcher::equal(label, "").into(), holds: false };
    let path = Path { tests: required.map(is_present).collect(), ..Path::default() };
    let going = vec![Walker { path, series, ..Walker::default() }];
    let mut walk = Walk { scenario, metric, going, ended: Vec::new() };
    let last_total = scenario.rules().filter(|(_, rule)| rule.rename().is_some()).map(|(at, _)| at).last();
    let mut is_complete = true;
    for (at, rule) in scenario.rules() {
        // A series that is served already meets only totals, and the drops and relabelling before them.
        let affects_totals =
            Some(at) < last_total && matches!(rule.action, Action::Drop | Action::Relabel(_));
        let mut matched = Vec::new();
        for selector in rule.selectors.iter().filter(|own| !(metric.is_foreign && own.matches_every_name())) {
            matched.extend(walk.take_matching(rule, selector, affects_totals));
            if walk.going.len() + walk.ended.len() + matched.len() > MAX_PATHS {
                is_complete = false;
                for walkers in [&mut walk.going, &mut walk.ended, &mut matched] {
                    walkers.retain(|walker| walker.series.as_ref().is_none_or(|series| !series.is_empty()));
                }
                if walk.going.len() + walk.ended.len() + matched.len() > MAX_PATHS {
                    return Paths::default();
                }
            }
        }
        matched.into_iter().for_each(|walker| walk.apply(walker, at, rule));
    }
    for walker in walk.going.iter_mut().filter(|walker| walker.progress.passes_through()) {
        walker.serve(Writer::PassThrough);
    }
    let ended = walk.ended.into_iter().chain(walk.going).map(|walker| (walker.path, walker.series));
    Paths { all: summarize(scenario, metric, ended.collect(), shared), is_complete }
}

impl<'a, 's> Walk<'_, 'a, 's> {
    /// Takes the parts of the going paths that the selector and the rule's `where` match.
    fn take_matching(
        &mut self,
        rule: &Rule,
        selector: &Selector,
        affects_totals: bool,
    ) -> Vec<Walker<'a, 's>> {
        let metric = self.metric;
        let by_name = selector.matches_name(metric.name);
        let by_family = selector.matches_name(metric.family);
        let may_match = |walker: &mut Walker| {
            let is_named = match &walker.relabelled_name {
                Some(name) => {
                    selector.matches_name(name) || selector.matches_name(metric.role().family(name))
                }
                None => by_name || by_family,
            };
            is_named && (affects_totals || walker.progress.applies(rule))
        };
        let is_broad = selector.matches_every_name()
            || (selector.exact_name().is_none() && matches!(rule.action, Action::Drop));
        let mut matching: Vec<_> = self.going.extract_if(.., may_match).collect();
        if !by_name && !metric.family_is_sure {
            self.going.extend(matching.iter().cloned());
            for walker in &mut matching {
                walker.path.assumption = Some(format!("{} is a histogram or a summary", metric.family));
            }
        }
        for matcher in selector.matchers() {
            matching = matching
                .into_iter()
                .filter_map(|walker| self.fork_by_label(walker, matcher, is_broad))
                .collect();
        }
        matching.into_iter().filter_map(|walker| self.fork_by_value(walker, rule)).collect()
    }

    /// The part of the path for which the matcher holds. The other part goes on.
    fn fork_by_label(
        &mut self,
        mut walker: Walker<'a, 's>,
        matcher: &Matcher,
        is_broad: bool,
    ) -> Option<Walker<'a, 's>> {
        let label = matcher.label();
        let test = Arc::new(matcher.clone());
        let is_as_scraped = !walker.relabels.iter().any(|(_, step)| step.may_write(label));
        let has_label = self.metric.has_label(self.scenario, label);
        let job = if label == JOB { self.scenario.job.name.as_deref() } else { None };
        let by_rules = |holds: bool| match job.or((has_label == Some(false)).then_some("")) {
            _ if !is_as_scraped => true,
            Some(value) => matcher.matches(value) == holds,
            None => walker.path.allows(label, [(&*test, holds)].into_iter()),
        };
        let [may_hold, may_fail] = [true, false].map(by_rules);

        let mut failing_series = walker.series.take();
        let holding_series = match &mut failing_series {
            Some(series) if self.scenario.has_unknown_value(label) => {
                let holding = if may_hold { series.clone() } else { Vec::new() };
                series.retain(|_| may_fail);
                Some(holding)
            }
            Some(series) => {
                let holds = |tracked: &mut Tracked| match tracked.labels.get(label) {
                    "" => matcher.matches_label(job.unwrap_or_default()),
                    value => matcher.matches_label(value),
                };
                Some(series.extract_if(.., holds).collect())
            }
            None => None,
        };
        let has_some =
            |series: &Option<Vec<Tracked>>| series.as_ref().is_some_and(|series| !series.is_empty());
        let side = |mut walker: Walker<'a, 's>, holds, series| {
            if is_as_scraped && job.is_none() {
                walker.path.tests.push(LabelTest { matcher: Arc::clone(&test), holds });
            }
            Walker { series, ..walker }
        };
        if !may_hold && !has_some(&holding_series) {
            self.going.push(Walker { series: failing_series, ..walker });
            return None;
        }
        if !may_fail && !has_some(&failing_series) {
            return Some(Walker { series: holding_series, ..walker });
        }
        let mut holding = walker.clone();
        if is_as_scraped && test.only_value().is_some() {
            // The value says all. This keeps paths short under thousands of rules for single values.
            holding.path.tests.retain(|earlier| earlier.matcher.label() != label);
            holding.path.tests.shrink_to_fit();
        }
        if is_broad && is_as_scraped && has_label.is_none() {
            holding.path.assumption = Some(format!("{} has series with {matcher}", self.metric.name));
        }
        self.going.push(side(walker, false, failing_series));
        Some(side(holding, true, holding_series))
    }

    /// Values change, so a sampled series takes both ways.
    fn fork_by_value(&mut self, walker: Walker<'a, 's>, rule: &Rule) -> Option<Walker<'a, 's>> {
        let Some(condition) = rule.condition else { return Some(walker) };
        let side = |holds| {
            walker.path.has_value(Some((condition, holds))).then(|| {
                let mut side = walker.clone();
                side.path.conditions.push((condition, holds));
                side
            })
        };
        self.going.extend(side(false));
        side(true)
    }

    fn apply(&mut self, mut walker: Walker<'a, 's>, at: usize, rule: &'a Rule) {
        if walker.progress.passes_through() {
            walker.path.last_rule = Some(at);
        }
        let after = walker.progress.after(rule);
        let writer = Writer::Rule(RuleId::from(at));
        match &rule.action {
            Action::Drop => self.go_on(walker, after),
            Action::Keep => {
                walker.serve(writer);
                self.go_on(walker, after);
            }
            Action::Relabel(_) => {
                let (kept, dropped) = self.relabel(walker, at, rule);
                self.ended.extend(dropped);
                for mut walker in kept {
                    walker
                        .series
                        .iter_mut()
                        .flatten()
                        .for_each(|tracked| tracked.labels = tracked.relabelled());
                    self.go_on(walker, after);
                }
            }
            Action::Aggregate(_) => {
                // An aggregate's relabelling is for its own output alone.
                let relabels_before = walker.relabels.len();
                let name_before = walker.relabelled_name.clone();
                let (kept, dropped) = self.relabel(walker, at, rule);
                dropped.into_iter().for_each(|walker| self.go_on(walker, after));
                for mut walker in kept {
                    walker.add_output(Claim { writer, aggregated: true });
                    walker.relabels.truncate(relabels_before);
                    walker.relabelled_name.clone_from(&name_before);
                    self.go_on(walker, after);
                }
            }
        }
    }

    fn go_on(&mut self, walker: Walker<'a, 's>, progress: Option<Progress<'a>>) {
        let has_series = walker.series.as_ref().is_some_and(|series| !series.is_empty());
        match progress {
            Some(progress) if walker.path.name_written_by.is_none() || has_series => {
                self.going.push(Walker { progress, ..walker });
            }
            _ => self.ended.push(walker),
        }
    }

    /// The parts of the path that the rule's steps keep, one for each name that they give, and the part that they drop.
    fn relabel(
        &self,
        mut walker: Walker<'a, 's>,
        at: usize,
        rule: &'a Rule,
    ) -> (Vec<Walker<'a, 's>>, Option<Walker<'a, 's>>) {
        let name = walker.relabelled_name.clone().unwrap_or_else(|| self.metric.name.to_owned());
        let mut steps: Vec<&Relabel> = Vec::new();
        for step in rule.action.relabel_steps() {
            let has_same_name = !steps.iter().any(|earlier| earlier.writes_name());
            match step.on_name_alone(&name) {
                Some(true) if has_same_name => {}
                Some(false) if has_same_name => return (Vec::new(), Some(walker)),
                _ => steps.push(step),
            }
        }
        if steps.is_empty() {
            return (vec![walker], None);
        }
        let series = walker.series.take();
        let series = if steps.iter().any(|step| self.scenario.reads_unknown_value(rule, step)) {
            None
        } else {
            series
        };
        let is_sampled = series.is_some();
        let mut by_name = BTreeMap::from([(name.clone(), Vec::new())]);
        let mut dropped_series = Vec::new();
        for mut tracked in series.into_iter().flatten() {
            match self.relabel_series(&mut tracked, &name, rule) {
                Some(new_name) => by_name.entry(new_name).or_default().push(tracked),
                None => dropped_series.push(tracked),
            }
        }
        let may_drop = !dropped_series.is_empty() || steps.iter().any(|step| step.may_drop());
        let dropped =
            may_drop.then(|| Walker { series: is_sampled.then_some(dropped_series), ..walker.clone() });

        if steps.iter().any(|step| step.writes_name()) {
            walker.path.name_written_by = Some(at);
        }
        walker.relabels.extend(steps.into_iter().filter(|step| !step.may_drop()).map(|step| (at, step)));
        let kept = by_name.into_iter().map(|(name, series)| Walker {
            relabelled_name: (name != self.metric.name).then_some(name),
            series: is_sampled.then_some(series),
            ..walker.clone()
        });
        (kept.collect(), dropped)
    }

    /// Runs the engine's own relabelling. Gives the new name, or `None` if the series is dropped.
    fn relabel_series(&self, tracked: &mut Tracked<'s>, name: &str, rule: &Rule) -> Option<String> {
        let implied = &self.scenario.target.implied;
        let mut labels = tracked.labels.with_room_for(2);
        labels.set(NAME_LABEL, name.to_owned());
        let is_job_implied = labels.get(JOB).is_empty();
        if is_job_implied {
            labels.set(JOB, implied.get(JOB).to_owned());
        }
        if !relabel(rule, &mut labels, self.metric.role(), implied).ok()? {
            return None;
        }
        if is_job_implied && labels.get(JOB) == implied.get(JOB) {
            labels.remove(JOB);
        }
        let name = labels.remove(NAME_LABEL)?.into_owned();
        tracked.after_steps = Some(Rc::new(labels));
        Some(name)
    }
}

impl Walker<'_, '_> {
    /// Serves the series as they are, unless they have been served so already.
    fn serve(&mut self, writer: Writer) {
        if self.served_after.replace(self.relabels.len()) != Some(self.relabels.len()) {
            self.add_output(Claim { writer, aggregated: false });
        }
    }

    fn add_output(&mut self, claim: Claim) {
        self.path.outputs.push(Output {
            claim,
            relabels: self.relabels.clone(),
            relabelled_name: self.relabelled_name.clone(),
            depends_on_value: !self.path.conditions.is_empty(),
        });
        for tracked in self.series.iter_mut().flatten() {
            let labels = tracked.relabelled();
            tracked.outputs.push(labels);
        }
    }
}
