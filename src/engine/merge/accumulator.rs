//! The arithmetic of each merge, within one round.

use crate::engine::routing::Sink;
use crate::rules::Merge;

/// A merge, as it works on the numbers of one round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    #[default]
    Sum,
    /// Sums the members' increases.
    Increase,
    Min,
    Max,
    Mean,
    Count,
    /// The series can be served alone, but not merged.
    None,
}

impl Operation {
    #[inline]
    pub fn of(sink: &Sink) -> Operation {
        match sink.merge {
            Some(Merge::Counter) if sink.takes_increases => Operation::Increase,
            Some(Merge::Counter | Merge::Sum) => Operation::Sum,
            Some(Merge::Min) => Operation::Min,
            Some(Merge::Max) => Operation::Max,
            Some(Merge::Mean { .. }) => Operation::Mean,
            Some(Merge::Count) => Operation::Count,
            None => Operation::None,
        }
    }
}

/// What one staged series brings to a merge.
#[derive(Clone, Copy)]
pub struct Member {
    pub value: f64,
    /// NaN for a new member.
    pub increase: f64,
    pub weight: f64,
    /// The value stands for "unknown".
    pub skipped: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Accumulator {
    /// While nothing is counted: the first value that was skipped.
    value: f64,
    /// The sum of the weights. While it is 0, `value` is a plain sum.
    weight: f64,
    counted: u32,
    pub members: u32,
}

impl Accumulator {
    #[inline]
    pub fn add(&mut self, operation: Operation, member: Member) {
        let Member { value, increase, weight, skipped } = member;
        self.members += 1;
        if operation == Operation::Increase {
            self.value += if increase.is_nan() { 0.0 } else { increase };
            return;
        }
        if skipped {
            if self.members == 1 {
                self.value = value;
            }
            return;
        }
        self.counted += 1;
        let first = self.counted == 1;
        self.value = match operation {
            Operation::Mean if weight > 0.0 => {
                let weighted = if self.weight > 0.0 { self.value } else { 0.0 };
                self.weight += weight;
                weighted + value * weight
            }
            Operation::Mean if self.weight > 0.0 => self.value,
            _ if first => value,
            Operation::Min => self.value.min(value),
            Operation::Max => self.value.max(value),
            _ => self.value + value,
        };
    }

    #[inline]
    pub fn result(&self, operation: Operation) -> f64 {
        match operation {
            Operation::Count => self.members.into(),
            Operation::Mean if self.weight > 0.0 => self.value / self.weight,
            Operation::Mean if self.counted > 0 => self.value / f64::from(self.counted),
            _ => self.value,
        }
    }
}
