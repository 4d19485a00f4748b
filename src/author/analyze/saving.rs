//! What a plan made of a scrape, by rule and by family. Reads the engine's result and applies no rule itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use serde::Serialize;

use super::census::{Census, Count};
use super::estimate::{Cost, Storage};
use super::problem::Problem;
use crate::config::Location;
use crate::engine::{Flow, SeriesView, Snapshot};
use crate::rules::{Fold, Plan};

/// The series that a plan leaves.
#[derive(Debug, Serialize)]
pub struct Saving {
    #[serde(flatten)]
    pub count: Count,
    pub estimate: Cost,
    /// In the plan's order.
    pub rules: Vec<RuleSaving>,
    /// It saves series only where relabelling makes several the same.
    pub passed_through: Figures,
    /// Series written, under the scraped family that they came from.
    pub families: BTreeMap<String, u64>,
    /// The families that are served, the largest first.
    pub served: Vec<ServedFamily>,
    /// The families with series that pass through, the largest first.
    pub unmatched: Vec<Unmatched>,
    /// Pairs of rules that write the same series.
    pub conflicts: BTreeSet<String>,
    /// From the rules with `warn` that took series, and from the budget.
    pub warnings: BTreeSet<String>,
    #[serde(skip)]
    pub folds: Vec<Arc<Fold>>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Figures {
    pub series_in: u64,
    pub series_out: u64,
    /// See [`Flow::saved`].
    pub saved: i64,
}

#[derive(Debug, Serialize)]
pub struct RuleSaving {
    pub name: String,
    pub action: &'static str,
    /// What it takes, if it has no name of its own to tell that.
    #[serde(skip)]
    pub selectors: Vec<String>,
    pub file: String,
    pub line: usize,
    #[serde(skip)]
    pub used_at: Option<Location>,
    /// Its `until` has passed.
    pub expired: bool,
    #[serde(flatten)]
    pub figures: Figures,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct ServedFamily {
    pub family: String,
    #[serde(flatten)]
    pub count: Count,
    /// The label names of its first series.
    pub labels: Vec<String>,
    /// Positions in [`Saving::rules`] of the rules that write it. `None` stands for passing through.
    #[serde(skip)]
    pub writers: BTreeSet<Option<usize>>,
}

#[derive(Debug, Serialize)]
pub struct Unmatched {
    pub family: String,
    pub series: u64,
}

impl Saving {
    /// `snapshots` are what `plan` made of the scrapes that `census` counted.
    pub fn new(
        plan: &Plan,
        census: &Census,
        snapshots: &[Snapshot],
        storage: Storage,
        now: SystemTime,
    ) -> Saving {
        let mut family_of = HashMap::default();
        for (number, family) in census.families.iter().enumerate() {
            family_of.extend(family.names.iter().map(|name| (name.as_str(), number)));
        }
        let mut count = Count::default();
        let mut written = vec![0; census.families.len()];
        let mut passed = written.clone();
        let mut served = HashMap::default();
        for series in snapshots.iter().flat_map(Snapshot::series) {
            count.add(series.value);
            let family = served.entry(series.family).or_insert_with(|| ServedFamily::like(&series));
            family.count.add(series.value);
            family.writers.insert(series.rule);
            if let Some(&family) = family_of.get(series.origin) {
                written[family] += 1;
                passed[family] += u64::from(series.rule.is_none());
            }
        }
        let mut served: Vec<_> = served.into_values().collect();
        served.sort_by(|a, b| (b.count.series, &a.family).cmp(&(a.count.series, &b.family)));
        let names = || census.families.iter().map(|family| family.name.clone());
        let passed = names().zip(passed).filter(|&(_, series)| series > 0);
        let mut unmatched: Vec<_> = passed.map(|(family, series)| Unmatched { family, series }).collect();
        unmatched.sort_by_key(|unmatched| Reverse(unmatched.series));

        let reports = || snapshots.iter().map(Snapshot::report);
        let rule = |index: usize| {
            RuleSaving::new(plan, index, &reports().map(|report| report.rules[index]).sum(), census, now)
        };
        let conflicts = reports().flat_map(|report| &report.conflicts).map(ToString::to_string);
        let warnings = reports().flat_map(|report| &report.warnings).map(ToString::to_string);
        let findings = reports().flat_map(|report| &report.budget.findings).map(ToString::to_string);
        let rules: Vec<_> = (0..plan.rules.len()).map(rule).collect();
        let idle_packs = plan.idle_packs(rules.iter().map(|rule| rule.figures.series_in), now);
        Saving {
            count,
            estimate: storage.cost(count),
            rules,
            passed_through: Figures::from(&reports().map(|report| report.unmatched).sum()),
            families: names().zip(written).collect(),
            served,
            unmatched,
            conflicts: conflicts.collect(),
            warnings: warnings.chain(findings).chain(idle_packs.iter().map(ToString::to_string)).collect(),
            folds: reports().flat_map(|report| report.budget.folds.clone()).collect(),
        }
    }
}

impl ServedFamily {
    /// The family of this series, with nothing counted yet.
    fn like(series: &SeriesView) -> ServedFamily {
        ServedFamily {
            family: series.family.to_owned(),
            count: Count::default(),
            labels: series.labels().iter().map(|(name, _)| name.to_owned()).collect(),
            writers: BTreeSet::new(),
        }
    }
}

impl From<&Flow> for Figures {
    fn from(flow: &Flow) -> Figures {
        Figures { series_in: flow.series_in, series_out: flow.series_out, saved: flow.saved() }
    }
}

impl RuleSaving {
    fn new(plan: &Plan, index: usize, flow: &Flow, census: &Census, now: SystemTime) -> RuleSaving {
        let rule = &plan.rules[index];
        RuleSaving {
            name: rule.name.clone(),
            action: rule.action.keyword(),
            selectors: if rule.has_given_name {
                Vec::new()
            } else {
                rule.selectors.iter().map(ToString::to_string).collect()
            },
            file: rule.location.file.clone(),
            line: rule.location.line,
            used_at: rule.used_at.clone(),
            expired: rule.has_expired(now),
            figures: flow.into(),
            problems: Problem::find(plan, index, flow, census, now),
        }
    }
}
