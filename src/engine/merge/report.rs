//! The figures of one round.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::engine::routing::PASS;
use crate::rules::Plan;
use crate::text::printable;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MergeReport {
    pub series_out: u64,
    /// Members of merged counters that fell.
    pub resets: u64,
    pub tracked_series: u64,
    /// The series that no rule ended.
    pub unmatched: Flow,
    /// One for each rule of the plan.
    pub rules: Vec<Flow>,
    pub conflicts: Vec<Conflict>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    pub series_in: u64,
    pub series_out: u64,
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
        let (name, series) = (&self.name, self.series);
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

/// Counts while a round is merged.
pub struct Tally {
    /// One for each rule, then one for what passes through.
    flows: Vec<Flow>,
    conflicts: BTreeMap<(u32, u32), (Arc<str>, u64)>,
}

impl Tally {
    pub fn new(plan: &Plan) -> Tally {
        Tally { flows: vec![Flow::default(); plan.rules.len() + 1], conflicts: BTreeMap::new() }
    }

    #[inline]
    pub fn flow(&mut self, rule: u32) -> &mut Flow {
        let last = self.flows.len() - 1;
        &mut self.flows[last.min(rule as usize)]
    }

    #[cold]
    pub fn conflict(&mut self, winner: u32, loser: u32, name: &Arc<str>, series: u32) {
        self.conflicts.entry((winner, loser)).or_insert_with(|| (name.clone(), 0)).1 += u64::from(series);
    }

    pub fn into_report(mut self, plan: &Plan) -> MergeReport {
        let rule_name = |rule: u32| (rule != PASS).then(|| plan.rules[rule as usize].name.clone());
        let conflict = |((winner, loser), (name, series))| Conflict {
            winner: rule_name(winner),
            loser: rule_name(loser),
            name,
            series,
        };
        MergeReport {
            series_out: self.flows.iter().map(|flow| flow.series_out).sum(),
            unmatched: self.flows.pop().unwrap_or_default(),
            rules: self.flows,
            conflicts: self.conflicts.into_iter().map(conflict).collect(),
            ..MergeReport::default()
        }
    }
}
