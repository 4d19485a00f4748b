//! `top`. Its selection is sticky, so many are right: the model checks the engine's and then follows it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use promprune::rules::{Action, Aggregate, Merge, Plan, Top};

use super::counters::{History, Increase, Moment, Range};
use super::groups::{self, Group, merged_series};
use super::walk::{self, Feed};
use super::{Expected, Input, Round};

const OTHER: &str = "__other__";

/// For each `top`, the values that have their own series.
pub type Named = HashMap<Top, BTreeSet<String>>;

pub fn top_of(plan: &Plan, rule: usize) -> Option<(&Aggregate, &Top)> {
    let Action::Aggregate(aggregate) = &plan.rules.get(rule)?.action else { return None };
    Some((aggregate, aggregate.top.as_ref()?))
}

/// Sends what is not named to `__other__`. `None` if that depends on an increase that is uncertain.
pub fn fold<'a>(
    plan: &Plan,
    feeds: Vec<Feed<'a>>,
    (before, named): (&Named, &Named),
    mut history: Option<&mut History>,
    now: Moment,
) -> Option<Vec<Feed<'a>>> {
    let mut folded = Vec::new();
    for feed in feeds {
        let Some((_, top)) =
            top_of(plan, feed.rule).filter(|(_, top)| !feed.output.1.get(&top.of).is_empty())
        else {
            folded.push(feed);
            continue;
        };
        let is_in = |named: &Named| named.get(top).is_some_and(|it| it.contains(feed.output.1.get(&top.of)));
        let mut other = Feed { folded: true, ..feed.clone() };
        for label in top.fold.iter().chain([&top.of]).filter(|label| !feed.output.1.get(label).is_empty()) {
            other.output.1.set(label.clone(), OTHER);
        }
        match (is_in(named), history.as_mut().filter(|_| feed.counts())) {
            (false, history) => {
                history.into_iter().for_each(|history| history.keep_alive(&merged_series(&feed), now));
                folded.push(other);
            }
            (true, Some(history)) if !is_in(before) || !history.has_total(&merged_series(&feed)) => {
                match history.increase(&feed) {
                    Increase::Baseline => {}
                    Increase::Exactly(_) => folded.push(other),
                    Increase::Uncertain(_) => return None,
                }
                folded.push(Feed { held: true, ..feed });
            }
            (true, _) => folded.push(feed),
        }
    }
    Some(folded)
}

/// Each selection fills its budget and no more, and holds the clear leader of each ranking that has a turn.
pub fn check(round: &Round<'_>, inputs: &[Input], named: &Named, history: Option<&History>) -> Vec<String> {
    let mut faults = Vec::new();
    for (top, named) in named {
        let live = |rule: &usize| !round.plan.rules[*rule].has_expired(round.time);
        let has_it = |rule: &usize| top_of(round.plan, *rule).is_some_and(|(_, own)| own == top);
        let Some(first) = (0..round.plan.rules.len()).filter(live).find(has_it) else { continue };
        let rankings: Vec<_> =
            top.rank_by.iter().map(|it| ranks(round, first, it, inputs, history)).collect();
        let candidates: BTreeSet<&String> = rankings.iter().flat_map(|ranks| ranks.keys()).collect();
        let leads = |ranks: &BTreeMap<String, Range>, value: &String| {
            ranks.iter().all(|(other, (_, high))| other == value || *high < ranks[value].0)
        };
        let mut turns = rankings.iter().take(top.count);
        if !(candidates.len().min(top.count)..=top.count).contains(&named.len())
            || turns.any(|ranks| ranks.keys().any(|value| leads(ranks, value) && !named.contains(value)))
        {
            faults.push(format!("{top:?} names {named:?}, but the ranks are {rankings:?}"));
        }
    }
    faults
}

/// The metric's merged value for each value of `of`, as the rule `first` would see that label.
fn ranks(
    round: &Round<'_>,
    first: usize,
    metric: &str,
    inputs: &[Input],
    history: Option<&History>,
) -> BTreeMap<String, Range> {
    let Some((aggregate, top)) = top_of(round.plan, first) else { return BTreeMap::new() };
    let ranked = |input| {
        let mut series = Input::clone(input).series;
        for rule in round.plan.rules[..first].iter().filter(|rule| rule.condition.is_none()) {
            if let Action::Relabel(steps) = &rule.action
                && walk::takes(rule, input, &series, round.time)
            {
                series = walk::relabel(steps, &series)?;
            }
        }
        let value = walk::relabel(&aggregate.relabel, &series)?.1.get(&top.of).to_owned();
        (!value.is_empty()).then(|| (value, walk::unmerged(round.plan, input, &series, first)))
    };
    let mut groups: BTreeMap<String, Group<'_>> = BTreeMap::new();
    for (value, feed) in inputs.iter().filter(|input| input.series.0 == metric).filter_map(ranked) {
        let empty = Group { feeds: Vec::new(), merge: feed.merge.clone(), shared: true };
        groups.entry(value).or_insert(empty).feeds.push(feed);
    }
    let rank = |group: &Group<'_>| match (history, groups::value(group, inputs)) {
        _ if group.feeds.iter().all(|feed| feed.skipped) => (f64::NEG_INFINITY, f64::NEG_INFINITY),
        (Some(history), _) if group.merge == Some(Merge::Counter) => {
            let each = group.feeds.iter().map(|feed| history.increase(feed).range());
            each.fold((0.0, 0.0), |sum, (low, high)| (sum.0 + low, sum.1 + high))
        }
        (_, Expected::OneOf(values)) => (values[0], values[0]),
        (_, Expected::Between(low, high)) => (low, high),
    };
    groups.iter().map(|(value, group)| (value.clone(), rank(group))).collect()
}
