//! Finds the metrics that one selector may read, and gathers the rules' effects on all of them. Keeps each
//! metric's paths, so that it is walked once for all queries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};

use super::compare::Comparer;
use super::effect::{Change, Effects};
use super::job::is_never_scraped;
use super::metric::MetricFacts;
use super::needs::Read;
use super::sample::{ListId, first_word, listed_values};
use super::scenario::Scenario;
use super::values::SharedValues;
use super::walk::{Paths, walk};
use crate::model::Role;
use crate::promql::Matcher;
use crate::rules::{Action, OutputName, Relabel, Rename, Rule, Selector};
use crate::sync::lock;

/// Queries can name any number of metrics that do not exist, so the cache is emptied at this size.
const MAX_CACHED_METRICS: usize = 100_000;

/// Judges single selectors in one scenario.
pub(super) struct SelectorJudge<'a> {
    pub scenario: Scenario<'a>,
    /// The names that recording rules write.
    recorded: BTreeSet<String>,
    /// For each name, the sampled metrics of other names that rules may serve under it.
    sources: BTreeMap<String, BTreeSet<&'a str>>,
    values: SharedValues,
    paths_by_name: Mutex<HashMap<String, Arc<Paths<'a>>>>,
    paths_by_key: Mutex<HashMap<WalkKey<'a>, Arc<Paths<'a>>>>,
}

/// Sampled metrics for which this is equal have the same paths. A target prints dozens of metrics for the same
/// label sets, and most meet the same rules.
#[derive(PartialEq, Eq, Hash)]
struct WalkKey<'a> {
    series: &'a [ListId],
    role: Role,
    /// Each rule that names the metric, with the matchers of the selector that does.
    selectors: Vec<(usize, &'a [Matcher])>,
}

/// All that the rules do to the series of one selector.
#[derive(Default)]
pub(super) struct SelectorEffects {
    pub effects: Effects,
    /// The sample has series that the selector finds.
    pub is_in_sample: bool,
    /// It may find series that this job scrapes.
    pub may_be_ours: bool,
}

impl<'a> SelectorJudge<'a> {
    pub fn new(scenario: Scenario<'a>, recorded: BTreeSet<String>) -> Self {
        let mut judge = SelectorJudge {
            scenario,
            recorded,
            sources: BTreeMap::new(),
            values: SharedValues::default(),
            paths_by_name: Mutex::default(),
            paths_by_key: Mutex::default(),
        };
        let writes_name = |rule: &Rule| rule.action.relabel_steps().iter().any(|step| step.writes_name());
        let renaming =
            judge.scenario.rules().filter(|(_, rule)| rule.rename().is_some() || writes_name(rule));
        let renaming: Vec<&Rule> = renaming.map(|(_, rule)| rule).collect();
        for (name, _) in judge.scenario.sample.iter().flat_map(|sample| sample.metrics()).collect::<Vec<_>>()
        {
            let metric = MetricFacts::new(&judge.scenario, name, false);
            let mut names = BTreeSet::new();
            for rule in
                renaming.iter().filter(|rule| rule.matches_name(name) || rule.matches_name(metric.family))
            {
                if writes_name(rule) {
                    names.extend(judge.other_names(name));
                } else {
                    names.insert(
                        OutputName::new(name, metric.role(), name, rule.action.aggregate(), None).name,
                    );
                }
            }
            for other in names.into_iter().filter(|other| other != name) {
                judge.sources.entry(other).or_default().insert(name);
            }
        }
        judge
    }

    fn facts<'f>(&'f self, name: &'f str) -> MetricFacts<'f> {
        MetricFacts::new(&self.scenario, name, self.is_foreign(name))
    }

    fn paths(&self, metric: &MetricFacts<'_>) -> Arc<Paths<'a>> {
        if let Some(paths) = lock(&self.paths_by_name).get(metric.name) {
            return Arc::clone(paths);
        }
        let walk = || Arc::new(walk(&self.scenario, metric, &self.values));
        let paths = match self.walk_key(metric) {
            Some(key) => Arc::clone(lock(&self.paths_by_key).entry(key).or_insert_with(walk)),
            None => walk(),
        };
        let mut by_name = lock(&self.paths_by_name);
        if by_name.len() >= MAX_CACHED_METRICS {
            by_name.clear();
        }
        by_name.insert(metric.name.to_owned(), Arc::clone(&paths));
        paths
    }

    /// `None` if the sample has no series of the metric, or its paths depend on its very name.
    fn walk_key(&self, metric: &MetricFacts<'_>) -> Option<WalkKey<'a>> {
        let series = &self.scenario.sample?.metric(metric.name)?.lists;
        if series.is_empty() {
            return None;
        }
        let mut selectors = Vec::new();
        for (at, rule) in self.scenario.rules() {
            let names_it = |own: &&Selector| own.matches_name(metric.name) || own.matches_name(metric.family);
            for selector in rule.selectors.iter().filter(names_it) {
                let mut steps = rule.action.relabel_steps().iter();
                let has_fixed_output = rule.rename().is_some_and(|rename| !rename.as_str().contains('*'));
                let uses_name = |step: &Relabel| step.reads_name() || step.writes_name();
                if has_fixed_output || steps.any(uses_name) {
                    return None;
                }
                selectors.push((at, selector.matchers()));
            }
        }
        Some(WalkKey { series, role: metric.role(), selectors })
    }

    /// Runs `compare` on one metric, for a query that reads `served_name`.
    fn with_comparer<T>(
        &self,
        name: &str,
        [old, new]: [&Read; 2],
        served_name: &str,
        effects: &mut Effects,
        compare: impl FnOnce(&mut Comparer<'_>) -> T,
    ) -> T {
        let metric = &self.facts(name);
        let paths = &self.paths(metric);
        compare(&mut Comparer { scenario: &self.scenario, metric, paths, old, new, served_name, effects })
    }

    pub fn effects_on(&self, read: &Read) -> SelectorEffects {
        let sample = self.scenario.sample;
        // Such as the values of `job`: each target's `up` has them, whatever else is dropped.
        if read.lists_targets(|label| sample.is_none_or(|sample| sample.has_label(label))) {
            return SelectorEffects { may_be_ours: true, ..SelectorEffects::default() };
        }
        let listed = read.selection.listed_names();
        let names: BTreeSet<&str> = match &listed {
            Some(names) => names.iter().copied().collect(),
            None => {
                let sampled = sample.iter().flat_map(|sample| sample.metrics()).map(|(name, _)| name);
                let known = sampled.chain(self.sources.keys().map(String::as_str));
                known.filter(|name| read.selection.matches_name(name)).collect()
            }
        };
        let mut by_name: Vec<_> =
            names.iter().map(|name| (*name, self.effects_on_name(read, name))).collect();
        let is_in_sample = by_name.iter().any(|(_, found)| found.is_in_sample);
        // A pattern stands for the names that it finds in the sample, if it finds any.
        if listed.is_none() && is_in_sample {
            by_name.retain(|(_, found)| found.is_in_sample);
        }
        if read.lists_values() && self.unharmed_metrics_have_all_values(read, &by_name) {
            by_name.clear();
        }
        let all_dropped = Change::Dropped { all: true };
        let is_gone =
            |found: &SelectorEffects| found.effects.0.iter().any(|effect| effect.change == all_dropped);
        let all_are_gone = by_name.iter().all(|(_, found)| is_gone(found));
        let mut effects = Effects(by_name.into_iter().flat_map(|(_, found)| found.effects.0).collect());
        for effect in effects.0.iter_mut().filter(|effect| effect.change == all_dropped) {
            effect.change = Change::Dropped { all: all_are_gone };
        }
        if listed.is_none() && names.is_empty() {
            self.add_rules_near_pattern(read, &mut effects);
        }
        let may_be_ours = names.iter().any(|name| !self.is_foreign(name) && !is_never_scraped(name))
            || (listed.is_none() && sample.is_none());
        SelectorEffects { effects, is_in_sample, may_be_ours }
    }

    fn effects_on_name(&self, read: &Read, name: &str) -> SelectorEffects {
        let mut found = SelectorEffects::default();
        let metric = self.facts(name);
        if metric.sampled.is_none() && is_never_scraped(name) {
            return found;
        }
        // A query that spells out a name which only the rules write was written for their output.
        let writers = self.rules_that_write(&metric);
        let has_sources = self.sources.contains_key(name);
        let is_new_name = |rule: &Rule| {
            has_sources
                || rule
                    .rename()
                    .is_some_and(|rename| rename.as_str().contains('*') && rename.apply(name) != name)
        };
        if metric.sampled.is_none()
            && read.selection.listed_names().is_some()
            && writers.iter().any(|(_, rule)| is_new_name(rule))
        {
            self.add_missing_labels(read, name, &writers, &mut found.effects);
            return SelectorEffects { is_in_sample: has_sources, ..found };
        }
        for source in self.sources.get(name).into_iter().flatten() {
            let newcomers = |comparer: &mut Comparer<'_>| comparer.find_newcomers();
            found.is_in_sample |= self.with_comparer(source, [read; 2], name, &mut found.effects, newcomers);
        }
        if metric.sampled.is_none() && has_sources {
            return found;
        }
        self.add_unsampled_sources(name, &writers, &mut found.effects);

        let first = found.effects.0.len();
        found.is_in_sample |=
            self.with_comparer(name, [read; 2], name, &mut found.effects, |comparer| comparer.compare());
        if self.scenario.sample.is_some() && metric.sampled.is_none() {
            for effect in &mut found.effects.0[first..] {
                let also = effect.assumption.as_ref().map(|also| format!(" and {also}")).unwrap_or_default();
                effect.assumption = Some(format!("{name}, which the sample lacks, is ever scraped{also}"));
            }
        }
        found
    }

    /// The rules whose `as` may give this name to another metric.
    fn rules_that_write(&self, metric: &MetricFacts<'_>) -> Vec<(usize, &'a Rule)> {
        let writes = |rule: &Rule, output: &str| {
            rule.rename().map(Rename::as_str).is_some_and(|pattern| match Rename::input_of(pattern, output) {
                Some(input) => input != output && rule.matches_name(input),
                None => pattern == output,
            })
        };
        self.scenario
            .rules()
            .filter(|(_, rule)| writes(rule, metric.name) || writes(rule, metric.family))
            .collect()
    }

    /// Reports the rules that may write this name for series that no sample shows.
    fn add_unsampled_sources(&self, name: &str, writers: &[(usize, &Rule)], effects: &mut Effects) {
        let scenario = &self.scenario;
        if scenario.sample.is_none_or(|sample| sample.metric(name).is_none()) {
            writers.iter().for_each(|(at, _)| effects.add(Some(*at), name, Change::Extra, None));
        }
        for (at, rule) in scenario.rules() {
            let steps = || rule.action.relabel_steps().iter();
            let is_unseen =
                || scenario.sample.is_none() || steps().any(|step| scenario.reads_unknown_value(rule, step));
            if steps().any(|step| step.writes_name()) && is_unseen() {
                let assumption = format!("its relabelling gives some series the name {name}");
                effects.add(Some(at), name, Change::Extra, Some(assumption));
            }
        }
    }

    /// For a name that only rules write: reports each label that the query needs and the output lacks.
    fn add_missing_labels(&self, read: &Read, name: &str, writers: &[(usize, &Rule)], effects: &mut Effects) {
        let scenario = &self.scenario;
        let source =
            self.facts(self.sources.get(name).and_then(BTreeSet::first).map_or(name, |source| source));
        let is_needed = |label: &&str| {
            read.depends_on(label)
                || read.selection.has_variable_for(label)
                || read.selection.matchers_of(label).any(|matcher| !matcher.matches(""))
        };
        for label in read.named_labels().filter(is_needed) {
            let aggregates = || writers.iter().filter_map(|(_, rule)| rule.action.aggregate());
            let is_kept = aggregates().any(|aggregate| scenario.keeps(aggregate, label));
            let may_remove = |aggregate| scenario.may_remove_as_target_label(aggregate, label);
            let assumption = match source.likely_has_label(scenario, label) {
                None if is_kept && aggregates().all(may_remove) => Some(format!("{label} is a target label")),
                _ if is_kept => continue,
                Some(false) => continue,
                Some(true) => scenario.assumption_for_removing(label),
                None => Some(format!("{label} is a label of the series and not of their target")),
            };
            effects.add(writers.first().map(|(at, _)| *at), name, Change::Removed(label.into()), assumption);
        }
    }

    /// For a selector whose names are not known: reports each rule that may touch one of them.
    fn add_rules_near_pattern(&self, read: &Read, effects: &mut Effects) {
        let selection = &read.selection;
        let sample = self.scenario.sample;
        let prefix = selection.name_prefix();
        let overlaps = |other: &str| other.starts_with(prefix) || prefix.starts_with(other);
        let is_foreign = sample.is_some_and(|sample| !sample.has_relative_of(prefix));
        for (at, rule) in self.scenario.rules().filter(|(_, rule)| !matches!(rule.action, Action::Keep)) {
            let reads = rule.selectors.iter().any(|selector| match selector.exact_name() {
                Some(name) => ["", "_bucket", "_sum", "_count"]
                    .iter()
                    .any(|end| selection.matches_name(&format!("{name}{end}"))),
                None => overlaps(selector.name_prefix()) && !(is_foreign && selector.matches_every_name()),
            });
            let writes = rule
                .rename()
                .is_some_and(|name| overlaps(name.as_str().split('*').next().unwrap_or_default()))
                || rule.action.relabel_steps().iter().any(|step| step.writes_name());
            if reads || (writes && sample.is_none()) {
                let assumption = "the rule matches a metric that the query reads".to_owned();
                effects.add(Some(at), &selection.to_string(), Change::Unknown, Some(assumption));
            }
        }
    }

    /// A list of values over many metrics, such as `{cluster=~".+"}`, stays as it is while some metric has each value.
    fn unharmed_metrics_have_all_values(&self, read: &Read, by_name: &[(&str, SelectorEffects)]) -> bool {
        let Some(sample) = self.scenario.sample else { return false };
        // Series that are new could bring values that are new.
        let writes_a_label = |(_, rule): (usize, &Rule)| {
            let top = rule.action.aggregate().and_then(|aggregate| aggregate.top.as_ref());
            read.listed_labels().iter().any(|label| {
                rule.action.relabel_steps().iter().any(|step| step.may_write(label) && !step.removes(label))
                    || top.is_some_and(|top| top.folds(label))
            })
        };
        if !by_name.iter().any(|(_, found)| found.effects.harm(read))
            || self.scenario.rules().any(writes_a_label)
        {
            return false;
        }
        // Metrics with the same series have the same values.
        let mut by_series = HashMap::default();
        for (name, found) in by_name {
            if let Some(metric) = sample.metric(name) {
                by_series.entry(&metric.lists).or_insert((metric, false)).1 |= !found.effects.harm(read);
            }
        }
        let mut all = HashSet::default();
        let mut left = HashSet::default();
        for (metric, is_unharmed) in by_series.into_values() {
            let values = listed_values(sample, metric, read);
            if is_unharmed {
                left.extend(values.iter().cloned());
            }
            all.extend(values);
        }
        !left.is_empty() && left.len() == all.len()
    }

    /// The other names under which the metric is served: for its sampled series, if there are any.
    pub fn other_names(&self, name: &str) -> BTreeSet<String> {
        let metric = self.facts(name);
        let paths = self.paths(&metric);
        let taken = paths.all.iter().filter(|path| path.may_be_taken());
        let outputs = taken.flat_map(|path| &path.outputs);
        let names = outputs.map(|output| metric.output_name(&self.scenario, output, None).name);
        names.filter(|other| other != name).collect()
    }

    /// Whether an aggregate may take series of the metric.
    pub fn may_merge(&self, name: &str) -> bool {
        let paths = self.paths(&self.facts(name));
        let taken = paths.all.iter().filter(|path| path.may_be_taken());
        taken.flat_map(|path| &path.outputs).any(|output| output.claim.aggregated)
    }

    /// Those of the [other names](Self::other_names) that the sample shows.
    pub fn sampled_other_names(&self, name: &str) -> Vec<&str> {
        let names = self.other_names(name);
        let entries = names.iter().filter_map(|other| self.sources.get_key_value(other));
        entries.filter(|(_, sources)| sources.contains(name)).map(|(other, _)| other.as_str()).collect()
    }

    /// The names under which rules serve the sample's metrics, besides their own.
    pub fn new_names(&self) -> impl Iterator<Item = &str> {
        self.sources.keys().map(String::as_str)
    }

    /// Whether the sample shows that `new` finds among the rules' output what `old` finds in the scrape.
    pub fn is_replacement(&self, old: &Read, new: &Read) -> bool {
        let (Some(old_name), Some(new_name)) = (&old.selection.name, &new.selection.name) else {
            return false;
        };
        let mut effects = Effects::default();
        self.scenario.sample.is_some_and(|sample| sample.metric(new_name).is_none())
            && self.sources.get(new_name).is_some_and(|sources| sources.iter().eq([&old_name.as_str()]))
            && self.with_comparer(old_name, [old, new], new_name, &mut effects, |comparer| comparer.compare())
            && !effects.harm(old)
    }

    /// Whether the metric seems to come from a recording rule or from some other job.
    fn is_foreign(&self, name: &str) -> bool {
        match self.scenario.sample {
            Some(sample) if sample.metric(name).is_some() => false,
            Some(sample) => self.recorded.contains(name) || !sample.has_relative_of(name),
            None => self.recorded.contains(name),
        }
    }

    /// Whether the sample has the metric, or the rules name it by more than its first word.
    pub fn is_surely_ours(&self, name: &str) -> bool {
        let names_it = |selector: &Selector| {
            selector.matches_name(name)
                && selector.name_prefix().len() >= name.len().min(first_word(name).len() + 1)
        };
        self.scenario.sample.is_some_and(|sample| sample.metric(name).is_some())
            || self.sources.contains_key(name)
            || self.scenario.rules().any(|(_, rule)| rule.selectors.iter().any(names_it))
    }
}
