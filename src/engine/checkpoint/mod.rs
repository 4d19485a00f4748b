//! An engine's counters, selections and folds on their way to the next process. Knows no file and no network.
//!
//! A [`Checkpoint`] is the state itself, moved out of an engine. It is written and read a record at a time, so
//! it is never held twice. Only [`format_3`] and [`format_1`] say what is stored, in types of their own.

mod encoding;
mod format_1;
mod format_3;
mod read;
mod write;

use std::time::Duration;

pub use self::encoding::{DecodeError, Decoder};
use super::aggregate::Selections;
use super::budget::BudgetState;
use super::counters::CounterState;
use super::output_labels::LabelTable;
use super::retention::Timeline;
use crate::model::format_duration;

#[derive(Default)]
pub struct Checkpoint {
    pub(super) timeline: Timeline,
    /// When it was taken, on that timeline.
    pub(super) time: Duration,
    pub(super) counters: CounterState,
    pub(super) selections: Selections,
    pub(super) budget: BudgetState,
    pub(super) labels: LabelTable,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "it is too old: it was written {} ago, and members are remembered for {}",
    whole_seconds(*.age), whole_seconds(*.retention)
)]
pub struct TooOld {
    pub(super) age: Duration,
    pub(super) retention: Duration,
}

fn whole_seconds(duration: Duration) -> String {
    format_duration(Duration::from_secs(duration.as_secs()))
}

impl Checkpoint {
    /// The format that [`write_to`](Self::write_to) writes.
    pub const FORMAT: u32 = 3;

    /// For how long its engine had had no round when it was taken.
    pub fn idle_time(&self) -> Duration {
        self.timeline.idle_time(self.time)
    }

    /// Whether its engine had had no round for longer than members are remembered.
    pub fn was_abandoned(&self) -> bool {
        self.idle_time() > self.timeline.retention()
    }

    pub fn has_totals(&self) -> bool {
        !self.counters.totals.is_empty()
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.labels.bytes() + self.counters.bytes() + self.budget.bytes()
    }
}
