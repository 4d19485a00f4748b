//! What all jobs of a process share.

use std::path::PathBuf;

use crate::memory::MemoryLimit;

/// The process settings that concern jobs. A reload does not change them.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pub memory: MemoryLimit,
    /// With none, nothing is stored.
    pub state_dir: Option<PathBuf>,
}
