//! The last value of each member of one counter of one target, by the fingerprint of its labels.

use foldhash::HashMap;

use super::shrink::shrink;
use crate::engine::retention::{Moment, RoundNumber};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Baseline {
    pub value: f64,
    /// The round that saw it.
    pub round: RoundNumber,
}

/// No fingerprint is both present and absent.
#[derive(Default)]
pub struct Baselines {
    /// The members of the round `present_in`, in the order of its body. The next body mostly has the same order,
    /// and then nothing is looked up.
    pub present: Vec<(u64, f64)>,
    pub present_in: RoundNumber,
    pub absent: HashMap<u64, Baseline>,
}

impl Baselines {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.present[..]) + self.absent_bytes()
    }

    pub fn absent_bytes(&self) -> usize {
        self.absent.capacity() * (size_of::<(u64, Baseline)>() + 1)
    }

    /// Of the members that `now` remembers, how many it has not seen.
    pub fn absent_members(&self, now: Moment) -> usize {
        let all_are_absent = self.present_in != now.round && now.remembers(self.present_in);
        self.absent.values().filter(|baseline| now.remembers(baseline.round)).count()
            + if all_are_absent { self.present.len() } else { 0 }
    }

    /// Keeps the members whose last round `keeps` accepts. False if none is left.
    pub fn retain(&mut self, keeps: impl Fn(RoundNumber) -> bool) -> bool {
        self.absent.retain(|_, baseline| keeps(baseline.round));
        shrink(&mut self.absent);
        keeps(self.present_in)
    }

    /// Of the members that this round has not seen, forgets those whose fingerprint and value `forgets` accepts.
    pub fn forget_absent(&mut self, now: Moment, forgets: impl Fn(u64, f64) -> bool) {
        self.absent.retain(|&fingerprint, baseline| !forgets(fingerprint, baseline.value));
        if self.present_in != now.round {
            self.present.retain(|&(fingerprint, value)| !forgets(fingerprint, value));
        }
    }

    /// Starts to take the members of a body. They become the baselines.
    pub fn advance(&mut self, now: Moment) -> Advance<'_> {
        let previous_round = std::mem::replace(&mut self.present_in, now.round);
        let has_returns = !self.present.is_empty() && !now.follows_without_gap(previous_round);
        Advance { baselines: self, previous_round, taken: 0, has_returns, has_arrivals: false }
    }
}

/// Takes a body's members one by one. When it is dropped, those that it has not met are absent.
pub struct Advance<'a> {
    baselines: &'a mut Baselines,
    previous_round: RoundNumber,
    /// The first so many present members are of this body, and any others are of the previous one.
    taken: usize,
    /// Some member may be back from a gap.
    pub has_returns: bool,
    /// Some member is new.
    pub has_arrivals: bool,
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
                let known = self.baselines.absent.remove(&fingerprint);
                match known {
                    Some(known) => self.has_returns |= known.round.0 < self.baselines.present_in.0 - 1,
                    None => self.has_arrivals = true,
                }
                known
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
