//! Runs the engine once on the scrapes of a job's targets.

use std::sync::Arc;

use anyhow::Result;

use crate::author::queries::INSTANCE;
use crate::engine::{
    Counters, Engine, Options, Round, Snapshot, StagedScrape, TargetLabels, TargetReader, Time,
};
use crate::rules::Plan;

/// The targets that are analysed, and how they are served.
pub struct SampledJob {
    pub targets: Vec<TargetLabels>,
    /// Otherwise Prometheus scrapes each by itself, and no rule merges series of two targets.
    pub merges_targets: bool,
    pub options: Options,
    pub now: Time,
}

/// The scrapes of all targets, read and not yet merged.
pub(super) struct Staged {
    /// One for all targets, or one for each.
    rounds: Vec<StagedRound>,
    now: Time,
}

struct StagedRound {
    engine: Engine,
    round: Round,
    scrapes: Vec<StagedScrape>,
}

impl SampledJob {
    /// `read` reads the scrape of the target with this number.
    pub(super) fn stage(
        &self,
        plan: &Arc<Plan>,
        stage_dropped: bool,
        mut read: impl FnMut(usize, TargetReader) -> Result<StagedScrape>,
    ) -> Result<Staged> {
        // One scrape shows no increase, so merged counters are plain sums, as in `prune`.
        let options = Options { counters: Counters::PlainSums, stage_dropped, ..self.options.clone() };
        let mut rounds = Vec::new();
        let numbered: Vec<_> = self.targets.iter().enumerate().collect();
        for targets in numbered.chunk_by(|_, _| self.merges_targets) {
            let mut engine = Engine::new(Arc::clone(plan), options.clone());
            let round = engine.start_round(self.now);
            let scrapes = targets
                .iter()
                .map(|&(number, labels)| read(number, round.reader(&number.to_string(), labels)));
            let scrapes = scrapes.collect::<Result<_>>()?;
            rounds.push(StagedRound { engine, round, scrapes });
        }
        Ok(Staged { rounds, now: self.now })
    }

    /// The labels that tell this target's scraped series from those of the others, whoever attaches them.
    pub fn labels_before(&self, number: usize) -> TargetLabels {
        let mut target = self.targets[number].clone();
        for (name, value) in self.labels_after(number).labels.iter() {
            target.labels.set(name.to_owned(), value.to_owned());
        }
        target
    }

    /// The labels that tell the series of the snapshot with this number from those of the others.
    pub fn labels_after(&self, number: usize) -> TargetLabels {
        match self.merges_targets || self.targets.len() == 1 {
            true => TargetLabels::default(),
            false => TargetLabels::instance(self.targets[number].implied.get(INSTANCE)),
        }
    }
}

impl Staged {
    /// In the order of the targets.
    pub fn scrapes(&self) -> impl Iterator<Item = &StagedScrape> {
        self.rounds.iter().flat_map(|staged| &staged.scrapes)
    }

    pub fn commit(self) -> Result<Vec<Snapshot>> {
        let commit = |StagedRound { mut engine, round, scrapes }| {
            let snapshot = engine.commit(round, scrapes, self.now);
            snapshot.report().budget.check()?;
            Ok(snapshot)
        };
        self.rounds.into_iter().map(commit).collect()
    }
}
