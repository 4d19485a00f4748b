//! Finds two rules that evidently write the same series.
//!
//! Most overlaps depend on the data, and only the engine sees those. This check reports only those that are
//! certain, since a plan that it refuses cannot be served at all.

use std::collections::HashMap;

use super::order::Progress;
use super::plan::{Action, Aggregate, Grouping, Rule};
use super::selector::Selector;

/// The indexes of the first such pair, the earlier rule first.
pub(super) fn find(rules: &[Rule]) -> Option<(usize, usize)> {
    let mut writers: HashMap<_, (usize, &Selector)> = HashMap::new();
    for (index, rule) in rules.iter().enumerate() {
        let Action::Aggregate(aggregate) = &rule.action else { continue };
        if rule.condition.is_some() || rule.until.is_some() || !aggregate.relabel.is_empty() {
            continue;
        }
        // A merged counter that keeps its name gains a label, so there the merge tells outputs apart.
        let rename = aggregate.rename.as_ref().map(|rename| rename.as_str()).filter(|name| *name != "*");
        let output =
            (rename, rename.is_none().then_some(&aggregate.merge), &aggregate.grouping, &aggregate.top);
        for selector in &rule.selectors {
            let input = (!hides_input(aggregate, selector)).then(|| selector.to_string());
            let (earlier, its_selector) = *writers.entry((output, input)).or_insert((index, selector));
            if earlier != index && reaches(rules, earlier, its_selector) && reaches(rules, index, selector) {
                return Some((earlier, index));
            }
        }
    }
    None
}

/// Whether nothing in the output shows which selector its members came from.
fn hides_input(aggregate: &Aggregate, selector: &Selector) -> bool {
    let fixed_name = aggregate.rename.as_ref().is_some_and(|rename| !rename.as_str().contains('*'));
    fixed_name
        && matches!(aggregate.grouping, Grouping::By(_))
        && selector.matchers().iter().all(|matcher| !aggregate.keeps(matcher.label()))
}

/// Whether every series of the selector arrives unchanged at the rule with this index.
fn reaches(rules: &[Rule], index: usize, selector: &Selector) -> bool {
    rules[..index].iter().rev().all(|rule| {
        let goes_on = Progress::default().after(rule).is_some_and(|progress| progress.applies(&rules[index]));
        let passes_on = goes_on && !matches!(rule.action, Action::Relabel(_));
        passes_on || rule.selectors.iter().all(|own| own.shares_no_name_with(selector))
    })
}
