//! The memory that a query or a compaction may take, and whether it may go on.

use std::cell::{Cell, RefCell};

use tokio_util::sync::CancellationToken;

use super::error::ReadError;
use crate::memory::{MemoryLimit, Priority, SpareShare};

/// The share changes by this much at a time.
const STEP: usize = 64 << 10;

/// It gives way to scrapes, and to recording.
pub struct Allowance {
    share: RefCell<SpareShare>,
    held: Cell<usize>,
    limit: usize,
    cancellation: CancellationToken,
}

/// A part of an allowance. Dropping it gives the part back.
pub struct Charge<'a> {
    allowance: &'a Allowance,
    bytes: usize,
}

impl Allowance {
    pub fn new(memory: &MemoryLimit, limit: usize, cancellation: CancellationToken) -> Allowance {
        let share = memory.spare_share(Priority::Low).into();
        Allowance { share, held: Cell::new(0), limit, cancellation }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn charge(&self) -> Charge<'_> {
        Charge { allowance: self, bytes: 0 }
    }

    /// Fails if the work has been stopped, or if its memory is needed for something else.
    pub fn check(&self) -> Result<(), ReadError> {
        let share = self.share.borrow();
        if self.cancellation.is_cancelled() {
            Err(ReadError::Stopped)
        } else if share.must_give_way() {
            Err(ReadError::NoMemory(share.limit().to_string()))
        } else {
            Ok(())
        }
    }

    /// Gives back all that was [kept](Charge::keep).
    pub fn clear(&mut self) {
        self.shrink_to(0);
    }

    fn grow_to(&self, bytes: usize) -> Result<(), ReadError> {
        let mut share = self.share.borrow_mut();
        if bytes > self.limit {
            return Err(ReadError::TooLarge);
        }
        if bytes > share.size() && share.try_resize(bytes.next_multiple_of(STEP)).is_err() {
            return Err(ReadError::NoMemory(share.limit().to_string()));
        }
        self.held.set(bytes);
        Ok(())
    }

    fn shrink_to(&self, bytes: usize) {
        self.held.set(bytes);
        self.share.borrow_mut().resize(bytes.next_multiple_of(STEP));
    }
}

impl Charge<'_> {
    pub fn add(&mut self, bytes: usize) -> Result<(), ReadError> {
        self.set(self.bytes.saturating_add(bytes))
    }

    pub fn set(&mut self, bytes: usize) -> Result<(), ReadError> {
        let held = (self.allowance.held.get() - self.bytes).saturating_add(bytes);
        if bytes > self.bytes {
            self.allowance.grow_to(held)?;
        } else if bytes < self.bytes {
            self.allowance.shrink_to(held);
        }
        self.bytes = bytes;
        Ok(())
    }

    /// Leaves the part charged for as long as the allowance lasts.
    pub fn keep(mut self) {
        self.bytes = 0;
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.allowance.shrink_to(self.allowance.held.get() - self.bytes);
    }
}
