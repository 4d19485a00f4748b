//! What the rules have left to ask about the series of a name, and an index that finds the first to match.

use foldhash::{HashMap, HashSet};

use super::catalog::{Catalog, LabelTest};
use super::prefix_index::PrefixIndex;
use super::steps::{PolicyId, TopId};
use crate::model::{Labels, id_type};
use crate::promql::{Matcher, Operator};
use crate::rules::{Plan, RuleId};

/// Below this many tests, trying each is quicker than an index.
const INDEX_FROM: usize = 16;

id_type!(
    /// No two classes of one router have the same id.
    pub ClassId
);

/// Names for which this is equal share a class.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ClassKey {
    /// In the order of the rules.
    pub rules: Vec<LabelTest<RuleId>>,
    /// The policies that depend on labels and come before the first that does not.
    pub policies: Vec<LabelTest<PolicyId>>,
    /// The selections that these names rank.
    pub tops: Vec<TopId>,
    /// The values weigh some mean, so they are needed even where the series is dropped.
    pub is_weight: bool,
}

pub struct Class {
    pub id: ClassId,
    pub key: ClassKey,
    /// Those of its rules that have relabel steps.
    pub relabelling_rules: Vec<RuleId>,
    /// The rules' tests, by the label and the prefix that each demands.
    indexed: Vec<(String, PrefixIndex<LabelTest<RuleId>>)>,
    /// The other tests, in order.
    unindexed: Vec<LabelTest<RuleId>>,
    /// The labels of which some test asks more than whether they are there.
    tested_values: HashSet<String>,
}

impl Class {
    pub fn new(
        id: ClassId,
        key: ClassKey,
        plan: &Plan,
        rules: &Catalog<RuleId>,
        policies: &Catalog<PolicyId>,
    ) -> Class {
        let matchers = (key.rules.iter().flat_map(|&test| rules.matchers(test)))
            .chain(key.policies.iter().flat_map(|&test| policies.matchers(test)));
        let asks_presence = |matcher: &&Matcher| {
            matcher.value().is_empty() && matches!(matcher.operator(), Operator::Equal | Operator::NotEqual)
        };
        let tested: HashSet<&str> =
            matchers.filter(|matcher| !asks_presence(matcher)).map(Matcher::label).collect();
        let mut indexed: HashMap<&str, PrefixIndex<_>> = HashMap::default();
        let mut unindexed = Vec::new();
        for &test in &key.rules {
            match rules.matchers(test).iter().max_by_key(|matcher| matcher.prefix().len()) {
                Some(matcher) if key.rules.len() >= INDEX_FROM && !matcher.prefix().is_empty() => {
                    indexed.entry(matcher.label()).or_default().insert(matcher.prefix(), test);
                }
                _ => unindexed.push(test),
            }
        }
        let owners = key.rules.iter().map(|test| test.owner);
        Class {
            id,
            relabelling_rules: owners
                .filter(|&rule| !plan.rule(rule).action.relabel_steps().is_empty())
                .collect(),
            indexed: indexed.into_iter().map(|(label, index)| (label.to_owned(), index)).collect(),
            unindexed,
            tested_values: tested.into_iter().map(String::from).collect(),
            key,
        }
    }

    pub fn tests_value_of(&self, label: &str) -> bool {
        self.tested_values.contains(label)
    }

    /// The first rule that matches, of those after `after`.
    pub fn next_rule(
        &self,
        rules: &Catalog<RuleId>,
        labels: &Labels,
        after: Option<RuleId>,
    ) -> Option<RuleId> {
        let is_later = |test: &LabelTest<RuleId>| Some(test.owner) > after;
        let found = self.indexed.iter().flat_map(|(label, index)| index.find(labels.get(label)));
        let indexed =
            found.filter(|test| is_later(test) && rules.passes(*test, labels)).map(|test| test.owner).min();

        let later = &self.unindexed[self.unindexed.partition_point(|test| !is_later(test))..];
        let mut before_indexed = later.iter().take_while(|test| indexed.is_none_or(|rule| test.owner < rule));
        before_indexed.find(|&&test| rules.passes(test, labels)).map(|test| test.owner).or(indexed)
    }

    /// The first policy that matches by the labels.
    pub fn policy(&self, policies: &Catalog<PolicyId>, labels: &Labels) -> Option<PolicyId> {
        self.key.policies.iter().find(|&&test| policies.passes(test, labels)).map(|test| test.owner)
    }
}
