//! Where the engine sends each series of a sample. Knows no queries, only which names they read.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use super::effect::{Skips, probes};
use super::sample::{Metric, Sample};
use super::{INSTANCE, Job};
use crate::engine::{Engine, Explained, Met, Options, ROLLUP, Router, Time, Verdict};
use crate::exposition::Labels;
use crate::rules::{Action, Comparison, Merge, Rule};

/// What is scraped and what is served under one name.
#[derive(Default)]
pub(super) struct Name<'a> {
    /// The `where` tests that its series can meet. Each way for them to turn out is a case.
    pub conditions: Vec<Comparison>,
    /// A value for each case.
    pub cases: Vec<f64>,
    /// For each series, one entry for each case in turn.
    pub inputs: Vec<Fate<'a>>,
    pub outputs: Vec<Output>,
    /// The other names that its series feed.
    pub replacements: BTreeSet<String>,
    index: HashMap<Rc<Labels<'static>>, usize>,
}

pub(super) struct Fate<'a> {
    pub labels: &'a Labels<'static>,
    /// Indices into `outputs`.
    pub feeds: Vec<usize>,
    /// The last rule that it matched.
    pub last_rule: Option<usize>,
}

pub(super) struct Output {
    pub labels: Rc<Labels<'static>>,
    /// The aggregate that writes it, or else the last rule that relabelled a member.
    pub rule: Option<usize>,
    pub aggregated: bool,
    /// `None` if its members cannot be merged.
    pub merge: Option<Merge>,
    pub skips: Skips,
    pub members: usize,
    /// A rule that writes it from another metric, or that loses it to another rule.
    pub intruder: Option<usize>,
}

impl Output {
    pub fn is_merged(&self) -> bool {
        self.aggregated || self.members > 1
    }
}

/// The fates of the series that are scraped or served under the names that `wanted` accepts.
pub(super) fn trace<'a>(
    job: &Job,
    sample: &'a Sample,
    when: SystemTime,
    wanted: impl Fn(&str) -> bool,
) -> BTreeMap<String, Name<'a>> {
    let now = Time { wall: when, ..Time::now() };
    let router = Engine::new(Arc::clone(&job.plan), Options::default()).router(now);
    let mut tracer = Tracer { job, router: &router, names: BTreeMap::new(), label_sets: HashSet::new() };
    let renames_any =
        job.plan.rules.iter().flat_map(|rule| rule.action.relabel_steps()).any(|step| step.writes_name());
    for (name, metric) in sample.metrics() {
        let meets = |rule: &&Rule| {
            let named = |name| rule.selectors.iter().any(|selector| selector.matches_name(name));
            renames_any || named(name) || named(&metric.family)
        };
        let rules: Vec<_> = job.plan.rules.iter().filter(meets).collect();
        let feeds_wanted = |rule: &&Rule| match &rule.action {
            Action::Aggregate(aggregate) => aggregate.rename.as_ref().is_some_and(|rename| {
                let suffix = name.strip_prefix(&metric.family).unwrap_or_default();
                wanted(&rename.apply(name)) || wanted(&(rename.apply(&metric.family) + suffix))
            }),
            _ => false,
        };
        if renames_any || wanted(name) || rules.iter().any(feeds_wanted) {
            let conditions = rules.iter().filter_map(|rule| rule.condition).collect();
            tracer.metric(name, metric, sample, conditions);
        }
    }
    let mut names = tracer.names;
    for name in names.values_mut() {
        name.index = HashMap::new();
        // A relabelled counter becomes a merged one when it collides.
        let collided = |output: &&mut Output| output.is_merged() && output.merge == Some(Merge::Counter);
        for output in name.outputs.iter_mut().filter(collided).filter(|output| !output.aggregated) {
            Rc::make_mut(&mut output.labels).set(ROLLUP.0, ROLLUP.1);
        }
    }
    names
}

/// Which of the conditions hold for the value.
pub(super) fn case_of(conditions: &[Comparison], value: f64) -> Vec<bool> {
    conditions.iter().map(|condition| condition.holds(value)).collect()
}

struct Tracer<'a, 'b> {
    job: &'b Job,
    router: &'b Router,
    names: BTreeMap<String, Name<'a>>,
    /// Dozens of names repeat each label set, so their outputs share one copy.
    label_sets: HashSet<Rc<Labels<'static>>>,
}

impl<'a> Tracer<'a, '_> {
    fn metric(&mut self, name: &str, metric: &'a Metric, sample: &'a Sample, conditions: Vec<Comparison>) {
        // Values change, so a series is followed through every case, whatever its value is now.
        let cases: BTreeMap<_, _> = probes(conditions.clone())
            .into_iter()
            .map(|value| (case_of(&conditions, value), value))
            .collect();
        let cases: Vec<f64> = cases.into_values().collect();
        let mut inputs = Vec::new();
        let mut replacements = BTreeSet::new();
        for (labels, value) in sample.series(metric) {
            let scraped = self.job.as_scraped(labels);
            let mut counted = Vec::new();
            for &case in &cases {
                let way = self.way(name, metric, &scraped, case);
                let mut fate = Fate { labels, feeds: Vec::new(), last_rule: way.last_rule };
                for (served_as, mut output) in way.outputs {
                    match self.label_sets.get(&output.labels) {
                        Some(known) => output.labels = Rc::clone(known),
                        None => drop(self.label_sets.insert(Rc::clone(&output.labels))),
                    }
                    if value.is_nan() {
                        output.skips = output.skips.max(Skips::NotANumber);
                    }
                    if served_as != name {
                        output.intruder = output.rule;
                    }
                    if self.job.merges_targets && output.labels.get(INSTANCE) != scraped.get(INSTANCE) {
                        output.members += 1;
                    }
                    let at = self.names.entry(served_as.clone()).or_default().feed(
                        output,
                        &mut counted,
                        &served_as,
                    );
                    if served_as == name {
                        fate.feeds.push(at);
                    } else {
                        replacements.insert(served_as);
                    }
                }
                inputs.push(fate);
            }
        }
        let entry = self.names.entry(name.to_owned()).or_default();
        (entry.conditions, entry.cases, entry.inputs, entry.replacements) =
            (conditions, cases, inputs, replacements);
    }

    fn way(&self, name: &str, metric: &Metric, labels: &Labels<'_>, value: f64) -> Way {
        let explanation = self.router.explain(name, metric.kind, labels, Some(value));
        let applied =
            || explanation.met.iter().filter(|met| met.verdict == Verdict::Applied).map(|met| met.rule);
        // The rule after which the series first looks different, or else the last one that could do that.
        let relabels = |rule: &usize| matches!(self.job.plan.rules[*rule].action, Action::Relabel(_));
        let differs = |pair: &&[Met]| (&pair[0].name, &pair[0].labels) != (&pair[1].name, &pair[1].labels);
        let relabeller = explanation.met.windows(2).find(differs).map(|pair| pair[0].rule);
        let relabeller = relabeller.or_else(|| applied().rfind(relabels));
        let last_rule = applied().next_back();
        let output = |served: Explained| {
            let untouched = served.name == name && served.labels == *labels;
            let output = Output {
                rule: if served.aggregated { served.rule } else { relabeller.filter(|_| !untouched) },
                labels: Rc::new(served.labels),
                aggregated: served.aggregated,
                merge: served.merge,
                skips: Skips::of(&served.ignore),
                members: 1,
                intruder: None,
            };
            (served.name, output)
        };
        Way { outputs: explanation.outputs.into_iter().map(output).collect(), last_rule }
    }
}

/// One series' way through the rules, for one value.
struct Way {
    outputs: Vec<(String, Output)>,
    last_rule: Option<usize>,
}

impl Name<'_> {
    /// Adds a member to an output, once for each series: `counted` holds what that series has fed so far.
    fn feed(&mut self, new: Output, counted: &mut Vec<(String, usize)>, name: &str) -> usize {
        let at = *self.index.entry(new.labels.clone()).or_insert(self.outputs.len());
        let first_time = !counted.iter().any(|(own, own_at)| own == name && *own_at == at);
        counted.push((name.to_owned(), at));
        let Some(output) = self.outputs.get_mut(at) else {
            self.outputs.push(new);
            return at;
        };
        if first_time {
            output.members += new.members;
        }
        let conflict = (output.aggregated || new.aggregated) && output.rule != new.rule;
        let differs = output.merge.is_some() && new.merge.is_some() && output.merge != new.merge;
        let clash = if conflict || differs { new.rule.or(output.rule) } else { None };
        output.intruder = output.intruder.or(new.intruder).or(clash);
        output.rule = output.rule.or(new.rule);
        output.merge = output.merge.take().or(new.merge);
        output.skips = output.skips.max(new.skips);
        at
    }
}
