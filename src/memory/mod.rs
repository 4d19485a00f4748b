//! The bound on the whole process's memory. Knows nothing of what the memory is for.
//!
//! Whatever can grow holds a [`Share`] of the [`MemoryLimit`], and asks before it grows.

mod account;
mod allocator;
mod limit;
mod quota;
mod system;

pub use account::{Account, Charge};
pub use allocator::{release_free_memory, tune_allocator};
pub use limit::MemoryLimit;
pub use quota::{OverQuota, Quota, Share};
pub use system::available;
