//! What all jobs of a process share.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use crate::engine::Protected;
use crate::memory::MemoryLimit;

/// The process settings that concern jobs. A reload does not change them.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pub memory: MemoryLimit,
    /// With none, nothing is stored.
    pub state_dir: Option<PathBuf>,
    pub is_replica: bool,
    /// While it is set, no job starts to scrape unasked: the totals are not this process's to keep.
    pub is_standing_by: Arc<AtomicBool>,
    /// What a budget folds last.
    pub protected: Arc<Mutex<Protected>>,
}
