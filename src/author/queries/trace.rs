//! Where the engine sends the representatives of each metric of a sample. Knows no queries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::effect::{Skips, probes};
use super::job::{INSTANCE, Scenario};
use super::promql::Read;
use super::representatives::{Wanted, pick};
use super::sample::{Metric, Sample, Series};
use crate::engine::{Engine, Explained, Met, Options, Router, Time, Verdict};
use crate::model::{Labels, Role};
use crate::rules::{
    Action, Claim, Comparison, Merge, OutputName, ROLLUP, Rule, RuleId, Writer, rollup_label,
};

/// The traces of a sample's metrics.
#[derive(Default)]
pub(super) struct Traces {
    /// By scraped name.
    pub metrics: BTreeMap<String, Trace>,
    /// For each name that is served, the metrics of other names that go into it.
    pub other_writers: BTreeMap<String, BTreeSet<String>>,
}

/// What the series of one scraped metric come to.
#[derive(Default)]
pub(super) struct Trace {
    /// The `where` conditions that its series can meet. Each way for them to turn out is a case.
    pub conditions: Vec<Comparison>,
    /// A value for each case.
    pub cases: Vec<f64>,
    /// The labels that any of its series has, those of the target included.
    pub labels: BTreeSet<String>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
}

pub(super) struct Input {
    /// With those of its target.
    pub labels: Labels<'static>,
    /// One for each case.
    pub routes: Vec<Route>,
}

pub(super) struct Route {
    /// Indices into the trace's outputs.
    pub outputs: Vec<usize>,
    /// The last rule that applied.
    pub last_rule: Option<usize>,
}

pub(super) struct Output {
    pub name: String,
    pub labels: Labels<'static>,
    /// The aggregate that writes it, or else the last rule that relabelled a member.
    pub rule: Option<usize>,
    pub claim: Claim,
    /// `None` if its members cannot be merged.
    pub merge: Option<Merge>,
    pub skips: Skips,
    pub members: usize,
    /// A rule that writes the same series, so that one of the two loses it.
    pub other_writer: Option<usize>,
    /// A bucket that not all members of its merged histogram have, and which is therefore left out.
    pub is_unshared_bound: bool,
    /// The index of the input that was last added to it.
    last_member: usize,
}

impl Output {
    pub fn is_merged(&self) -> bool {
        self.claim.merges(self.members > 1)
    }
}

impl Traces {
    /// Traces the metrics that `reads` name, and those that may be served under another name.
    pub fn new(scenario: &Scenario<'_>, sample: &Sample, reads: &[&Read]) -> Traces {
        let now = Time::starting_at(scenario.when);
        let router = Engine::new(Arc::clone(&scenario.job.plan), Options::default()).router(now);
        let tracer = Tracer { scenario, sample, router };
        let wanted: Vec<_> =
            sample.metrics().filter_map(|(name, it)| wanted(scenario, name, it, reads)).collect();
        let mut traces = Traces::default();
        pick(scenario, sample, &wanted, |&Wanted { name, metric, .. }, series| {
            let rules = rules_for(scenario, name, metric);
            let conditions = match may_relabel_name(&rules) {
                true => scenario.rules().filter_map(|(_, rule)| rule.condition).collect(),
                false => rules.iter().filter_map(|rule| rule.condition).collect(),
            };
            let trace = tracer.metric(name, metric, series, conditions);
            for other in trace.other_names(name) {
                traces.other_writers.entry(other.to_owned()).or_default().insert(name.to_owned());
            }
            traces.metrics.insert(name.to_owned(), trace);
        });
        traces
    }

    /// The traces of the other metrics that go into this name.
    pub fn writing<'a>(&'a self, name: &str) -> impl Iterator<Item = (&'a str, &'a Trace)> + use<'a> {
        self.other_writers
            .get(name)
            .into_iter()
            .flatten()
            .map(|writer| (writer.as_str(), &self.metrics[writer]))
    }
}

/// The rules that name the metric.
fn rules_for<'a>(scenario: &Scenario<'a>, name: &str, metric: &Metric) -> Vec<&'a Rule> {
    scenario.rules().map(|(_, rule)| rule).filter(|rule| metric.is_named_by(name, rule)).collect()
}

fn may_relabel_name(rules: &[&Rule]) -> bool {
    rules.iter().flat_map(|rule| rule.action.relabel_steps()).any(|step| step.writes_name())
}

/// `None` if no read can find the metric, and no rule gives it another name.
fn wanted<'a>(
    scenario: &Scenario<'_>,
    name: &'a str,
    metric: &'a Metric,
    reads: &[&'a Read],
) -> Option<Wanted<'a>> {
    let rules = rules_for(scenario, name, metric);
    let output = |rule: &&Rule| {
        OutputName::new(name, Role::of(name, metric.metric_type), name, rule.action.aggregate(), None).name
    };
    let names: BTreeSet<String> = rules.iter().map(output).chain([name.to_owned()]).collect();
    let may_have_any_name = may_relabel_name(&rules);
    let may_find =
        |read: &&&Read| may_have_any_name || names.iter().any(|name| read.selection.matches_name(name));
    let reads: Vec<&Read> = reads.iter().filter(may_find).copied().collect();
    let matchers =
        reads.iter().flat_map(|read| &read.selection.matchers).filter(|matcher| !matcher.has_variable());
    let matchers: BTreeMap<String, _> = matchers.map(|matcher| (matcher.to_string(), matcher)).collect();
    (may_have_any_name || names.len() > 1 || !reads.is_empty()).then(|| Wanted {
        name,
        metric,
        matchers: matchers.into_values().collect(),
    })
}

/// Which of the conditions hold for the value.
pub(super) fn case_of(conditions: &[Comparison], value: f64) -> Vec<bool> {
    conditions.iter().map(|condition| condition.holds(value)).collect()
}

struct Tracer<'a> {
    scenario: &'a Scenario<'a>,
    sample: &'a Sample,
    router: Arc<Router>,
}

impl Tracer<'_> {
    fn metric(&self, name: &str, metric: &Metric, series: &[Series], conditions: Vec<Comparison>) -> Trace {
        // Values change, so a series is followed through every case, whatever its value is now.
        let values = probes(conditions.iter().copied()).into_iter();
        let cases: BTreeMap<_, _> = values.map(|value| (case_of(&conditions, value), value)).collect();
        let mut trace = Trace { conditions, cases: cases.into_values().collect(), ..Trace::default() };
        let mut known_outputs = HashMap::default();
        for (member, series) in series.iter().enumerate() {
            let labels = self.scenario.target.attach(&self.sample.labels(series.labels)).to_static();
            let mut routes = Vec::new();
            for case in trace.cases.clone() {
                let (outputs, last_rule) = self.route(name, metric, *series, &labels, case);
                let add = |output| trace.add(Output { last_member: member, ..output }, &mut known_outputs);
                routes.push(Route { outputs: outputs.into_iter().map(add).collect(), last_rule });
            }
            trace.labels.extend(labels.iter().map(|(label, _)| label.to_owned()));
            trace.inputs.push(Input { labels, routes });
        }
        trace.mark_unshared_bounds();
        // A relabelled counter becomes a merged one when it collides.
        let collided =
            |it: &&mut Output| !it.claim.aggregated && it.is_merged() && it.merge == Some(Merge::Counter);
        for output in trace.outputs.iter_mut().filter(collided) {
            output.labels.set(rollup_label(&output.labels), ROLLUP.1);
        }
        trace
    }

    /// The outputs of one series for one value, and the last rule that applied to it.
    fn route(
        &self,
        name: &str,
        metric: &Metric,
        series: Series,
        labels: &Labels<'static>,
        value: f64,
    ) -> (Vec<Output>, Option<usize>) {
        let scraped = self.sample.labels(series.labels);
        // A relabel list that reads a `job` which is not known serves nothing.
        let explanation = self
            .router
            .explain_for(&self.scenario.target, name, metric.metric_type, &scraped, Some(value))
            .unwrap_or_default();
        let applied =
            || explanation.met.iter().filter(|met| met.verdict == Verdict::Applied).map(|met| met.rule);
        // The rule after which the series first looks different, or else the last one that could do that.
        let relabels =
            |rule: &usize| matches!(self.scenario.job.plan.rules[*rule].action, Action::Relabel(_));
        let differs = |pair: &&[Met]| (&pair[0].name, &pair[0].labels) != (&pair[1].name, &pair[1].labels);
        let relabeller = explanation.met.windows(2).find(differs).map(|pair| pair[0].rule);
        let relabeller = relabeller.or_else(|| applied().rfind(relabels));
        // The totals that count a series after it is merged are not why it has lost its own name.
        let merges = |rule: &usize| {
            let rule = &self.scenario.job.plan.rules[*rule];
            rule.decides() && rule.action.aggregate().is_some()
        };
        let last_rule = applied().find(merges).or_else(|| applied().next_back());
        let output = |served: Explained| {
            let is_untouched = served.name == name && served.labels == *labels;
            let merges_targets =
                self.scenario.merges_targets && served.labels.get(INSTANCE) != labels.get(INSTANCE);
            let writer = served.rule.map_or(Writer::PassThrough, |rule| Writer::Rule(RuleId::from(rule)));
            Output {
                rule: if served.aggregated { served.rule } else { relabeller.filter(|_| !is_untouched) },
                claim: Claim { writer, aggregated: served.aggregated },
                skips: Skips::of(&served.ignore).max(if series.is_nan {
                    Skips::NotANumber
                } else {
                    Skips::Nothing
                }),
                // Every other target may have the same series.
                members: 1 + usize::from(merges_targets),
                name: served.name,
                labels: served.labels,
                merge: served.merge,
                other_writer: None,
                is_unshared_bound: false,
                last_member: 0,
            }
        };
        (explanation.outputs.into_iter().map(output).collect(), last_rule)
    }
}

impl Trace {
    /// The names, other than its own, under which the metric is served.
    pub fn other_names(&self, own: &str) -> BTreeSet<&str> {
        self.outputs.iter().map(|output| output.name.as_str()).filter(|name| *name != own).collect()
    }

    /// Adds a member to an output. A series counts once, in however many cases it reaches that output.
    fn add(&mut self, new: Output, known: &mut HashMap<(String, Labels<'static>), usize>) -> usize {
        let at = *known.entry((new.name.clone(), new.labels.clone())).or_insert(self.outputs.len());
        let Some(output) = self.outputs.get_mut(at) else {
            self.outputs.push(new);
            return at;
        };
        if output.last_member != new.last_member {
            (output.last_member, output.members) = (new.last_member, output.members + new.members);
        }
        let merges_differ = output.merge.is_some() && new.merge.is_some() && output.merge != new.merge;
        if !output.claim.admits(new.claim) || merges_differ {
            output.other_writer = output.other_writer.or(new.rule).or(output.rule);
        }
        output.rule = output.rule.or(new.rule);
        output.merge = output.merge.take().or(new.merge);
        output.skips = output.skips.max(new.skips);
        at
    }

    fn mark_unshared_bounds(&mut self) {
        let histogram = |output: &Output| {
            let mut labels = output.labels.clone();
            labels.remove("le").map(|_| (output.name.clone(), labels))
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
}
