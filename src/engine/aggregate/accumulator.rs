//! The arithmetic of each merge, within one round.
//!
//! A new merge starts as a variant of [`Merge`], with its word in `rules/schema.rs` and `rules/compile/values.rs`. The
//! compiler then asks for its [`Operation`] here, and for what it means to the query check.

use crate::engine::counters::Increase;
use crate::rules::Merge;

/// A merge, as it works on the numbers of one round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Sum,
    /// Sums the members' increases.
    Increase,
    Min,
    Max,
    Mean,
    Count,
}

impl Operation {
    /// Without `takes_increases`, a counter is a plain sum.
    pub fn of(merge: &Merge, takes_increases: bool) -> Operation {
        match merge {
            Merge::Counter if takes_increases => Operation::Increase,
            Merge::Counter | Merge::Sum => Operation::Sum,
            Merge::Min => Operation::Min,
            Merge::Max => Operation::Max,
            Merge::Mean { .. } => Operation::Mean,
            Merge::Count => Operation::Count,
        }
    }
}

/// What one sample brings to a merge.
#[derive(Clone, Copy)]
pub struct Operand {
    pub value: f64,
    pub increase: Increase,
    /// 0 if it has none.
    pub weight: f64,
    /// The value stands for "unknown".
    pub is_skipped: bool,
}

#[derive(Clone, Copy)]
pub struct Accumulator {
    pub operation: Operation,
    pub members: u32,
    /// The members that are not skipped.
    counted: u32,
    /// The sum, the least or the greatest of what is counted.
    value: f64,
    weighted_sum: f64,
    weights: f64,
    /// What a group shows if nothing is counted.
    first_skipped: Option<f64>,
}

impl Accumulator {
    pub fn new(operation: Operation) -> Accumulator {
        Accumulator {
            operation,
            members: 0,
            counted: 0,
            value: 0.0,
            weighted_sum: 0.0,
            weights: 0.0,
            first_skipped: None,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, Operand { value, increase, weight, is_skipped }: Operand) {
        self.members += 1;
        if is_skipped {
            self.first_skipped.get_or_insert(value);
            return;
        }
        self.counted += 1;
        self.value = match self.operation {
            Operation::Increase => self.value + increase.amount().unwrap_or(0.0),
            _ if self.counted == 1 => value,
            Operation::Min => self.value.min(value),
            Operation::Max => self.value.max(value),
            Operation::Sum | Operation::Mean | Operation::Count => self.value + value,
        };
        if weight > 0.0 {
            self.weighted_sum += value * weight;
            self.weights += weight;
        }
    }

    /// The fast path of a sum. False if it has added nothing, because some value is NaN and must be skipped.
    #[inline(always)]
    pub fn add_to_sum(&mut self, values: &[f64]) -> bool {
        debug_assert_eq!(self.operation, Operation::Sum);
        let sum = values.iter().fold(self.value, |sum, value| sum + value);
        if !sum.is_nan() {
            self.value = sum;
            self.members += values.len() as u32;
            self.counted += values.len() as u32;
        }
        !sum.is_nan()
    }

    pub fn has_known_value(&self) -> bool {
        self.counted > 0
    }

    #[inline]
    pub fn result(&self) -> f64 {
        match (self.operation, self.first_skipped) {
            (Operation::Count, _) => self.members.into(),
            (Operation::Increase, _) => self.value,
            (_, Some(skipped)) if self.counted == 0 => skipped,
            (Operation::Mean, _) if self.weights > 0.0 => self.weighted_sum / self.weights,
            (Operation::Mean, _) => self.value / f64::from(self.counted),
            (Operation::Sum | Operation::Min | Operation::Max, _) => self.value,
        }
    }
}
