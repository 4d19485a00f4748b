//! What a merged counter owes after a gap, and how fast it may add that.

use super::coverage::{Coverage, Event};
use super::expected::{Range, add};
use super::groups::Group;
use super::increases::{Increase, Increases};
use super::retention::Moment;

/// What one commit brings to a merged counter.
#[derive(Clone, Copy, Default)]
pub struct Growth {
    pub on_time: Range,
    /// What members have counted in a gap in which the series was served without them.
    pub missed: Range,
}

impl Growth {
    pub fn of(
        group: &Group,
        increases: &Increases,
        last_served: Option<u64>,
        coverage: &mut Coverage,
    ) -> Growth {
        let mut growth = Growth::default();
        for member in group.members.iter().filter(|member| !member.is_newly_named) {
            let increase = increases.of(member);
            let last_seen = increases.last_seen(member);
            let range = increase.range();
            match increase {
                Increase::Exactly(amount)
                    if amount > 0.0 && last_seen.is_some() && last_served > last_seen =>
                {
                    growth.missed = add(growth.missed, range);
                }
                Increase::Uncertain(_) => {
                    growth.on_time = add(growth.on_time, range);
                    growth.missed.1 += range.1;
                }
                _ => {
                    coverage.count_if(range.0 > 0.0 && last_seen.is_some(), Event::GapAddedAtOnce);
                    growth.on_time = add(growth.on_time, range);
                }
            }
        }
        growth
    }
}

#[derive(Clone, Copy, Default)]
pub struct Debt {
    pub owed: Range,
    /// The manual's reasons for adding more than a tenth need these.
    since: Option<Moment>,
    last_increase: Option<Moment>,
    returns: u32,
}

impl Debt {
    pub fn after(self, growth: Growth, now: Moment) -> Debt {
        let has_return = growth.missed.1 > 0.0;
        let since = self.since.or(has_return.then_some(now));
        let has_grown = growth.on_time.0 > 0.0 || growth.missed.0 > 0.0;
        Debt {
            owed: add(self.owed, growth.missed),
            since,
            last_increase: if has_grown { Some(now) } else { self.last_increase.or(since) },
            returns: self.returns + u32::from(has_return),
        }
    }

    /// The most that it may owe grows by this much, which is not from a member of its own.
    pub fn may_take_over(&mut self, amount: f64, now: Moment) {
        self.owed.1 += amount;
        self.since.get_or_insert(now);
        self.last_increase.get_or_insert(now);
    }

    /// What a counter that is no bucket adds of its debt.
    pub fn payment(&self, on_time: Range, now: Moment) -> Range {
        let seconds_since = |then: Option<Moment>| then.map_or(0, |then| now.since(then).as_secs() + 1);
        let is_idle = seconds_since(self.last_increase) > 10 * 60;
        let is_overdue = seconds_since(self.since) > 12 * 3600;
        let may_flap = self.returns >= 3 && seconds_since(self.since) >= 5 * 60;
        let tenth = |increase: f64, owed: f64| owed.min(increase.max(0.0) / 10.0);
        let most =
            if is_idle || is_overdue || may_flap { self.owed.1 } else { tenth(on_time.1, self.owed.1) };
        (tenth(on_time.0, self.owed.0), most)
    }
}
