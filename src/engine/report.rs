//! The figures of one round.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::iter::Sum;
use std::sync::Arc;

use super::budget::BudgetReport;
use crate::rules::{Plan, RuleId, Writer};
use crate::text::printable;

/// A warning names this many metrics at most.
const MAX_WARNED_NAMES: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MergeReport {
    pub series_out: u64,
    /// Members of merged counters that fell.
    pub resets: u64,
    /// The series that the rules used in this round, and the absent members that are remembered.
    pub tracked_series: u64,
    /// The series that passed through.
    pub unmatched: Flow,
    /// One for each rule of the plan.
    pub rules: Vec<Flow>,
    pub conflicts: Vec<Conflict>,
    pub warnings: Vec<Warning>,
    /// It is empty without a budget.
    pub budget: BudgetReport,
}

impl MergeReport {
    /// How many series each rule of the plan took.
    pub fn series_by_rule(&self) -> impl Iterator<Item = u64> {
        self.rules.iter().map(|flow| flow.series_in)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    pub series_in: u64,
    /// Those of `series_in` that were decided here. A series can go into several rules, but only one decides it.
    pub series_decided: u64,
    /// Those of `series_in` that an aggregate left out because they have no merge.
    pub unmergeable: u64,
    pub series_out: u64,
}

impl Flow {
    /// Negative for a rule that adds series. The flows of a report add up to the saving of the whole round.
    pub fn saved(&self) -> i64 {
        self.series_decided as i64 - self.series_out as i64
    }
}

impl Sum for Flow {
    fn sum<I: Iterator<Item = Flow>>(flows: I) -> Flow {
        flows.fold(Flow::default(), |sum, flow| Flow {
            series_in: sum.series_in + flow.series_in,
            series_decided: sum.series_decided + flow.series_decided,
            unmergeable: sum.unmergeable + flow.unmergeable,
            series_out: sum.series_out + flow.series_out,
        })
    }
}

/// Two rules wrote the same series, and what the later one wrote was left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// The rules' names. `None` stands for series that pass through.
    pub winner: Option<String>,
    pub loser: Option<String>,
    /// The first output name on which they met.
    pub name: Arc<str>,
    /// The input series that were left out.
    pub series: u64,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |rule: &Option<String>| match rule {
            Some(name) => format!("rule \"{}\"", printable(name)),
            None => "a series that passes through".to_owned(),
        };
        let name = printable(&self.name);
        let series = self.series;
        if self.winner == self.loser {
            let writer = self.winner.as_ref().map_or("the scrape".to_owned(), |_| describe(&self.winner));
            write!(
                f,
                "{writer} gives one series of {name} from series that cannot be merged with each other"
            )?;
        } else {
            write!(
                f,
                "{} and {} write the same series of {name}",
                describe(&self.winner),
                describe(&self.loser)
            )?;
        }
        write!(f, ": the first wins, and {series} series are left out")
    }
}

/// A rule with `warn` has taken series.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub rule: String,
    pub text: String,
    /// The scraped names, sorted.
    pub names: Vec<String>,
    /// There are more names than these.
    pub has_more: bool,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Warning { rule, text, names, has_more } = self;
        let more = if *has_more { " and more" } else { "" };
        f.write_str(&printable(&format!("rule \"{rule}\" takes {}{more}: {text}", names.join(", "))))
    }
}

/// Counts while a body is read or a round is committed.
pub struct Tally {
    plan: Arc<Plan>,
    /// By rule, up to the last that has taken a series.
    rules: Vec<Flow>,
    unmatched: Flow,
    conflicts: BTreeMap<(Writer, Writer), (Arc<str>, u64)>,
    /// The first names in the alphabet, one more than are shown.
    warned: BTreeMap<RuleId, BTreeSet<String>>,
}

impl Tally {
    pub fn new(plan: Arc<Plan>) -> Tally {
        Tally {
            plan,
            rules: Vec::new(),
            unmatched: Flow::default(),
            conflicts: BTreeMap::new(),
            warned: BTreeMap::new(),
        }
    }

    #[inline]
    fn flow(&mut self, writer: Writer) -> &mut Flow {
        let Writer::Rule(rule) = writer else { return &mut self.unmatched };
        if rule.index() >= self.rules.len() {
            self.rules.resize(rule.index() + 1, Flow::default());
        }
        &mut self.rules[rule.index()]
    }

    /// Counts series of the scraped metric `name` that a rule has taken.
    #[inline]
    pub fn count_in(&mut self, writer: Writer, decides: bool, name: &str, series: u64) {
        let flow = self.flow(writer);
        flow.series_in += series;
        flow.series_decided += if decides { series } else { 0 };
        if let Some(rule) = writer.rule().filter(|&rule| self.plan.rule(rule).warning.is_some()) {
            self.warn(rule, name);
        }
    }

    /// Counts the series of a name that these rules drop whole. Unless one is a `drop`, the last one's steps do it.
    pub fn count_dropped_name(&mut self, rules: &[RuleId], name: &str, series: u64) {
        let deciding = rules.iter().find(|&&rule| self.plan.rule(rule).decides()).or(rules.last());
        for rule in rules {
            self.count_in(Writer::Rule(*rule), Some(rule) == deciding, name, series);
        }
    }

    pub fn count_unmergeable(&mut self, writer: Writer, series: usize) {
        self.flow(writer).unmergeable += series as u64;
    }

    #[inline]
    pub fn count_out(&mut self, writer: Writer) {
        self.flow(writer).series_out += 1;
    }

    #[cold]
    fn warn(&mut self, rule: RuleId, name: &str) {
        let names = self.warned.entry(rule).or_default();
        if !names.contains(name) && names.insert(name.to_owned()) && names.len() > MAX_WARNED_NAMES + 1 {
            names.pop_last();
        }
    }

    #[cold]
    pub fn count_conflict(&mut self, winner: Writer, loser: Writer, name: &Arc<str>, series: usize) {
        self.conflicts.entry((winner, loser)).or_insert_with(|| (name.clone(), 0)).1 += series as u64;
    }

    /// Adds what the read of one body has counted.
    pub fn add_read(&mut self, read: &Tally) {
        for (rule, flow) in read.rules.iter().enumerate() {
            let sum = self.flow(Writer::Rule(rule.into()));
            sum.series_in += flow.series_in;
            sum.series_decided += flow.series_decided;
        }
        for (&rule, names) in &read.warned {
            names.iter().for_each(|name| self.warn(rule, name));
        }
    }

    pub fn into_report(self) -> MergeReport {
        let Tally { plan, mut rules, unmatched, conflicts, warned } = self;
        let rule_name = |writer: Writer| writer.rule().map(|rule| plan.rule(rule).name.clone());
        let conflict = |((winner, loser), (name, series))| Conflict {
            winner: rule_name(winner),
            loser: rule_name(loser),
            name,
            series,
        };
        let warning = |(rule, names): (RuleId, BTreeSet<String>)| Warning {
            rule: plan.rule(rule).name.clone(),
            text: plan.rule(rule).warning.clone().unwrap_or_default(),
            has_more: names.len() > MAX_WARNED_NAMES,
            names: names.into_iter().take(MAX_WARNED_NAMES).collect(),
        };
        rules.resize(plan.rules.len(), Flow::default());
        MergeReport {
            series_out: unmatched.series_out + rules.iter().map(|flow| flow.series_out).sum::<u64>(),
            unmatched,
            rules,
            conflicts: conflicts.into_iter().map(conflict).collect(),
            warnings: warned.into_iter().map(warning).collect(),
            ..MergeReport::default()
        }
    }
}
