//! Where the engine sends each series of a sample. Knows no queries, only which names they read.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::effect::{Skips, probes};
use super::sample::{Metric, Sample};
use super::{INSTANCE, Job};
use crate::engine::{Engine, Explained, Met, Options, Router, Time, Verdict};
use crate::model::Labels;
use crate::rules::ROLLUP;
use crate::rules::{Action, Comparison, Merge, Rule};

/// Equal label sets share one copy, so they are told apart by their address.
type Shared = Rc<Labels<'static>>;

/// What one scraped metric comes to under one name: its own, or one that it feeds.
#[derive(Default)]
pub(super) struct Name {
    /// The `where` tests that its series can meet. Each way for them to turn out is a case.
    pub conditions: Vec<Comparison>,
    /// A value for each case.
    pub cases: Vec<f64>,
    /// For each series, one entry for each case in turn.
    pub inputs: Vec<Fate>,
    pub outputs: Vec<Output>,
    /// The other names that its series feed.
    pub replacements: BTreeSet<String>,
    index: HashMap<*const Labels<'static>, usize>,
}

pub(super) struct Fate {
    /// As the rules meet them.
    pub labels: Shared,
    /// Indices into `outputs`.
    pub feeds: Vec<usize>,
    /// The last rule that it matched.
    pub last_rule: Option<usize>,
}

pub(super) struct Output {
    pub labels: Shared,
    /// The aggregate that writes it, or else the last rule that relabelled a member.
    pub rule: Option<usize>,
    pub aggregated: bool,
    /// `None` if its members cannot be merged.
    pub merge: Option<Merge>,
    pub skips: Skips,
    pub members: usize,
    /// A rule that writes it from another metric, or that loses it to another rule.
    pub intruder: Option<usize>,
    /// A bucket that not all members of its merged histogram have, and which is therefore left out.
    pub is_unshared_bound: bool,
    /// The number of the series that fed it last.
    last_member: usize,
}

impl Output {
    pub fn is_merged(&self) -> bool {
        self.aggregated || self.members > 1
    }
}

/// The fates of the series that are scraped or served under the names that `wanted` accepts.
///
/// It follows one metric at a time, to hold little. So a name comes once for each metric that feeds it.
pub(super) fn trace<'a>(
    job: &'a Job,
    sample: &'a Sample,
    when: SystemTime,
    wanted: impl Fn(&str) -> bool,
) -> impl Iterator<Item = (String, Name)> {
    let now = Time { wall: when, ..Time::now() };
    let router = Engine::new(Arc::clone(&job.plan), Options::default()).router(now);
    let mut tracer = Tracer { job, sample, router, label_sets: HashSet::default() };
    let renames_any =
        job.plan.rules.iter().flat_map(|rule| rule.action.relabel_steps()).any(|step| step.writes_name());
    sample.metrics().flat_map(move |(name, metric)| {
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
        if !(renames_any || wanted(name) || rules.iter().any(feeds_wanted)) {
            return BTreeMap::new();
        }
        tracer.metric(name, metric, rules.iter().filter_map(|rule| rule.condition).collect())
    })
}

/// Which of the conditions hold for the value.
pub(super) fn case_of(conditions: &[Comparison], value: f64) -> Vec<bool> {
    conditions.iter().map(|condition| condition.holds(value)).collect()
}

struct Tracer<'a> {
    job: &'a Job,
    sample: &'a Sample,
    router: Arc<Router>,
    label_sets: HashSet<Shared>,
}

impl Tracer<'_> {
    fn metric(&mut self, name: &str, metric: &Metric, conditions: Vec<Comparison>) -> BTreeMap<String, Name> {
        // Values change, so a series is followed through every case, whatever its value is now.
        let cases: BTreeMap<_, _> = probes(conditions.clone())
            .into_iter()
            .map(|value| (case_of(&conditions, value), value))
            .collect();
        let cases: Vec<f64> = cases.into_values().collect();
        let mut own = Name { conditions, cases: cases.clone(), ..Name::default() };
        let mut names = BTreeMap::<String, Name>::new();
        for (series, (labels, value)) in self.sample.series(metric).enumerate() {
            let scraped = self.share(self.job.as_scraped(labels));
            for &case in &cases {
                let way = self.way(name, metric, &scraped, case);
                let mut fate = Fate { labels: scraped.clone(), feeds: Vec::new(), last_rule: way.last_rule };
                for (served_as, mut output) in way.outputs {
                    output.last_member = series;
                    if value.is_nan() {
                        output.skips = output.skips.max(Skips::NotANumber);
                    }
                    if self.job.merges_targets && output.labels.get(INSTANCE) != scraped.get(INSTANCE) {
                        output.members += 1;
                    }
                    if served_as == name {
                        fate.feeds.push(own.feed(output));
                    } else {
                        names.entry(served_as).or_default().feed(Output { intruder: output.rule, ..output });
                    }
                }
                own.inputs.push(fate);
            }
        }
        if metric.labels.contains("le") {
            own.mark_unshared_bounds();
        }
        own.replacements = names.keys().cloned().collect();
        names.insert(name.to_owned(), own);
        // A relabelled counter becomes a merged one when it collides.
        let collided = |output: &&mut Output| {
            !output.aggregated && output.is_merged() && output.merge == Some(Merge::Counter)
        };
        for output in names.values_mut().flat_map(|name| &mut name.outputs).filter(collided) {
            Rc::make_mut(&mut output.labels).set(ROLLUP.0, ROLLUP.1);
        }
        names
    }

    fn share(&mut self, labels: Cow<'_, Labels<'static>>) -> Shared {
        self.label_sets.get(&*labels).cloned().unwrap_or_else(|| {
            let shared = Rc::new(labels.into_owned());
            self.label_sets.insert(shared.clone());
            shared
        })
    }

    fn way(&mut self, name: &str, metric: &Metric, labels: &Shared, value: f64) -> Way {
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
            let same_labels = served.labels == **labels;
            let untouched = same_labels && served.name == name;
            let output = Output {
                rule: if served.aggregated { served.rule } else { relabeller.filter(|_| !untouched) },
                labels: if same_labels { labels.clone() } else { self.share(Cow::Owned(served.labels)) },
                aggregated: served.aggregated,
                merge: served.merge,
                skips: Skips::of(&served.ignore),
                members: 1,
                intruder: None,
                is_unshared_bound: false,
                last_member: 0,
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

impl Name {
    fn mark_unshared_bounds(&mut self) {
        let histogram = |output: &Output| {
            let mut labels = Labels::clone(&output.labels);
            labels.remove("le").map(|_| labels)
        };
        let mut most = HashMap::default();
        for output in self.outputs.iter().filter(|output| output.is_merged()) {
            let Some(histogram) = histogram(output) else { continue };
            let members = most.entry(histogram).or_insert(0);
            *members = output.members.max(*members);
        }
        for output in &mut self.outputs {
            let most = histogram(output).and_then(|histogram| most.get(&histogram));
            output.is_unshared_bound = most.is_some_and(|most| output.members < *most);
        }
    }

    /// Adds a member to an output. A series counts once, in however many cases it feeds that output.
    fn feed(&mut self, new: Output) -> usize {
        let at = *self.index.entry(Rc::as_ptr(&new.labels)).or_insert(self.outputs.len());
        let Some(output) = self.outputs.get_mut(at) else {
            self.outputs.push(new);
            return at;
        };
        if output.last_member != new.last_member {
            (output.last_member, output.members) = (new.last_member, output.members + new.members);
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
