//! Picks the few series of a metric that stand for all of them, so that the rules and hundreds of queries need
//! not each look at every topic.
//!
//! Two series are alike if they have the same label names, every matcher of the rules and of the queries
//! treats them alike, relabelling changes them alike, and the groups that they may join are made up alike. One
//! series of each kind is picked, with enough members of its groups to show what merging does to it.
//!
//! This ignores the order of the rules, and so tells apart more series than it must. It decides nothing: the
//! engine routes the series that are picked.

use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::job::{JOB, Scenario};
use super::promql::{Read, Test};
use super::sample::{ListId, Metric, Sample, Series};
use crate::model::{Labels, NAME_LABEL};
use crate::rules::{Action, Grouping, Relabel, Rule, Selector};

pub(super) struct Picker<'a> {
    scenario: &'a Scenario<'a>,
    sample: &'a Sample,
    /// Every matcher without a variable, by label.
    tests: HashMap<String, Vec<Test>>,
    /// The hash of what the matchers make of a label, by the hash of its name and value.
    outcomes: HashMap<u64, u64>,
    /// The same for all labels of each label set.
    signatures: Vec<Option<u64>>,
    picked: HashMap<Key, Rc<[Series]>>,
}

/// Metrics for which this is equal have the same representatives.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    lists: Vec<ListId>,
    rules: Vec<RuleKey>,
    /// Set if a rule's effect depends on it.
    name: Option<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum RuleKey {
    Groups(Grouping),
    Relabels(usize),
}

/// One series, or all buckets of one histogram.
#[derive(Default)]
struct Member {
    series: Vec<Series>,
    signature: u64,
    /// The hash of each set of labels under which it may be served.
    groups: Vec<u64>,
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

impl<'a> Picker<'a> {
    pub fn new(scenario: &'a Scenario<'a>, sample: &'a Sample, reads: &[&Read]) -> Self {
        let plan = &scenario.job.plan;
        let selectors = plan
            .rules
            .iter()
            .map(|it| &it.selectors)
            .chain(plan.merge_policies.iter().map(|it| &it.selectors));
        let of_rules = selectors.flatten().flat_map(|selector| selector.matchers()).map(Test::from);
        let of_queries = reads.iter().flat_map(|read| &read.selection.tests).filter(|it| !it.has_variable());
        let (mut tests, mut seen) = (HashMap::<_, Vec<_>>::default(), HashSet::default());
        for test in of_rules.chain(of_queries.cloned()).filter(|test| seen.insert(test.to_string())) {
            tests.entry(test.label.clone()).or_default().push(test);
        }
        let signatures = vec![None; sample.label_set_count()];
        Picker {
            scenario,
            sample,
            tests,
            outcomes: HashMap::default(),
            signatures,
            picked: HashMap::default(),
        }
    }

    /// No two of them have the same labels.
    pub fn pick(&mut self, name: &str, metric: &Metric) -> Rc<[Series]> {
        let changes_labels = |rule: &Rule| match &rule.action {
            Action::Relabel(steps) => steps.iter().any(|step| step.on_name_alone(name).is_none()),
            action => action.aggregate().is_some(),
        };
        let names_it = |rule: &Rule| {
            rule.selectors.iter().any(|it| it.matches_name(name) || it.matches_name(&metric.family))
        };
        let mut rules: Vec<_> =
            self.scenario.rules().filter(|(_, it)| names_it(it) && changes_labels(it)).collect();
        let steps = || rules.iter().flat_map(|(_, rule)| rule.action.relabel_steps());
        let renames = steps().any(|step| step.writes_name() && step.on_name_alone(name).is_none());
        let selects_by_name = |(_, rule): &(usize, &Rule)| {
            matches!(rule.action, Action::Relabel(_)) && rule.selectors.len() > 1
        };
        let name_matters = renames
            || steps().any(|step| step.reads_name() && step.on_name_alone(name).is_none())
            || rules.iter().any(selects_by_name);
        if renames {
            rules = self
                .scenario
                .rules()
                .filter(|(_, it)| !matches!(it.action, Action::Drop | Action::Keep))
                .collect();
        }
        let rule_key = |&(index, rule): &(usize, &Rule)| match rule.action.aggregate() {
            Some(aggregate) if aggregate.relabel.is_empty() => RuleKey::Groups(aggregate.grouping.clone()),
            _ => RuleKey::Relabels(index),
        };
        let key = Key {
            lists: metric.lists.clone(),
            rules: rules.iter().map(rule_key).collect(),
            name: name_matters.then(|| name.to_owned()),
        };
        if let Some(picked) = self.picked.get(&key) {
            return Rc::clone(picked);
        }
        let rules: Vec<&Rule> = rules.into_iter().map(|(_, rule)| rule).collect();
        let picked: Rc<[Series]> = one_of_each_kind(&self.members(name, metric, &rules)).into();
        self.picked.insert(key, Rc::clone(&picked));
        picked
    }

    fn members(&mut self, name: &str, metric: &Metric, rules: &[&Rule]) -> Vec<Member> {
        let (sample, scenario) = (self.sample, self.scenario);
        let has_buckets = metric.labels.contains("le");
        let (mut members, mut histograms) = (Vec::<Member>::new(), HashMap::default());
        let mut seen = vec![false; sample.label_set_count()];
        let with_nan: HashSet<_> = sample.series(metric).filter(|it| it.is_nan).map(|it| it.labels).collect();
        for series in
            sample.series(metric).filter(|it| !std::mem::replace(&mut seen[it.labels.index()], true))
        {
            let series = Series { is_nan: with_nan.contains(&series.labels), ..series };
            let scraped = sample.labels(series.labels);
            let labels = scenario.target.attach(&scraped);
            let signature = self.signatures[series.labels.index()].unwrap_or_else(|| self.signature(&labels));
            self.signatures[series.labels.index()] = Some(signature);
            let mut signature = hash((signature, series.is_nan, labels.get("le")));

            let at = match has_buckets {
                true => *histograms.entry(group(&labels, |_| true)).or_insert(members.len()),
                false => members.len(),
            };
            members.resize_with(members.len().max(at + 1), Member::default);
            let member = &mut members[at];
            if !rules.is_empty() {
                let mut labels = labels.into_owned();
                labels.set(NAME_LABEL, name);
                if labels.get(JOB).is_empty() {
                    labels.set(JOB, scenario.target.implied.get(JOB));
                }
                signature = hash((signature, self.follow(rules, labels, &metric.family, &mut member.groups)));
                member.groups.sort_unstable();
                member.groups.dedup();
            }
            member.signature = member.signature.wrapping_add(signature);
            member.series.push(series);
        }
        members
    }

    /// What the matchers make of the labels.
    fn signature(&mut self, labels: &Labels<'_>) -> u64 {
        labels.iter().fold(0, |sum, (name, value)| sum.wrapping_add(self.outcome(name, value)))
    }

    fn outcome(&mut self, name: &str, value: &str) -> u64 {
        let Some(tests) = self.tests.get(name) else { return hash(name) };
        let outcomes = || tests.iter().map(|test| (test.may_give(value, true), test.may_give(value, false)));
        *self.outcomes.entry(hash((name, value))).or_insert_with(|| hash((name, Vec::from_iter(outcomes()))))
    }

    /// Collects the groups that the rules may put a series in, and hashes how they relabel it.
    fn follow(
        &mut self,
        rules: &[&Rule],
        mut labels: Labels<'_>,
        family: &str,
        groups: &mut Vec<u64>,
    ) -> u64 {
        let mut signature = 0;
        for (at, rule) in rules.iter().enumerate() {
            let selects = |it: &Selector| {
                (it.matches_name(labels.get(NAME_LABEL)) || it.matches_name(family))
                    && it.matches_labels(&labels)
            };
            match &rule.action {
                Action::Aggregate(aggregate) if aggregate.relabel.is_empty() => {
                    groups.push(group(&labels, |label| aggregate.keeps(label)));
                }
                Action::Aggregate(aggregate) => {
                    let relabelled = self.relabel(&aggregate.relabel, &labels, &mut signature);
                    groups.extend(relabelled.map(|labels| group(&labels, |label| aggregate.keeps(label))));
                }
                Action::Relabel(steps) if rule.selectors.iter().any(selects) => {
                    match self.relabel(steps, &labels, &mut signature) {
                        Some(relabelled) if rule.condition.is_some() => {
                            signature =
                                hash((signature, self.follow(&rules[at + 1..], relabelled, family, groups)));
                        }
                        Some(relabelled) => labels = relabelled,
                        None => {}
                    }
                }
                _ => {}
            }
        }
        groups.push(group(&labels, |_| true));
        signature
    }

    fn relabel<'l>(
        &mut self,
        steps: &[Relabel],
        before: &Labels<'l>,
        signature: &mut u64,
    ) -> Option<Labels<'l>> {
        let mut after = before.clone();
        let is_kept = Relabel::apply_all(steps, &mut after);
        *signature = hash((*signature, is_kept));
        for (label, value) in after.iter() {
            let change = (before.get(label) != value).then(|| self.outcome(label, value));
            *signature =
                hash((*signature, label, change, (label == NAME_LABEL && change.is_some()).then_some(value)));
        }
        is_kept.then_some(after)
    }
}

/// The hash of the name and the kept labels. The buckets of a histogram are in one group.
fn group(labels: &Labels<'_>, keeps: impl Fn(&str) -> bool) -> u64 {
    let counts = |&(label, value): &(&str, &str)| {
        label != "le" && !Scenario::is_from_target(value) && (label == NAME_LABEL || keeps(label))
    };
    labels.iter().filter(counts).fold(0, |sum, pair| sum.wrapping_add(hash(pair)))
}

fn one_of_each_kind(members: &[Member]) -> Vec<Series> {
    let entries = members
        .iter()
        .enumerate()
        .flat_map(|(at, it)| it.groups.iter().map(move |group| (*group, it.signature, at)));
    let mut entries: Vec<(u64, u64, usize)> = entries.collect();
    entries.sort_unstable();
    // Two members with one signature show all that more of them would.
    let witnesses = |group: &[(u64, u64, usize)]| {
        Vec::from_iter(
            group.chunk_by(|a, b| a.1 == b.1).flat_map(|alike| alike.iter().take(2)).map(|entry| entry.2),
        )
    };
    let mut kinds: Vec<u64> = members.iter().map(|member| member.signature).collect();
    for group in entries.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1) {
        let make_up = hash(Vec::from_iter(witnesses(group).into_iter().map(|at| members[at].signature)));
        group.iter().for_each(|entry| kinds[entry.2] = kinds[entry.2].wrapping_add(make_up));
    }
    let mut seen = HashSet::default();
    let is_first: Vec<bool> = kinds.into_iter().map(|kind| seen.insert(kind)).collect();
    let mut is_picked = is_first.clone();
    for group in
        entries.chunk_by(|a, b| a.0 == b.0).filter(|group| group.iter().any(|entry| is_first[entry.2]))
    {
        witnesses(group).into_iter().for_each(|at| is_picked[at] = true);
    }
    members
        .iter()
        .zip(is_picked)
        .filter(|(_, picked)| *picked)
        .flat_map(|(member, _)| member.series.clone())
        .collect()
}
