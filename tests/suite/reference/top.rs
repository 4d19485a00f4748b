//! `top`. Its selection is sticky, so many are right: the model checks the engine's and then follows it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use promprune::rules::{Action, Aggregate, Merge, Plan, Top};

use super::commit::{Commit, Targets};
use super::coverage::{Coverage, Event};
use super::expected::{Range, add};
use super::groups::{Group, merged_series};
use super::increases::{Increase, Increases};
use super::input::Input;
use super::route::{Contribution, Router};
use super::series::{Series, without_le};
use super::totals::Totals;

const OTHER: &str = "__other__";
/// A value that has been in the true top for this many scrapes in a row is named.
const STEADY_SCRAPES: u32 = 10;

/// The rank of each value of the label `of`.
type Ranking = BTreeMap<String, Range>;

#[derive(Default)]
struct Selection {
    named: BTreeSet<String>,
    named_before: BTreeSet<String>,
    scrapes_in_top: BTreeMap<String, u32>,
}

#[derive(Default)]
pub struct Selections(HashMap<Top, Selection>);

fn top_of(plan: &Plan, rule: usize) -> Option<(&Aggregate, &Top)> {
    let Action::Aggregate(aggregate) = &plan.rules.get(rule)?.action else { return None };
    Some((aggregate, aggregate.top.as_ref()?))
}

impl Selections {
    /// Takes over the engine's selections, and lists what is wrong with them.
    pub fn follow(
        &mut self,
        commit: &Commit,
        inputs: &[Input],
        increases: Option<&Increases>,
        router: &mut Router,
    ) -> Vec<String> {
        let mut former = std::mem::take(&mut self.0);
        let mut faults = Vec::new();
        for (index, rule) in commit.plan.rules.iter().enumerate() {
            let Some((_, top)) = top_of(commit.plan, index) else { continue };
            if rule.has_expired(commit.now.time) || self.0.contains_key(top) {
                continue;
            }
            let mut selection = former.remove(top).unwrap_or_default();
            selection.named_before = std::mem::replace(&mut selection.named, (commit.named)(top));
            if !commit.scrapes.is_empty() {
                let rankings: Vec<Ranking> = top
                    .rank_by
                    .iter()
                    .map(|metric| ranking(router, index, metric, inputs, increases))
                    .collect();
                if !selection.is_right(top, &rankings, commit.targets, router.coverage) {
                    faults.push(format!(
                        "top: {top:?} names {:?}, but the ranks are {rankings:?}",
                        selection.named
                    ));
                }
            }
            self.0.insert(top.clone(), selection);
        }
        faults
    }

    /// Sends what is not named to `__other__`. Adds to `not_judged` where it depends on an uncertain increase.
    pub fn fold<'a>(
        &self,
        plan: &Plan,
        contributions: Vec<Contribution<'a>>,
        counters: Option<(&Increases, &Totals)>,
        not_judged: &mut BTreeSet<Series>,
        coverage: &mut Coverage,
    ) -> Vec<Contribution<'a>> {
        let mut folded = Vec::new();
        for own in contributions {
            let labels = &own.output.1;
            let Some((_, top)) = top_of(plan, own.rule).filter(|(_, top)| !labels.get(&top.of).is_empty())
            else {
                folded.push(own);
                continue;
            };
            let mut other = Contribution { is_folded: true, ..own.clone() };
            for label in top.fold.iter().chain([&top.of]).filter(|label| !labels.get(label).is_empty()) {
                other.output.1.set(label.clone(), OTHER);
            }
            let selection = &self.0[top];
            let value = labels.get(&top.of);
            let is_always_named = top.always.iter().any(|selector| selector.matches_labels(labels));
            let was_named = is_always_named || selection.named_before.contains(value);
            match counters {
                _ if !is_always_named && !selection.named.contains(value) => folded.push(other),
                Some((increases, totals))
                    if own.is_counter() && (!was_named || !totals.has(&merged_series(&own))) =>
                {
                    let increase = increases.of(&own);
                    let last_served = totals.last_served(&merged_series(&own));
                    let was_named_before_its_gap =
                        increases.last_seen(&own).is_some_and(|round| last_served >= Some(round));
                    if was_named_before_its_gap && matches!(increase, Increase::Exactly(_)) {
                        coverage.count(Event::NamedAgainAfterAGap);
                        folded.push(own);
                        continue;
                    }
                    if let Increase::Uncertain(_) = increase {
                        not_judged.extend(last_served.map(|_| without_le(&merged_series(&own))));
                        not_judged.insert(without_le(&merged_series(&other)));
                    }
                    coverage.count_if(increase.range().0 > 0.0, Event::NewlyNamed);
                    folded.extend((increase != Increase::Baseline).then_some(other));
                    folded.push(Contribution { is_newly_named: true, ..own });
                }
                _ => folded.push(own),
            }
        }
        folded
    }
}

impl Selection {
    /// It fills its budget with ranked values, and has each leader and each value that is steadily in the top.
    fn is_right(
        &mut self,
        top: &Top,
        rankings: &[Ranking],
        targets: Targets,
        coverage: &mut Coverage,
    ) -> bool {
        let mut leaders = BTreeSet::new();
        let mut true_top = BTreeSet::new();
        for (turn, ranking) in rankings.iter().enumerate() {
            for (value, (low, _)) in ranking {
                let ahead =
                    ranking.iter().filter(|(other, (_, high))| *other != value && high >= low).count();
                if ahead * rankings.len() + turn < top.count {
                    true_top.insert(value);
                    leaders.extend((ahead == 0).then_some(value));
                }
            }
        }
        let mut steady = Vec::new();
        if targets == Targets::AllUp {
            let scrapes = |value: &String| self.scrapes_in_top.get(value).map_or(1, |scrapes| scrapes + 1);
            self.scrapes_in_top = true_top.iter().map(|&value| (value.clone(), scrapes(value))).collect();
            steady.extend(true_top.into_iter().filter(|&value| self.scrapes_in_top[value] >= STEADY_SCRAPES));
        }
        let returns = |value: &&String| !leaders.contains(value) && !self.named_before.contains(*value);
        coverage.count_if(steady.iter().any(returns), Event::SteadyValueNamed);

        let ranked: BTreeSet<&String> = rankings.iter().flat_map(Ranking::keys).collect();
        self.named.len() == ranked.len().min(top.count)
            && self.named.iter().all(|value| ranked.contains(value))
            && leaders.into_iter().chain(steady).all(|value| self.named.contains(value))
    }
}

/// The metric's merged value for each value of `of`, as the rule `first` would see that label.
fn ranking(
    router: &mut Router,
    first: usize,
    metric: &str,
    inputs: &[Input],
    increases: Option<&Increases>,
) -> Ranking {
    let mut groups: BTreeMap<String, Group<'_>> = BTreeMap::new();
    for input in inputs.iter().filter(|input| input.name() == metric) {
        let Some((value, member)) = ranked(router, first, input) else { continue };
        let empty = Group { members: Vec::new(), merge: member.merge.clone(), is_served: true };
        groups.entry(value).or_insert(empty).members.push(member);
    }
    let rank = |group: &Group| match increases {
        _ if group.members.iter().all(|member| member.is_skipped) => (f64::NEG_INFINITY, f64::NEG_INFINITY),
        Some(increases) if group.merge == Some(Merge::Counter) => {
            group.members.iter().map(|member| increases.of(member).range()).fold((0.0, 0.0), add)
        }
        _ => group.value().hull(),
    };
    groups.iter().map(|(value, group)| (value.clone(), rank(group))).collect()
}

/// The value of `of` that the input counts towards.
fn ranked<'a>(router: &mut Router, first: usize, input: &'a Input<'a>) -> Option<(String, Contribution<'a>)> {
    let plan = router.plan;
    let mut series = input.series.clone();
    let (aggregate, top) = top_of(plan, first)?;
    for rule in plan.rules[..first].iter().filter(|rule| rule.condition.is_none()) {
        if let Action::Relabel(steps) = &rule.action
            && router.matches(rule, input, &series)
        {
            series = router.relabel(steps, rule.is_pasted, input, &series)?;
        }
    }
    let (_, labels) = router.relabel(&aggregate.relabel, false, input, &series)?;
    let value = labels.get(&top.of).to_owned();
    let is_always_named = top.always.iter().any(|selector| selector.matches_labels(&labels));
    (!value.is_empty() && !is_always_named).then(|| (value, router.as_it_is(input, &series, first)))
}
