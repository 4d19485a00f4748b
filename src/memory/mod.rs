//! The bound on the whole process's memory. Knows nothing of what the memory is for.
//!
//! Whatever can grow holds a [`Share`] of the [`MemoryLimit`], and asks before it grows. What can give way holds a
//! [`SpareShare`] of the rest.

mod account;
mod allocator;
mod limit;
mod quota;
mod reservation;
mod spare;
mod system;

pub use account::{Account, Charge};
pub use allocator::{release_free_memory, tune_allocator};
pub use limit::MemoryLimit;
pub use quota::{OverQuota, Quota, Share};
pub use reservation::{NoRoom, Reservation};
pub use spare::{Evictable, Priority, SpareShare};
pub use system::available;
