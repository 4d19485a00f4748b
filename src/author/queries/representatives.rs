//! Picks the few series of a metric that stand for all of them, so that the rules and hundreds of queries need
//! not each look at every topic.
//!
//! Two series are alike if they have the same label names, every matcher of the rules and of the metric's
//! queries treats them alike, relabelling changes them alike, and the groups that they may join are made up
//! alike. One series of each kind is picked, with enough members of its groups to show what merging does to it.
//!
//! This ignores the order of the rules, and so tells apart more series than it must. It decides nothing: the
//! engine routes the series that are picked.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::job::{JOB, Scenario};
use super::promql::QueryMatcher;
use super::sample::{ListId, Metric, Sample, Series};
use crate::model::{Labels, NAME_LABEL};
use crate::rules::{Action, Grouping, Matcher, Relabel, Rule, Selector};

/// A metric, and the matchers of the queries that read it or what it becomes.
pub(super) struct Wanted<'a> {
    pub name: &'a str,
    pub metric: &'a Metric,
    pub matchers: Vec<&'a QueryMatcher>,
}

/// Hands each metric's representatives to `take`. No two of them have the same labels.
pub(super) fn pick(
    scenario: &Scenario<'_>,
    sample: &Sample,
    wanted: &[Wanted<'_>],
    mut take: impl FnMut(&Wanted<'_>, &[Series]),
) {
    let mut alike = HashMap::<_, (Vec<&Rule>, Vec<&Wanted<'_>>)>::default();
    for wanted in wanted {
        let (key, rules) = rules_that_shape(scenario, wanted);
        alike.entry(key).or_insert((rules, Vec::new())).1.push(wanted);
    }
    let mut values = Values::new(scenario, wanted);
    // The costly part is the same for dozens of a broker's metrics, so it is done once for them all.
    for (rules, metrics) in alike.into_values() {
        let members = Members::new(scenario, sample, metrics[0], &rules, &mut values);
        let mut by_matchers = HashMap::<_, Vec<Series>>::default();
        for wanted in metrics {
            let matchers = Vec::from_iter(wanted.matchers.iter().map(ToString::to_string));
            let picked = by_matchers
                .entry(matchers)
                .or_insert_with(|| members.pick(&values.outcomes(&wanted.matchers)));
            take(wanted, picked);
        }
    }
}

/// Metrics for which this is equal have the same [`Members`].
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

/// The rules that may change the metric's labels.
fn rules_that_shape<'a>(
    scenario: &Scenario<'a>,
    &Wanted { name, metric, .. }: &Wanted<'_>,
) -> (Key, Vec<&'a Rule>) {
    let may_apply = |step: &Relabel| step.on_name_alone(name).is_none();
    let changes_labels =
        |rule: &Rule| rule.action.aggregate().is_some() || rule.action.relabel_steps().iter().any(may_apply);
    let mut rules: Vec<_> =
        scenario.rules().filter(|(_, it)| metric.is_named_by(name, it) && changes_labels(it)).collect();
    let steps = || rules.iter().flat_map(|(_, rule)| rule.action.relabel_steps());
    let renames = steps().any(|step| step.writes_name() && may_apply(step));
    let selects_by_name =
        |(_, rule): &(usize, &Rule)| matches!(rule.action, Action::Relabel(_)) && rule.selectors.len() > 1;
    let name_matters = renames || steps().any(Relabel::reads_name) || rules.iter().any(selects_by_name);
    if renames {
        rules =
            scenario.rules().filter(|(_, it)| !matches!(it.action, Action::Drop | Action::Keep)).collect();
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
    (key, rules.into_iter().map(|(_, rule)| rule).collect())
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// The values of the labels that some matcher reads.
struct Values<'a> {
    /// The matchers of the rules, for each label that they or the queries read.
    matchers: HashMap<&'a str, Vec<&'a Matcher>>,
    /// The label, the value, and the hash of what the rules' matchers make of it.
    all: Vec<(&'a str, String, u64)>,
    index_by_hash: HashMap<u64, usize>,
}

impl<'a> Values<'a> {
    fn new(scenario: &Scenario<'a>, wanted: &[Wanted<'a>]) -> Self {
        let plan = &scenario.job.plan;
        let selectors = plan
            .rules
            .iter()
            .map(|it| &it.selectors)
            .chain(plan.merge_policies.iter().map(|it| &it.selectors));
        let mut matchers = HashMap::<_, Vec<_>>::default();
        for matcher in HashSet::from_iter(selectors.flatten().flat_map(Selector::matchers)) {
            matchers.entry(matcher.label()).or_default().push(matcher);
        }
        for matcher in wanted.iter().flat_map(|wanted| &wanted.matchers) {
            matchers.entry(matcher.label.as_str()).or_default();
        }
        Values { matchers, all: Vec::new(), index_by_hash: HashMap::default() }
    }

    /// `None` if no matcher reads the label.
    fn index_of(&mut self, label: &str, value: &str) -> Option<usize> {
        let (label, matchers) = self.matchers.get_key_value(label)?;
        Some(*self.index_by_hash.entry(hash((label, value))).or_insert_with(|| {
            let outcome =
                matchers.iter().fold(0, |outcome, matcher| hash((outcome, matcher.matches_label(value))));
            self.all.push((label, value.to_owned(), outcome));
            self.all.len() - 1
        }))
    }

    /// For each value, the hash of what the rules' matchers and these make of it.
    fn outcomes(&self, matchers: &[&QueryMatcher]) -> Vec<u64> {
        let outcome = |(label, value, of_rules): &(&str, String, u64)| {
            let matchers = matchers.iter().filter(|matcher| matcher.label == *label);
            matchers.fold(*of_rules, |outcome, matcher| hash((outcome, matcher.may_give(value, true))))
        };
        self.all.iter().map(outcome).collect()
    }
}

/// What the rules can tell of a metric's members. A member is one series, or all buckets of one histogram, and
/// goes by its index.
#[derive(Default)]
struct Members {
    series: Vec<(usize, Series)>,
    /// For each member, the hash of its label names and of how they are relabelled.
    signatures: Vec<u64>,
    /// A member, the hash of where it has a value that matchers read, and that value's index.
    values: Vec<(usize, u64, usize)>,
    /// The hash of a set of labels under which several members may be served, and one of those. Sorted.
    groups: Vec<(u64, usize)>,
}

/// Follows one series through the rules.
struct Follower<'a, 'v> {
    members: &'a mut Members,
    values: &'a mut Values<'v>,
    member: usize,
    family: &'a str,
    signature: u64,
}

impl Members {
    fn new(
        scenario: &Scenario<'_>,
        sample: &Sample,
        wanted: &Wanted<'_>,
        rules: &[&Rule],
        values: &mut Values<'_>,
    ) -> Members {
        let (mut members, mut histograms) = (Members::default(), HashMap::default());
        let (metric, mut seen) = (wanted.metric, vec![false; sample.label_set_count()]);
        let has_buckets = metric.labels.contains("le");
        let with_nan: HashSet<_> = sample.series(metric).filter(|it| it.is_nan).map(|it| it.labels).collect();
        for series in
            sample.series(metric).filter(|it| !std::mem::replace(&mut seen[it.labels.index()], true))
        {
            let series = Series { is_nan: with_nan.contains(&series.labels), ..series };
            let scraped = sample.labels(series.labels);
            let labels = scenario.target.attach(&scraped);
            let next = members.signatures.len();
            let member =
                if has_buckets { *histograms.entry(group(&labels, |_| true)).or_insert(next) } else { next };
            members.signatures.resize(next.max(member + 1), 0);
            members.series.push((member, series));

            let signature = hash((series.is_nan, labels.get("le")));
            let mut follower =
                Follower { members: &mut members, values, member, family: &metric.family, signature };
            labels.iter().for_each(|(label, value)| follower.note(label, Some(value)));
            if !rules.is_empty() {
                let mut labels = labels.into_owned();
                labels.set(NAME_LABEL, wanted.name);
                if labels.get(JOB).is_empty() {
                    labels.set(JOB, scenario.target.implied.get(JOB));
                }
                follower.follow(rules, labels);
            }
            let signature = follower.signature;
            members.signatures[member] = members.signatures[member].wrapping_add(signature);
        }
        members.groups.sort_unstable();
        members.groups.dedup();
        let shared = members.groups.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1);
        Members { groups: shared.flatten().copied().collect(), ..members }
    }

    /// `outcomes` has a hash for each value that matchers read.
    fn pick(&self, outcomes: &[u64]) -> Vec<Series> {
        let mut signatures = self.signatures.clone();
        for &(member, place, value) in &self.values {
            signatures[member] = signatures[member].wrapping_add(hash((place, outcomes[value])));
        }
        let groups = || self.groups.chunk_by(|a, b| a.0 == b.0);
        let (mut kinds, mut witnesses) = (signatures.clone(), Vec::new());
        for group in groups() {
            find_witnesses(group, &signatures, &mut witnesses);
            let make_up = witnesses.iter().fold(0, |make_up, (signature, _)| hash((make_up, signature)));
            group.iter().for_each(|&(_, member)| kinds[member] = kinds[member].wrapping_add(make_up));
        }
        let mut seen = HashSet::default();
        let is_first: Vec<bool> = kinds.into_iter().map(|kind| seen.insert(kind)).collect();
        let mut is_picked = is_first.clone();
        for group in groups().filter(|group| group.iter().any(|&(_, member)| is_first[member])) {
            find_witnesses(group, &signatures, &mut witnesses);
            witnesses.iter().for_each(|&(_, member)| is_picked[member] = true);
        }
        self.series.iter().filter(|(member, _)| is_picked[*member]).map(|(_, series)| *series).collect()
    }
}

/// Finds the first two members of the group with each signature. Those show all that more of them would.
fn find_witnesses(group: &[(u64, usize)], signatures: &[u64], witnesses: &mut Vec<(u64, usize)>) {
    witnesses.clear();
    witnesses.extend(group.iter().map(|&(_, member)| (signatures[member], member)));
    witnesses.sort_unstable();
    let mut last_two = [None; 2];
    witnesses.retain(|&(signature, _)| {
        let is_third = last_two[0] == Some(signature);
        last_two = [last_two[1], Some(signature)];
        !is_third
    });
}

impl Follower<'_, '_> {
    /// Notes that the series has a label here, with its value if that is new.
    fn note(&mut self, label: &str, new_value: Option<&str>) {
        self.signature =
            hash((self.signature, label, new_value.is_some(), new_value.filter(|_| label == NAME_LABEL)));
        if let Some(value) = new_value.and_then(|value| self.values.index_of(label, value)) {
            self.members.values.push((self.member, self.signature, value));
        }
    }

    fn join(&mut self, labels: &Labels<'_>, keeps: impl Fn(&str) -> bool) {
        self.members.groups.push((group(labels, keeps), self.member));
    }

    fn follow(&mut self, rules: &[&Rule], mut labels: Labels<'_>) {
        for (at, rule) in rules.iter().enumerate() {
            let family = self.family;
            let selects = |it: &Selector| {
                (it.matches_name(labels.get(NAME_LABEL)) || it.matches_name(family))
                    && it.matches_labels(&labels)
            };
            match &rule.action {
                Action::Aggregate(aggregate) if aggregate.relabel.is_empty() => {
                    self.join(&labels, |it| aggregate.keeps(it))
                }
                Action::Aggregate(aggregate) => {
                    if let Some(relabelled) = self.relabel(&aggregate.relabel, &labels) {
                        self.join(&relabelled, |label| aggregate.keeps(label));
                    }
                }
                Action::Relabel(steps) if rule.selectors.iter().any(selects) => match self
                    .relabel(steps, &labels)
                {
                    Some(relabelled) if rule.condition.is_some() => self.follow(&rules[at + 1..], relabelled),
                    Some(relabelled) => labels = relabelled,
                    None => {}
                },
                _ => {}
            }
        }
        self.join(&labels, |_| true);
    }

    /// `None` if the steps drop the series.
    fn relabel<'l>(&mut self, steps: &[Relabel], before: &Labels<'l>) -> Option<Labels<'l>> {
        let mut after = before.clone();
        let is_kept = Relabel::apply_all(steps, &mut after);
        self.signature = hash((self.signature, is_kept));
        after
            .iter()
            .for_each(|(label, value)| self.note(label, (before.get(label) != value).then_some(value)));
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
