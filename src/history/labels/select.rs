//! Finds the sets of a table that pass a query's matchers.

use std::ops::Range;

use super::table::{LabelTable, pair_within};
use crate::promql::Matcher;

/// A matcher, with the place of its label in one table.
struct Test<'a> {
    matcher: &'a Matcher,
    label: u32,
    /// All pairs of the label.
    pairs: Range<u32>,
    /// Those with the matcher's prefix. No other matches.
    candidates: Range<u32>,
}

impl Test<'_> {
    /// A guess at the part of the label's values that match.
    fn share(&self) -> f64 {
        let listed = self.matcher.listed_values().map_or(usize::MAX, <[_]>::len);
        listed.min(self.candidates.len()) as f64 / self.pairs.len() as f64
    }
}

impl LabelTable {
    /// The sets that pass all matchers, ascending. A set that lacks a label has the value `""` there.
    pub fn select(&self, matchers: &[&Matcher]) -> Vec<u32> {
        let names = &self.dictionary.names;
        let mut tests = Vec::new();
        for &matcher in matchers {
            match names.find(matcher.label(), 0..names.len()) {
                Some(label) => {
                    let pairs = self.dictionary.pairs_of(label);
                    let candidates = self.dictionary.values.starting_with(matcher.prefix(), pairs.clone());
                    tests.push(Test { matcher, label, pairs, candidates });
                }
                None if matcher.matches("") => {}
                None => return Vec::new(),
            }
        }
        // The narrowest test that needs its label finds the sets, and the others only look at those.
        tests.sort_by(|a, b| a.share().total_cmp(&b.share()));
        let mut sets = match tests.iter().position(|test| !test.matcher.matches("")) {
            Some(narrowest) => self.sets_with_match(&tests.remove(narrowest)),
            None => Vec::from_iter(0..self.len() as u32),
        };
        for test in &tests {
            self.keep_passing(&mut sets, test);
        }
        sets
    }

    fn sets_with_match(&self, test: &Test) -> Vec<u32> {
        let values = &self.dictionary.values;
        let candidates = test.candidates.clone();
        let matching: Vec<u32> = match test.matcher.listed_values() {
            Some(listed) => {
                listed.iter().filter_map(|value| values.find(value, candidates.clone())).collect()
            }
            None => candidates.filter(|&pair| test.matcher.matches(values.get(pair))).collect(),
        };
        let mut sets = Vec::new();
        if !matching.is_empty() {
            let postings = self.postings(test.label);
            for pair in matching {
                sets.extend_from_slice(postings.get(pair - test.pairs.start));
            }
        }
        sets.sort_unstable();
        sets.dedup();
        sets
    }

    fn keep_passing(&self, sets: &mut Vec<u32>, test: &Test) {
        let passes_without_label = test.matcher.matches("");
        let mut verdicts: Vec<Option<bool>> = vec![None; test.candidates.len()];
        sets.retain(|&set| match pair_within(self.sets.get(set), &test.pairs) {
            Some(pair) if test.candidates.contains(&pair) => *verdicts
                [(pair - test.candidates.start) as usize]
                .get_or_insert_with(|| test.matcher.matches(self.dictionary.values.get(pair))),
            Some(_) => false,
            None => passes_without_label,
        });
    }
}
