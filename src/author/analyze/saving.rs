//! What a plan made of a scrape, by rule and by family. Reads the engine's result and applies no rule itself.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::census::{Census, Count};
use super::estimate::{Cost, Storage};
use crate::engine::Snapshot;
use crate::rules::{Plan, Rule};

/// The series that a plan leaves.
#[derive(Debug, Serialize)]
pub struct Saving {
    #[serde(flatten)]
    pub count: Count,
    pub estimate: Cost,
    /// In the plan's order.
    pub rules: Vec<RuleFlow>,
    /// Series written, under the scraped family that they came from.
    pub families: BTreeMap<String, u64>,
    /// The families with series that no rule ended, the largest first.
    pub unmatched: Vec<Unmatched>,
    /// Pairs of rules that write the same series.
    pub conflicts: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct RuleFlow {
    pub name: String,
    pub action: &'static str,
    pub file: String,
    pub line: usize,
    /// Its `until` has passed.
    pub expired: bool,
    pub series_in: u64,
    pub series_out: u64,
}

#[derive(Debug, Serialize)]
pub struct Unmatched {
    pub family: String,
    pub series: u64,
}

impl Saving {
    /// `snapshot` is what `plan` made of the scrape that `census` counted.
    pub fn new(plan: &Plan, census: &Census, snapshot: &Snapshot, storage: Storage) -> Saving {
        let mut family_of = HashMap::default();
        for (number, family) in census.families.iter().enumerate() {
            family_of.extend(family.names.iter().map(|name| (name.as_str(), number)));
        }
        let mut count = Count::default();
        let mut written = vec![0; census.families.len()];
        let mut passed = written.clone();
        for series in snapshot.series() {
            count.add(series.value);
            if let Some(&family) = family_of.get(series.origin) {
                written[family] += 1;
                passed[family] += u64::from(series.rule.is_none());
            }
        }
        let names = || census.families.iter().map(|family| family.name.clone());
        let passed = names().zip(passed).filter(|&(_, series)| series > 0);
        let mut unmatched: Vec<_> = passed.map(|(family, series)| Unmatched { family, series }).collect();
        unmatched.sort_by_key(|unmatched| Reverse(unmatched.series));

        let report = snapshot.report();
        let flows = plan.rules.iter().zip(&report.rules);
        Saving {
            count,
            estimate: storage.cost(count),
            rules: flows.map(|(rule, flow)| RuleFlow::new(rule, flow.series_in, flow.series_out)).collect(),
            families: names().zip(written).collect(),
            unmatched,
            conflicts: report.conflicts.iter().map(ToString::to_string).collect(),
        }
    }
}

impl RuleFlow {
    fn new(rule: &Rule, series_in: u64, series_out: u64) -> RuleFlow {
        RuleFlow {
            name: rule.name.clone(),
            action: crate::author::action_word(&rule.action),
            file: rule.location.file.clone(),
            line: rule.location.line,
            expired: rule.has_expired(std::time::SystemTime::now()),
            series_in,
            series_out,
        }
    }
}
