//! Picks one of each kind of series, so that hundreds of queries need not each look at every topic.
//!
//! Two series are of a kind if they differ only in label values that the rules treat alike and that no
//! matcher tells apart. Whatever `observe` asks of a series or its outputs must be part of the fingerprint.

use std::hash::{BuildHasher, Hash, Hasher};
use std::mem::discriminant;
use std::rc::Rc;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::fates::{Fate, Name};
use super::promql::Test;
use crate::model::Labels;

/// The first series of each kind, with its fate in each case.
pub(super) fn one_of_each<'a>(name: &'a Name, tests: &[&Test]) -> Vec<&'a [Fate]> {
    let mut kinds = HashSet::default();
    let all = name.inputs.chunks(name.cases.len().max(1));
    all.filter(|series| kinds.insert(fingerprint(name, series, tests))).collect()
}

fn fingerprint(name: &Name, series: &[Fate], tests: &[&Test]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    let before = &series[0].labels;
    let add_labels = |labels: &Labels<'_>, hasher: &mut _| {
        labels.len().hash(hasher);
        labels.iter().for_each(|(label, value)| (label, before.get(label) == value).hash(hasher));
        tests.iter().for_each(|test| test.may_give(labels.get(&test.label), true).hash(hasher));
    };
    add_labels(before, &mut hasher);
    for fate in series {
        (fate.last_rule, fate.feeds.len(), fate.feeds == series[0].feeds).hash(&mut hasher);
        for output in fate.feeds.iter().map(|at| &name.outputs[*at]) {
            let (merge, untouched) =
                (output.merge.as_ref().map(discriminant), Rc::ptr_eq(before, &output.labels));
            (output.rule, output.aggregated, merge, output.skips).hash(&mut hasher);
            (output.members > 1, output.is_unshared_bound, untouched).hash(&mut hasher);
            if !untouched {
                add_labels(&output.labels, &mut hasher);
            }
        }
    }
    hasher.finish()
}
