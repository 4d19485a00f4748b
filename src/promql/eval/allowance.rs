//! The memory that one evaluation holds, and whether it may go on.

use std::cell::{Cell, RefCell};

use tokio_util::sync::CancellationToken;

use super::Options;
use crate::memory::{Priority, SpareShare};
use crate::promql::error::{EvalError, Evaluated};

const MAX_BYTES: usize = 1 << 30;
/// The share is shared with other threads, so it is not resized for every row.
const SHARE_STEP: usize = 64 << 10;
/// About a millisecond of work.
const VALUES_BETWEEN_CHECKS: usize = 1 << 16;

pub struct Allowance {
    share: RefCell<SpareShare>,
    cancellation: CancellationToken,
    limit: usize,
    held: Cell<usize>,
    /// The part of `held` that is in the answer.
    in_answer: Cell<usize>,
    /// The part of `held` that fewer steps at a time would make smaller.
    in_rows: Cell<usize>,
    /// A bound on `in_rows`, while the slice can still be made smaller.
    pub slice_limit: Cell<Option<usize>>,
    unchecked_values: Cell<usize>,
}

impl Allowance {
    pub fn new(options: &Options) -> Allowance {
        Allowance {
            share: RefCell::new(options.memory.spare_share(Priority::Low)),
            cancellation: options.cancellation.clone(),
            limit: MAX_BYTES.min(options.memory.bytes() / 4),
            held: Cell::new(0),
            in_answer: Cell::new(0),
            in_rows: Cell::new(0),
            slice_limit: Cell::new(None),
            unchecked_values: Cell::new(VALUES_BETWEEN_CHECKS),
        }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// A charge of 0 bytes.
    pub fn charge(&self) -> Charge<'_> {
        Charge { allowance: self, bytes: 0, in_rows: 0 }
    }

    /// Counts the values that are looked at. Now and then it checks that the query is still wanted, and that no
    /// scrape needs its memory.
    #[inline]
    pub fn work(&self, values: usize) -> Evaluated {
        self.unchecked_values.set(self.unchecked_values.get().saturating_add(values).saturating_add(1));
        if self.unchecked_values.get() < VALUES_BETWEEN_CHECKS { Ok(()) } else { self.check() }
    }

    #[cold]
    fn check(&self) -> Evaluated {
        self.unchecked_values.set(0);
        let share = self.share.borrow();
        if self.cancellation.is_cancelled() {
            Err(EvalError::Canceled)
        } else if share.must_give_way() {
            Err(EvalError::NoMemory(share.limit().to_string()))
        } else {
            Ok(())
        }
    }

    /// For memory that is held until the answer is dropped.
    pub fn add_to_answer(&self, bytes: usize) -> Evaluated {
        self.hold(bytes)?;
        self.in_answer.set(self.in_answer.get() + bytes);
        Ok(())
    }

    pub fn into_share_for_answer(self) -> SpareShare {
        let mut share = self.share.into_inner();
        share.resize(self.in_answer.get());
        share
    }

    fn hold(&self, bytes: usize) -> Evaluated {
        let held = self.held.get().saturating_add(bytes);
        let mut share = self.share.borrow_mut();
        if held > self.limit {
            return Err(EvalError::TooLarge { limit: self.limit });
        }
        if held > share.size() && share.try_resize(held + SHARE_STEP).is_err() {
            return Err(EvalError::NoMemory(share.limit().to_string()));
        }
        self.held.set(held);
        Ok(())
    }
}

/// Dropping it gives the memory back.
pub struct Charge<'a> {
    allowance: &'a Allowance,
    bytes: usize,
    in_rows: usize,
}

impl Charge<'_> {
    /// Asks for memory that does not depend on the number of steps, such as that of labels.
    pub fn add(&mut self, bytes: usize) -> Evaluated {
        self.allowance.hold(bytes)?;
        self.bytes += bytes;
        Ok(())
    }

    /// Asks for memory for a `T` at each of so many steps.
    pub fn add_steps<T>(&mut self, steps: usize) -> Evaluated {
        let bytes = steps.saturating_mul(size_of::<T>());
        let in_rows = self.allowance.in_rows.get().saturating_add(bytes);
        if self.allowance.slice_limit.get().is_some_and(|limit| in_rows > limit) {
            return Err(EvalError::SliceTooLarge);
        }
        self.add(bytes)?;
        self.allowance.in_rows.set(in_rows);
        self.in_rows += bytes;
        Ok(())
    }

    /// A value for each step.
    pub fn row<T: Clone>(&mut self, value: T, steps: usize) -> Evaluated<Vec<T>> {
        self.add_steps::<T>(steps)?;
        Ok(vec![value; steps])
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.allowance.held.update(|held| held - self.bytes);
        self.allowance.in_rows.update(|in_rows| in_rows - self.in_rows);
    }
}
