//! The values that sampled series have for one label, and which of them a query's matchers accept. Knows no rules.
//!
//! A thousand alerts that each ask for one of 50,000 values must not each try them all. So the values are indexed
//! by every three bytes in them, and a matcher tries only those that have the rarest three of its fixed text.

use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::needs::MatcherFacts;
use crate::promql::Matcher;
use crate::sync::lock;

/// Fewer values than this are simply all tried.
const MIN_INDEXED: usize = 64;
/// The answers that are remembered for one label.
const MAX_REMEMBERED: usize = 1024;

pub(super) struct Values {
    all: Vec<Box<str>>,
    /// For each three bytes, the positions in `all` that have them.
    index: OnceLock<HashMap<[u8; 3], Vec<u32>>>,
}

impl Values {
    fn new<'v>(values: impl IntoIterator<Item = &'v str>) -> Values {
        Values { all: values.into_iter().map(Box::from).collect(), index: OnceLock::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|value| &**value)
    }

    pub fn has_accepted(&self, matchers: &[&Matcher]) -> bool {
        self.accepted(matchers).next().is_some()
    }

    /// The positions of the values that all matchers may accept.
    fn accepted(&self, matchers: &[&Matcher]) -> impl Iterator<Item = usize> {
        let candidates = matchers.iter().filter_map(|matcher| self.candidates(matcher));
        let candidates = candidates.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
        let all = if candidates.is_some() { 0..0 } else { 0..self.all.len() };
        let candidates = candidates.into_iter().flatten().flatten().map(|at| *at as usize);
        candidates.chain(all).filter(|at| accept(matchers, &self.all[*at]))
    }

    /// Lists of positions, outside which the matcher accepts nothing. `None` if it has to try all.
    fn candidates(&self, matcher: &Matcher) -> Option<Vec<&[u32]>> {
        if self.all.len() < MIN_INDEXED || is_bound(matcher) {
            return None;
        }
        let with_all = |texts: &[&str]| {
            let index = self.index.get_or_init(|| self.build_index());
            let triples = texts.iter().flat_map(|text| text.as_bytes().windows(3));
            triples
                .map(|triple| index.get(triple).map_or(&[][..], Vec::as_slice))
                .min_by_key(|list| list.len())
        };
        match matcher.listed_values() {
            Some(values) => values.iter().map(|value| with_all(&[value])).collect(),
            None if matcher.is_positive() => Some(vec![with_all(&fixed_parts(matcher.value()))?]),
            None => None,
        }
    }

    fn build_index(&self) -> HashMap<[u8; 3], Vec<u32>> {
        let mut index = HashMap::<_, Vec<u32>>::default();
        for (at, value) in (0..).zip(&self.all) {
            for triple in value.as_bytes().windows(3) {
                let positions = index.entry([triple[0], triple[1], triple[2]]).or_default();
                if positions.last() != Some(&at) {
                    positions.push(at);
                }
            }
        }
        index
    }
}

/// A bound has several spellings, so its text proves nothing.
pub(super) fn is_bound(matcher: &Matcher) -> bool {
    crate::model::BOUND_LABELS.contains(&matcher.label())
}

pub(super) fn accept(matchers: &[&Matcher], value: &str) -> bool {
    matchers.iter().all(|matcher| matcher.may_give(value, true))
}

/// Texts that every match of the regex has. It reads only as far as the first bracket or escape.
fn fixed_parts(regex: &str) -> Vec<&str> {
    if regex.contains('|') {
        return Vec::new();
    }
    let mut parts = Vec::new();
    let mut start = 0;
    for (at, symbol) in regex.char_indices().filter(|(_, symbol)| r".+*?^${([\".contains(*symbol)) {
        let mut part = regex[start..at].chars();
        // These may make the character before them optional.
        if "*?{+(\\".contains(symbol) {
            part.next_back();
        }
        parts.push(part.as_str());
        if r"{([\".contains(symbol) {
            return parts;
        }
        start = at + 1;
    }
    parts.push(&regex[start..]);
    parts
}

/// The values that relabelling replaces, and at the same positions what it writes in their place.
pub(super) struct Rewrites {
    old: Values,
    new: Values,
    /// By the matchers' text. Dashboards repeat their matchers, and a broad one has to try many values.
    remembered: Mutex<HashMap<String, Crossing>>,
}

/// How series get past a query's matchers on one label, before the rules and after.
#[derive(Clone, Copy)]
pub(super) struct Crossing {
    /// Some are accepted both times.
    pub stays: bool,
    /// Some are accepted only before.
    pub leaves: bool,
    /// Some are accepted only after.
    pub enters: bool,
}

impl Rewrites {
    pub fn crossing(&self, before: &[&Matcher], after: &[&Matcher]) -> Crossing {
        let text = |matchers: &[&Matcher]| Vec::from_iter(matchers.iter().map(ToString::to_string)).join(",");
        let key = format!("{}\n{}", text(before), text(after));
        let mut remembered = lock(&self.remembered);
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        *remembered.entry(key).or_insert_with(|| Crossing {
            stays: self.old.accepted(before).any(|at| accept(after, &self.new.all[at])),
            leaves: self.old.accepted(before).any(|at| !accept(after, &self.new.all[at])),
            enters: self.new.accepted(after).any(|at| !accept(before, &self.old.all[at])),
        })
    }
}

/// Holds each set of values once, by its hash. Dozens of a target's metrics have the same ones.
#[derive(Default)]
pub(super) struct SharedValues {
    values: Mutex<HashMap<u64, Arc<Values>>>,
    rewrites: Mutex<HashMap<u64, Arc<Rewrites>>>,
}

impl SharedValues {
    pub fn values(&self, values: HashSet<&str>) -> Arc<Values> {
        let key = hash_of_set(&values);
        Arc::clone(lock(&self.values).entry(key).or_insert_with(|| Arc::new(Values::new(values))))
    }

    /// Each pair has an old value and the new one.
    pub fn rewrites(&self, pairs: HashSet<(&str, &str)>) -> Arc<Rewrites> {
        let new = || Rewrites {
            old: Values::new(pairs.iter().map(|(old, _)| *old)),
            new: Values::new(pairs.iter().map(|(_, new)| *new)),
            remembered: Mutex::default(),
        };
        Arc::clone(lock(&self.rewrites).entry(hash_of_set(&pairs)).or_insert_with(|| Arc::new(new())))
    }
}

pub(super) fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

fn hash_of_set(set: &HashSet<impl Hash>) -> u64 {
    set.iter().map(hash).fold(0, u64::wrapping_add)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::promql::Operator;
    use crate::promql::regex::Patterns;

    fn on_queue(regex: &str) -> Matcher {
        Matcher::new("queue".into(), Operator::Matches, regex.into(), &mut Patterns::default()).unwrap()
    }

    #[test]
    fn the_index_finds_what_trying_every_value_finds() {
        let texts: Vec<String> =
            (0..300).map(|number| format!("shop/orders-{number}-part-{}", number % 4)).collect();
        let values = Values::new(texts.iter().map(String::as_str));
        for regex in [
            ".*orders-12-part-[0-9]+",
            "shop/ordersx?-12.*",
            "shop/ordersx*-12.*",
            "shop/ordersx{0,2}-12.*",
            "nothing|.*-7-part.*",
            "(?i)SHOP.*",
            r"shop\x2forders-1.*",
            "shop/orders-1-part-1|shop/orders-2-part-2",
            "shop/(all)?orders-1.+",
        ] {
            let matcher = on_queue(regex);
            let expected: BTreeSet<_> = (0..300).filter(|at| accept(&[&matcher], &texts[*at])).collect();
            assert!(!expected.is_empty(), "{regex}");
            assert_eq!(BTreeSet::from_iter(values.accepted(&[&matcher])), expected, "{regex}");
        }
        let one = on_queue(".*orders-123-part-[0-9]+");
        assert_eq!(values.candidates(&one).unwrap().concat(), [123]);
    }
}
