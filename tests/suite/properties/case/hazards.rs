//! What can go wrong in a case. Each case has a few of these, so that one does not hide another.

use super::dice::Dice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// Each target changes its TYPE lines on its own.
    MixedTypes,
    /// Histograms lose and regain buckets and sums.
    MissingParts,
    /// A counter shows 2^63 for one scrape.
    HugeValues,
    /// Targets leave discovery, and their labels change.
    Discovery,
    /// Series have a `rollup` label of their own.
    RollupLabel,
    /// A second client asks several times within seconds.
    FastRounds,
    /// Nothing changes for many rounds, but that targets fail, and a `top` ranks values that are close.
    SteadyTop,
    /// Rules read `le` and `quantile`.
    Bounds,
    /// A pasted relabel list comes before the rules.
    PastedList,
    /// Rules read `job`.
    Job,
    Utf8Names,
    /// Aggregates remove `__target_labels__`.
    TargetLabels,
    /// A rule has `labeldrop quantile`.
    DropQuantile,
    /// Targets go past a limit.
    Limits,
    /// Targets have dozens of members.
    ManyMembers,
    /// Caches are dropped, checkpoints restored and staged scrapes discarded, and memory gets tight.
    Upsets,
}

/// Each with one chance in so many.
const ODDS: [(Hazard, usize); 16] = [
    (Hazard::MixedTypes, 3),
    (Hazard::MissingParts, 3),
    (Hazard::HugeValues, 5),
    (Hazard::Discovery, 3),
    (Hazard::RollupLabel, 5),
    (Hazard::FastRounds, 6),
    (Hazard::SteadyTop, 10),
    (Hazard::Bounds, 4),
    (Hazard::PastedList, 5),
    (Hazard::Job, 4),
    (Hazard::Utf8Names, 6),
    (Hazard::TargetLabels, 4),
    (Hazard::DropQuantile, 8),
    (Hazard::Limits, 8),
    (Hazard::ManyMembers, 12),
    (Hazard::Upsets, 2),
];

#[derive(Debug)]
pub struct Hazards(Vec<Hazard>);

impl Hazards {
    pub fn new(dice: &mut Dice<'_>) -> Hazards {
        Hazards(ODDS.into_iter().filter(|&(_, odds)| dice.one_in(odds)).map(|(hazard, _)| hazard).collect())
    }

    pub fn has(&self, hazard: Hazard) -> bool {
        self.0.contains(&hazard)
    }

    /// Whether a hazard that the case has strikes now.
    pub fn strikes(&self, hazard: Hazard, odds: usize, dice: &mut Dice<'_>) -> bool {
        self.has(hazard) && dice.one_in(odds)
    }
}
