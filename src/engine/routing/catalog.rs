//! The selectors of all rules, or of all merge policies, split into their tests of the name and of the labels.

use foldhash::HashMap;
use typed_index_collections::TiVec;

use super::prefix_index::PrefixIndex;
use crate::model::{Labels, id_type};
use crate::promql::Matcher;
use crate::rules::Selector;

id_type!(
    /// The selectors that test the name in the same way.
    pub NameTestId
);
id_type!(
    /// A distinct list of label matchers.
    MatchersId
);

/// What is left of a selector once its name has matched.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelTest<Owner> {
    /// The rule or the policy that the selector belongs to.
    pub owner: Owner,
    matchers: MatchersId,
}

pub struct Catalog<Owner> {
    /// The first selector that tests the name in this way, and what is left of all that do.
    name_tests: TiVec<NameTestId, (Selector, Vec<LabelTest<Owner>>)>,
    by_prefix: PrefixIndex<NameTestId>,
    /// The first selector with these matchers.
    matchers: TiVec<MatchersId, Selector>,
}

impl<Owner: Copy + Ord> Catalog<Owner> {
    pub fn new<'a>(owners: impl Iterator<Item = (Owner, &'a [Selector])>) -> Self {
        let mut catalog =
            Catalog { name_tests: TiVec::new(), by_prefix: PrefixIndex::default(), matchers: TiVec::new() };
        let mut name_tests = HashMap::default();
        let mut matchers = HashMap::default();
        for (owner, selector) in owners.flat_map(|(owner, all)| all.iter().map(move |one| (owner, one))) {
            let name_test = *name_tests.entry(selector.name_tests()).or_insert_with(|| {
                catalog.by_prefix.insert(selector.name_prefix(), catalog.name_tests.next_key());
                catalog.name_tests.push_and_get_key((selector.clone(), Vec::new()))
            });
            let matchers = *matchers
                .entry(selector.matchers())
                .or_insert_with(|| catalog.matchers.push_and_get_key(selector.clone()));
            catalog.name_tests[name_test].1.push(LabelTest { owner, matchers });
        }
        catalog
    }

    /// The tests that a name or its family's passes. Their number does not grow with the rules for single topics.
    pub fn name_tests(&self, name: &str, family: &str) -> Vec<NameTestId> {
        let passes = |&id: &NameTestId| {
            let selector = &self.name_tests[id].0;
            selector.matches_name(name) || (family != name && selector.matches_name(family))
        };
        // A family's name is a prefix of its series' names, so one look-up serves both.
        self.by_prefix.find(name).filter(passes).collect()
    }

    /// In the order of their owners.
    pub fn label_tests(&self, passed: &[NameTestId]) -> Vec<LabelTest<Owner>> {
        let mut tests: Vec<_> = passed.iter().flat_map(|&id| &self.name_tests[id].1).copied().collect();
        tests.sort_unstable();
        tests.dedup();
        tests
    }

    pub fn matchers(&self, test: LabelTest<Owner>) -> &[Matcher] {
        self.matchers[test.matchers].matchers()
    }

    pub fn always_passes(&self, test: LabelTest<Owner>) -> bool {
        self.matchers(test).is_empty()
    }

    pub fn passes(&self, test: LabelTest<Owner>, labels: &Labels) -> bool {
        self.matchers[test.matchers].matches_labels(labels)
    }
}
