//! Turns the staged values of counters into increases, against what each member showed last.

use super::Source;
use super::column::Column;

use super::sets::{GONE, Sets};
use super::ways::Ways;
use crate::engine::rounds::Round;
use crate::model::Part;

#[derive(Clone, Copy)]
pub struct Baseline {
    pub set: u32,
    /// The last round that saw the member.
    pub round: u32,
    pub value: f64,
}

/// What the `_count` and the buckets of one member of a histogram or a summary say together.
#[derive(Clone, Copy, Default)]
struct Judgement {
    judged: bool,
    fell: bool,
    is_new: bool,
}

/// A value that tells nothing: it adds 0, and the member is not new.
const SKIPPED: f64 = f64::INFINITY;

impl Source {
    /// Moves the baselines on to the staged values, and gives the number of members that were reset.
    pub(in crate::engine) fn take_increases(&mut self, round: Round) -> u64 {
        let columns = &self.columns;
        let family = |number: u32| {
            let Column { name, role, .. } = &columns[number as usize];
            (role.part != Part::Whole).then(|| role.family(name))
        };
        let counts = |&number: &u32| columns[number as usize].sinks.iter().any(|sink| sink.takes_increases);
        let mut counters: Vec<u32> = self.opened.iter().copied().filter(counts).collect();
        counters.sort_by_key(|&number| family(number));
        let families: Vec<&[u32]> =
            counters.chunk_by(|&a, &b| family(a).is_some() && family(a) == family(b)).collect();

        let mut positions = vec![GONE; if counters.is_empty() { 0 } else { self.sets.len() }];
        let mut judgements = foldhash::HashMap::<u32, Judgement>::default();
        let mut resets = 0;
        self.present = 0;
        for family in families {
            judgements.clear();
            for &number in family {
                let column = &mut self.columns[number as usize];
                self.present += column.swap_baselines(
                    &self.classes[column.class as usize],
                    &self.sets,
                    &mut positions,
                    round,
                );
                if matches!(column.role.part, Part::Bucket | Part::Count) {
                    column.judge(&self.sets, &mut judgements);
                }
            }
            resets += judgements.values().filter(|it| it.fell && !it.is_new).count() as u64;
            for &number in family {
                let column = &mut self.columns[number as usize];
                resets += column.subtract(&self.sets, &judgements);
            }
        }
        resets
    }
}

impl Column {
    /// Leaves each member's former value in `increases`: NaN if it is new. Gives the number of members.
    /// `positions`, by set, is all `GONE` before and after.
    fn swap_baselines(&mut self, ways: &Ways, sets: &Sets, positions: &mut [u32], round: Round) -> usize {
        for (position, baseline) in (0..).zip(&self.baselines) {
            positions[baseline.set as usize] = position;
        }
        let (mut formers, mut baselines) =
            (std::mem::take(&mut self.increases), std::mem::take(&mut self.baselines));
        formers.reserve_exact(self.texts.len());
        for (run, known, _) in self.runs(ways) {
            let sink = known.route.lanes().map(|lane| &self.sinks[lane]).find(|sink| sink.takes_increases);
            for (&text, &value) in self.texts[run.clone()].iter().zip(&self.values[run]) {
                if sink.is_none_or(|sink| sink.skips(value) || value.is_infinite()) {
                    formers.push(SKIPPED);
                    continue;
                }
                let current = Baseline { set: sets.set_of(text), round: round.number, value };
                formers.push(match baselines.get_mut(positions[current.set as usize] as usize) {
                    Some(baseline) => std::mem::replace(baseline, current).value,
                    None => (f64::NAN, baselines.push(current)).0,
                });
            }
        }
        (self.increases, self.baselines) = (formers, baselines);
        for baseline in &self.baselines {
            positions[baseline.set as usize] = GONE;
        }
        self.increases.iter().filter(|&&former| former != SKIPPED).count()
    }

    fn judge(&self, sets: &Sets, judgements: &mut foldhash::HashMap<u32, Judgement>) {
        for ((&text, &value), &former) in self.texts.iter().zip(&self.values).zip(&self.increases) {
            if former != SKIPPED {
                let judgement = judgements.entry(sets.base_of(text)).or_default();
                judgement.judged = true;
                judgement.fell |= value < former;
                judgement.is_new |= former.is_nan();
            }
        }
    }

    /// Turns the former values into increases, and counts the resets that no judgement covers.
    fn subtract(&mut self, sets: &Sets, judgements: &foldhash::HashMap<u32, Judgement>) -> u64 {
        let mut resets = 0;
        for ((&text, &value), increase) in self.texts.iter().zip(&self.values).zip(&mut self.increases) {
            let former = *increase;
            let base = || sets.base_of(text);
            let judgement = if judgements.is_empty() { None } else { judgements.get(&base()) };
            let Judgement { judged, fell, is_new } = judgement.copied().unwrap_or_default();
            *increase = if former == SKIPPED {
                0.0
            } else if is_new || former.is_nan() {
                f64::NAN
            } else if fell || (!judged && value < former) {
                resets += u64::from(!judged);
                value.max(0.0)
            } else {
                value - former
            };
        }
        resets
    }
}
