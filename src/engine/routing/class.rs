//! What a metric's name settles before any label is read.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::index::PrefixIndex;
use crate::model::Labels;
use crate::rules::{Matcher, Operator, Selector};

/// Below this many tests, trying each is quicker than an index.
const INDEX_FROM: usize = 16;

/// The part of a selector that is left once its name has matched.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Test {
    /// The rule or the meaning that the selector belongs to.
    pub owner: u32,
    /// The first selector of the catalog with the same label matchers.
    filter: u32,
}

/// All selectors of the rules, or of the meanings.
#[derive(Default)]
pub struct Catalog {
    selectors: Vec<(Selector, Test)>,
    by_name: PrefixIndex,
}

impl Catalog {
    pub fn new<'a>(owners: impl Iterator<Item = (usize, &'a [Selector])>) -> Catalog {
        let mut catalog = Catalog::default();
        let mut filters: HashMap<&[Matcher], u32> = HashMap::default();
        for (owner, selectors) in owners {
            for selector in selectors {
                let number = catalog.selectors.len() as u32;
                let filter = *filters.entry(selector.matchers()).or_insert(number);
                catalog.by_name.insert(selector.name_prefix(), number);
                catalog.selectors.push((selector.clone(), Test { owner: owner as u32, filter }));
            }
        }
        catalog
    }

    /// The tests of the selectors that match a name or its family's, in the order of their owners.
    pub fn tests(&self, name: &str, family: &str) -> Vec<Test> {
        // A family's name is a prefix of its series' names, so one look-up serves both.
        let found = self.by_name.find(name).map(|number| &self.selectors[number as usize]);
        let matching =
            found.filter(|(it, _)| it.matches_name(name) || (family != name && it.matches_name(family)));
        let mut tests: Vec<Test> = matching.map(|&(_, test)| test).collect();
        tests.sort_unstable();
        tests.dedup();
        tests
    }

    fn matchers(&self, test: Test) -> &[Matcher] {
        self.selectors[test.filter as usize].0.matchers()
    }

    pub fn always_passes(&self, test: Test) -> bool {
        self.matchers(test).is_empty()
    }

    pub fn passes(&self, test: Test, labels: &Labels) -> bool {
        self.selectors[test.filter as usize].0.matches_labels(labels)
    }
}

/// Names with equal traits give equal routes for every label set.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Traits {
    pub rules: Vec<Test>,
    /// The meanings that depend on labels.
    pub meanings: Vec<Test>,
    /// The selections that these names rank.
    pub tops: Vec<u32>,
    /// The values weigh some mean, so they are needed even where the series is dropped.
    pub weighs: bool,
    /// Set if relabelling reads or writes the name, which then has the class to itself.
    pub only_name: Option<(Box<str>, Box<str>)>,
}

pub struct Class {
    pub traits: Traits,
    /// Positions in `traits.rules`, by the label and the prefix that the test demands.
    indexed: Vec<(String, PrefixIndex)>,
    unindexed: Vec<u32>,
    /// The labels of which some test asks more than whether they are there.
    valued: HashSet<String>,
}

impl Class {
    pub fn new(traits: Traits, rules: &Catalog, meanings: &Catalog) -> Class {
        let matchers = (traits.rules.iter().flat_map(|&test| rules.matchers(test)))
            .chain(traits.meanings.iter().flat_map(|&test| meanings.matchers(test)));
        let asks_presence = |it: &&Matcher| {
            it.value().is_empty() && matches!(it.operator(), Operator::Equal | Operator::NotEqual)
        };
        let valued: HashSet<&str> = matchers.filter(|it| !asks_presence(it)).map(Matcher::label).collect();
        let valued = valued.into_iter().map(String::from).collect();
        let mut indexed: HashMap<String, PrefixIndex> = HashMap::default();
        let mut unindexed = Vec::new();
        for (position, &test) in (0..).zip(&traits.rules) {
            match rules.matchers(test).iter().max_by_key(|matcher| matcher.prefix().len()) {
                Some(matcher) if traits.rules.len() >= INDEX_FROM && !matcher.prefix().is_empty() => {
                    indexed.entry(matcher.label().into()).or_default().insert(matcher.prefix(), position);
                }
                _ => unindexed.push(position),
            }
        }
        Class { traits, indexed: indexed.into_iter().collect(), unindexed, valued }
    }

    pub fn tests_value_of(&self, label: &str) -> bool {
        self.valued.contains(label)
    }

    /// The first rule from `from` on whose selectors match.
    pub fn next_rule(&self, rules: &Catalog, labels: &Labels, from: u32) -> Option<u32> {
        let test = |position: u32| self.traits.rules[position as usize];
        let hits = self.indexed.iter().flat_map(|(label, index)| index.find(labels.get(label)));
        let passing = hits.map(test).filter(|&test| test.owner >= from && rules.passes(test, labels));
        let indexed = passing.map(|test| test.owner).min();

        let later =
            &self.unindexed[self.unindexed.partition_point(|&position| test(position).owner < from)..];
        let earlier = |test: &Test| indexed.is_none_or(|owner| test.owner < owner);
        let found =
            later.iter().copied().map(test).take_while(earlier).find(|&test| rules.passes(test, labels));
        found.map(|test| test.owner).or(indexed)
    }
}

/// What one name comes to.
#[derive(Clone)]
pub struct Named {
    /// One copy for all sources, which then stays in the processor's cache.
    pub name: Arc<str>,
    pub class: Arc<Class>,
    /// The first meaning that matches whatever the labels.
    pub meaning: Option<u32>,
    /// The rule that drops every series of this name, if their values are of no use either.
    pub dropped_by: Option<u32>,
}
