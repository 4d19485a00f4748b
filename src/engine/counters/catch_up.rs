//! How fast a total adds the increase that it missed during a gap.
//!
//! While some members are absent, the others keep a series alive, so Prometheus takes its rate for known. Adding
//! all that the absent ones counted in one step would read as a spike. So the series *owes* that amount, and adds
//! a tenth to each later increase until it has caught up. Two cases need more than that:
//!
//! - A series that has gone quiet would never catch up. It then goes on at a tenth of the missed rate.
//! - A target that fails again and again makes the debt grow faster than a tenth can pay it. What is owed then
//!   stands in for the members that are missing.

use crate::engine::output_labels::OutputLabels;
use crate::engine::retention::{LONGEST_GAP, Moment};

/// By how much catching up may lift a rate.
const LIFT: f64 = 0.1;
/// A series with no increase for this many seconds is idle.
const IDLE_AFTER: u32 = 10 * 60;
/// With steady traffic the longest gap is made up in 10 hours. After this many seconds, traffic is too low for that.
const OVERDUE_AFTER: u32 = 12 * 3600;
/// Members *flap* if they return from so many gaps within a period of so many seconds.
const FLAPPING_RETURNS: u8 = 3;
const PERIOD: u32 = 5 * 60;

/// What a member counted during a gap in which its series was served without it.
#[derive(Clone, Copy)]
pub struct Missed {
    pub amount: f64,
    pub gap_seconds: f32,
}

/// What one round brings to one series.
#[derive(Clone, Copy)]
pub struct Growth<'a> {
    /// The part that is added at once.
    pub on_time: f64,
    pub missed: &'a [Missed],
    pub members: u32,
}

impl Growth<'_> {
    pub fn sum(&self) -> f64 {
        self.missed.iter().fold(self.on_time, |sum, missed| sum + missed.amount)
    }
}

/// A series that is behind its total. An outage can leave one for each total, so the numbers are small.
///
/// Times are whole seconds on the engine's timeline, and rates are per second.
#[derive(Clone, Copy)]
pub struct CatchUp {
    /// What the series shows. The rest of the total is owed.
    pub served: f64,
    /// Under a `top`, the series of `__other__`, which takes the debt over if this one loses its name.
    pub other: Option<OutputLabels>,
    pub owed_since: u32,
    pub last_increase_at: u32,
    /// The length of the gaps that the debt is from.
    pub gap_seconds: f32,
    /// The least that is added once the series is idle or overdue.
    pub least_rate: f32,
    pub flapping: Flapping,
}

/// Counts returns from gaps, period by period.
#[derive(Clone, Copy, Default)]
pub struct Flapping {
    pub period_start: u32,
    pub returns: u8,
    /// What all members have counted in this period, as far as that is known.
    pub counted: f32,
    /// Their rate in the last period if they flapped in it, and otherwise 0.
    pub rate: f32,
    /// How many members there were at the last return.
    pub members: u32,
    /// What hasty rounds have added since the last round that was not hasty.
    pub added_early: f32,
}

impl CatchUp {
    pub fn new(served: f64, now: Moment) -> CatchUp {
        CatchUp {
            served,
            other: None,
            owed_since: now.seconds(),
            last_increase_at: now.seconds(),
            gap_seconds: 0.0,
            least_rate: 0.0,
            flapping: Flapping { period_start: now.seconds(), ..Flapping::default() },
        }
    }

    /// Takes in a round that has brought the total to `total`. Gives the share of the debt that may be paid now.
    pub fn grow(&mut self, growth: Growth, total: f64, now: Moment) -> f64 {
        self.served = total.min(self.served + growth.on_time);
        let owed = total - self.served;
        if growth.sum() != 0.0 {
            self.last_increase_at = now.seconds();
        }
        if let Some(gap) = growth.missed.iter().map(|missed| missed.gap_seconds).reduce(f32::max) {
            self.note_gap(gap, owed, now);
        }
        self.flapping.count(growth, now);

        let on_time = growth.on_time.max(0.0);
        let seconds = now.since_last_round.as_secs_f64();
        let mut payment = on_time * LIFT;
        let added = f64::from(self.flapping.added_early) + on_time + payment;
        self.flapping.added_early = if seconds == 0.0 { added as f32 } else { 0.0 };
        if !growth.missed.is_empty() || growth.members < self.flapping.members {
            payment += (f64::from(self.flapping.rate) * seconds * (1.0 + LIFT) - added).max(0.0);
        }
        let is_idle = now.seconds().saturating_sub(self.last_increase_at) > IDLE_AFTER;
        if is_idle || now.seconds().saturating_sub(self.owed_since) > OVERDUE_AFTER {
            payment = payment.max(f64::from(self.least_rate) * seconds);
        }
        if payment < owed { payment / owed } else { 1.0 }
    }

    /// `owed` includes what the gap has added.
    pub fn note_gap(&mut self, seconds: f32, owed: f64, now: Moment) {
        if self.gap_seconds == 0.0 {
            self.owed_since = now.seconds();
        }
        self.gap_seconds = (self.gap_seconds + seconds.max(1.0)).min(LONGEST_GAP.as_secs_f32());
        self.least_rate = (owed * LIFT) as f32 / self.gap_seconds;
    }

    /// Pays this share of the debt, and enough to show `at_least`. It never passes `total`.
    pub fn pay(&mut self, share: f64, at_least: f64, total: f64) {
        // In this form, rounding cannot put one bucket above the next.
        let paid = self.served * (1.0 - share) + total * share;
        self.served = paid.max(self.served).max(at_least).min(total);
        if self.served == total {
            self.gap_seconds = 0.0;
        }
    }

    /// Nothing is owed, and no member has been absent lately.
    pub fn is_over(&self, total: f64) -> bool {
        self.served == total && self.flapping.returns == 0 && self.flapping.rate == 0.0
    }
}

impl Flapping {
    fn count(&mut self, growth: Growth, now: Moment) {
        if !growth.missed.is_empty() {
            self.returns = self.returns.saturating_add(1);
            self.members = growth.members;
        }
        let elapsed = now.seconds().saturating_sub(self.period_start);
        if elapsed == 0 {
            return;
        }
        let in_period =
            |missed: &Missed| missed.amount as f32 * (elapsed as f32 / missed.gap_seconds).min(1.0);
        self.counted += growth.on_time as f32 + growth.missed.iter().map(in_period).sum::<f32>();
        if elapsed >= PERIOD {
            let rate = if self.returns >= FLAPPING_RETURNS { self.counted / elapsed as f32 } else { 0.0 };
            *self = Flapping { period_start: now.seconds(), returns: 0, counted: 0.0, rate, ..*self };
        }
    }
}
