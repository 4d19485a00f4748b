//! The paths through the rules that a series of a given name can take, whatever its labels and value.

use crate::author::queries::effect::probes;
use crate::author::queries::job::{JOB, Scenario};
use crate::author::queries::promql::QueryMatcher;
use crate::author::queries::sample::Metric;
use crate::model::{MetricType, Role};
use crate::rules::{Action, Comparison, Progress, Relabel, Rule, Selector};

/// Past this many steps the rules branch too much to follow.
const MAX_STEPS: usize = 50_000;

/// What is known of the series that take one path, and what happens to them.
#[derive(Clone, Default)]
pub(super) struct Path<'a> {
    /// Matchers that hold or fail for the labels as scraped.
    pub facts: Vec<(QueryMatcher, bool)>,
    pub conditions: Vec<(Comparison, bool)>,
    /// The series that are served under the same name.
    pub outputs: Vec<Served<'a>>,
    /// The rules that write another name.
    pub renamed_by: Vec<usize>,
    pub last_rule: Option<usize>,
    /// Set if the path is only taken by series that may well not exist.
    pub assumption: Option<String>,
    /// A rule whose relabelling may change the name, after which nothing is known.
    pub lost_at: Option<usize>,
    relabels: Vec<(usize, &'a Relabel)>,
    /// How many relabel steps it had met when it was last served as itself.
    served_after: Option<usize>,
    progress: Progress<'a>,
}

#[derive(Clone)]
pub(super) struct Served<'a> {
    /// The steps that may have changed its labels, with their rules.
    pub relabels: Vec<(usize, &'a Relabel)>,
    pub aggregate: Option<usize>,
}

/// What is known of the metric.
pub(super) struct MetricFacts<'a> {
    pub name: &'a str,
    /// The histogram or summary that it belongs to, or may belong to.
    pub family: &'a str,
    pub family_is_sure: bool,
    /// Whether it has the label, where that is known.
    pub has: &'a dyn Fn(&str) -> Option<bool>,
    /// Nothing suggests that this job scrapes it, so only rules that name it count.
    pub foreign: bool,
    /// The value of `job`, where that is known.
    pub job: Option<&'a str>,
}

impl MetricFacts<'_> {
    /// The likeliest role of the metric's series.
    pub fn role(&self, scraped: Option<&Metric>) -> Role {
        let unscraped = if self.family_is_sure { MetricType::Histogram } else { MetricType::Untyped };
        Role::of(self.name, scraped.map_or(unscraped, |metric| metric.metric_type))
    }
}

/// Every path, or `None` if there are too many.
pub(super) fn paths<'a>(scenario: &Scenario<'a>, known: &MetricFacts<'_>) -> Option<Vec<Path<'a>>> {
    let mut going = vec![Path::default()];
    let mut ended = Vec::new();
    let mut steps = 0;
    for (at, rule) in scenario.rules() {
        let mut matched = Vec::new();
        for selector in rule.selectors.iter().filter(|own| !(known.foreign && own.matches_every_name())) {
            let by_name = selector.matches_name(known.name);
            if !by_name && !selector.matches_name(known.family) {
                continue;
            }
            let broad = selector.matches_every_name()
                || (selector.exact_name().is_none() && matches!(rule.action, Action::Drop));
            for path in std::mem::take(&mut going) {
                steps += 1;
                if steps > MAX_STEPS {
                    return None;
                }
                let sure = by_name || known.family_is_sure;
                going.extend((!sure).then(|| path.clone()));
                let Some(mut path) = path.split(selector, broad, known, &mut going) else { continue };
                if !sure {
                    path.assumption = Some(format!("{} is a histogram or a summary", known.family));
                }
                matched.extend(path.split_by_value(rule.condition, &mut going));
            }
        }
        for (path, progress) in matched.into_iter().flat_map(|path| path.apply(at, rule, known.name)) {
            match progress {
                Some(progress) => going.push(Path { progress, ..path }),
                None => ended.push(path),
            }
        }
    }
    going.iter_mut().filter(|path| path.progress.passes_through()).for_each(Path::serve);
    ended.extend(going);
    Some(ended)
}

impl<'a> Path<'a> {
    /// The part of the path that the selector's matchers accept. The other parts go to `rest`.
    fn split(
        mut self,
        selector: &Selector,
        broad: bool,
        known: &MetricFacts<'_>,
        rest: &mut Vec<Self>,
    ) -> Option<Self> {
        for matcher in selector.matchers() {
            let label = matcher.label();
            if self.relabels.iter().any(|(_, step)| step.may_write(label)) {
                rest.push(self.clone());
                continue;
            }
            if let Some(job) = known.job.filter(|_| label == JOB) {
                if matcher.matches(job) {
                    continue;
                }
                rest.push(self);
                return None;
            }
            let has = (known.has)(label);
            let with = |holds| {
                let mut path = self.clone();
                path.facts.push((QueryMatcher::from(matcher), holds));
                let possible = has != Some(false) || matcher.matches("") == holds;
                (possible && can_hold(path.facts.iter().map(|(matcher, holds)| (matcher, *holds)), label))
                    .then_some(path)
            };
            let (holding, failing) = (with(true), with(false));
            let open = failing.is_some();
            rest.extend(failing);
            self = holding?;
            if open && broad && has.is_none() {
                self.assumption = Some(format!("{} has series with {matcher}", known.name));
            }
        }
        Some(self)
    }

    fn split_by_value(self, condition: Option<Comparison>, rest: &mut Vec<Self>) -> Option<Self> {
        let Some(condition) = condition else { return Some(self) };
        let with = |holds| {
            let mut path = self.clone();
            path.conditions.push((condition, holds));
            path.has_value_passing(None).then_some(path)
        };
        rest.extend(with(false));
        with(true)
    }

    /// Whether some value takes this path and passes the filter.
    pub fn has_value_passing(&self, filter: Option<Comparison>) -> bool {
        let all = || self.conditions.iter().copied().chain(filter.map(|filter| (filter, true)));
        let values = probes(all().map(|(condition, _)| condition));
        values.into_iter().any(|value| all().all(|(condition, holds)| condition.holds(value) == holds))
    }

    /// The paths that the rule leaves, each with its progress if later rules see it.
    fn apply(mut self, at: usize, rule: &'a Rule, name: &str) -> Vec<(Self, Option<Progress<'a>>)> {
        let applies = self.progress.applies(rule);
        // Later totals still count a merged series, but nothing more happens to it under its own name.
        let is_merged = applies && rule.decides() && rule.action.aggregate().is_some();
        let progress = if is_merged { None } else { self.progress.after(rule) };
        let is_relabel = matches!(rule.action, Action::Relabel(_));
        if !applies && !is_relabel {
            return vec![(self, progress)];
        }
        if applies {
            self.last_rule = Some(at);
        }
        let (changes, filtered) = self.relabel(at, rule.action.relabel_steps(), name);
        let mut paths = Vec::new();
        if filtered != Filtered::None {
            paths.push((self.clone(), progress.filter(|_| !is_relabel)));
        }
        match &rule.action {
            _ if filtered == Filtered::All => return paths,
            Action::Drop => {}
            Action::Keep => self.serve(),
            Action::Relabel(_) => self.relabels.extend(changes),
            Action::Aggregate(aggregate)
                if aggregate.rename.as_ref().is_some_and(|it| it.apply(name) != name) =>
            {
                self.renamed_by.push(at)
            }
            Action::Aggregate(_) => {
                let relabels = self.relabels.iter().copied().chain(changes).collect();
                self.outputs.push(Served { relabels, aggregate: Some(at) });
            }
        }
        let progress = progress.filter(|_| self.lost_at.is_none());
        paths.push((self, progress));
        paths
    }

    /// The steps that may change labels, and how many series the others drop.
    fn relabel(
        &mut self,
        rule: usize,
        steps: &'a [Relabel],
        name: &str,
    ) -> (Vec<(usize, &'a Relabel)>, Filtered) {
        let mut changes = Vec::new();
        let mut filtered = Filtered::None;
        for step in steps {
            match step.on_name_alone(name) {
                Some(true) => {}
                Some(false) => return (changes, Filtered::All),
                None if step.may_drop() => filtered = Filtered::Some,
                None if step.writes_name() => {
                    self.lost_at = Some(rule);
                    break;
                }
                None => changes.push((rule, step)),
            }
        }
        (changes, filtered)
    }

    fn serve(&mut self) {
        if self.served_after.replace(self.relabels.len()) != Some(self.relabels.len()) {
            self.outputs.push(Served { relabels: self.relabels.clone(), aggregate: None });
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Filtered {
    None,
    Some,
    All,
}

/// False only if no value of the label fits all of the facts.
pub(super) fn can_hold<'a>(facts: impl Iterator<Item = (&'a QueryMatcher, bool)>, label: &str) -> bool {
    let facts: Vec<_> = facts.filter(|(matcher, _)| matcher.label == label).collect();
    let fits = |value| facts.iter().all(|(matcher, holds)| matcher.may_give(value, *holds));
    let forced = facts.iter().find_map(|&(matcher, holds)| match matcher.only_value() {
        Some(value) if holds => Some(value),
        _ => (matcher.is_about_presence() && matcher.accepts("x") == Some(!holds)).then_some(""),
    });
    match forced {
        Some(value) => fits(value),
        None => !facts.iter().any(|&(matcher, holds)| facts.contains(&(matcher, !holds))),
    }
}
