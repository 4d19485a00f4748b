//! The last value of each member of one counter of one target, by the fingerprint of its labels.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::shrink::shrink;
use crate::engine::retention::{Moment, RoundNumber};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub value: f64,
    /// The round that saw it.
    pub round: RoundNumber,
}

/// No fingerprint is both present and absent. Checkpoints store this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Baselines {
    /// The members of the round `present_in`, in the order of its body. The next body mostly has the same order,
    /// and then nothing is looked up.
    present: Vec<(u64, f64)>,
    present_in: RoundNumber,
    absent: HashMap<u64, Baseline>,
}

impl Baselines {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.present[..]) + self.absent.capacity() * (size_of::<(u64, Baseline)>() + 1)
    }

    pub fn absent_members(&self, now: Moment) -> usize {
        self.absent.len() + if self.present_in == now.round { 0 } else { self.present.len() }
    }

    /// Forgets the members that have been absent for too long. False if none is left.
    pub fn expire(&mut self, now: Moment) -> bool {
        if !now.remembers(self.present_in) {
            return false;
        }
        if !self.absent.is_empty() {
            let now = now.bounded(self.present.len(), self.absent.len());
            self.absent.retain(|_, baseline| now.remembers(baseline.round));
            shrink(&mut self.absent);
        }
        true
    }

    /// Starts to take the members of a body. They become the baselines.
    pub fn advance(&mut self, round: RoundNumber) -> Advance<'_> {
        let previous_round = std::mem::replace(&mut self.present_in, round);
        Advance { baselines: self, previous_round, taken: 0 }
    }
}

/// Takes a body's members one by one. When it is dropped, those that it has not met are absent.
pub struct Advance<'a> {
    baselines: &'a mut Baselines,
    previous_round: RoundNumber,
    /// The first so many present members are of this body, and any others are of the previous one.
    taken: usize,
}

impl Advance<'_> {
    /// Makes `value` the member's baseline, and gives the one before.
    #[inline]
    pub fn replace(&mut self, fingerprint: u64, value: f64) -> Option<Baseline> {
        let previous = match self.baselines.present.get_mut(self.taken) {
            Some((expected, baseline)) if *expected == fingerprint => {
                Some(Baseline { value: std::mem::replace(baseline, value), round: self.previous_round })
            }
            _ => {
                self.set_the_rest_aside();
                self.baselines.present.push((fingerprint, value));
                self.baselines.absent.remove(&fingerprint)
            }
        };
        self.taken += 1;
        previous
    }

    fn set_the_rest_aside(&mut self) {
        let (Baselines { present, absent, .. }, round) = (&mut *self.baselines, self.previous_round);
        if self.taken < present.len() {
            absent.extend(
                present
                    .drain(self.taken..)
                    .map(|(fingerprint, value)| (fingerprint, Baseline { value, round })),
            );
        }
    }
}

impl Drop for Advance<'_> {
    fn drop(&mut self) {
        self.set_the_rest_aside();
        self.baselines.present.shrink_to(self.taken + self.taken / 4);
        shrink(&mut self.baselines.absent);
    }
}
