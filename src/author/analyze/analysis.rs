//! Runs the engine on a scrape, and gathers the numbers.

use std::io::BufRead;
use std::sync::Arc;

use serde::Serialize;

use super::census::{Census, Count};
use super::estimate::{Cost, Storage};
use super::saving::Saving;
use crate::engine::{Counters, Engine, Framing, Options, ReadError, Snapshot, TargetLabels, Time};
use crate::rules::Plan;

/// Everything that is known about one scrape.
#[derive(Debug, Serialize)]
pub struct Analysis {
    #[serde(flatten)]
    pub count: Count,
    pub bytes: u64,
    pub duplicates: u64,
    pub invalid_lines: u64,
    pub first_invalid: Option<String>,
    pub storage: Storage,
    pub estimate: Cost,
    #[serde(flatten)]
    pub census: Census,
    /// Absent when no rules were given.
    pub after: Option<Saving>,
}

impl Analysis {
    /// Reads the scrape once, with or without rules.
    pub fn new(
        plan: Option<Arc<Plan>>,
        input: impl BufRead,
        framing: Framing,
        storage: Storage,
    ) -> anyhow::Result<Analysis> {
        let applied = match &plan {
            Some(plan) => Arc::clone(plan),
            None => Arc::new(crate::rules::parse("no rules", "")?),
        };
        let mut engine = Engine::new(applied, Options { stage_dropped: true, ..one_scrape() });
        let now = Time::now();
        let round = engine.start_round(now);
        let staged = round.reader("", &TargetLabels::default()).read(input, framing)?;
        let (read, census) = (staged.report(), Census::take(&staged));
        let after =
            plan.map(|plan| Saving::new(&plan, &census, &engine.commit(round, [staged], now), storage));
        Ok(Analysis {
            count: census.total(),
            bytes: read.bytes,
            duplicates: read.duplicates,
            invalid_lines: read.invalid_lines,
            first_invalid: read.first_invalid.map(|line| line.to_string()),
            storage,
            estimate: storage.cost(census.total()),
            census,
            after,
        })
    }

    /// Tries other rules on the `body` that was analysed, without counting its labels again.
    pub fn try_rules(&self, plan: Arc<Plan>, body: &[u8]) -> Result<(Saving, Snapshot), ReadError> {
        let mut engine = Engine::new(Arc::clone(&plan), one_scrape());
        let (_, snapshot) = engine.scrape(body, Time::now())?;
        Ok((Saving::new(&plan, &self.census, &snapshot, self.storage), snapshot))
    }
}

/// One scrape has no history, so merged counters are plain sums, as in `prune`.
fn one_scrape() -> Options {
    Options { counters: Counters::PlainSums, ..Options::default() }
}
