//! Holds a job to its budget. It sees which series each output name would have, and merges nothing itself.
//!
//! In a round, `aggregate` offers each name to the [`Gate`] before it merges it. A name with no new series, or only a
//! few, is merged at once. The others wait until all names have been seen. If they do not fit then, [`choose`] adds
//! folds, and `aggregate` takes those names again, under the new [`folds`].
//!
//! [`served`] counts the series of the last three hours, and [`lifting`] says when a fold ends.

mod choose;
mod folds;
mod gate;
mod lifting;
mod report;
mod served;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use self::folds::{ActiveFold, Destination, Folds, NameFolds};
pub use self::gate::{Gate, Offer, Terms};
pub use self::report::{BudgetReport, Finding, TooSmall};
use self::served::Served;
pub use self::served::{ALWAYS, ServedName};
use super::output_labels::Marks;

/// The names that the store's own rules read.
pub type Protected = Arc<BTreeSet<String>>;

/// All that one round leaves for the next.
#[derive(Default)]
pub struct BudgetState {
    pub folds: Folds,
    pub served: Served,
    /// Of the rules and the budget that `served` is from.
    pub rules_hash: u64,
    /// How many targets the last round had read.
    pub targets: usize,
    /// When the folds for size were chosen: how many series they left, and the hash of the protected names.
    pub size_when_chosen: usize,
    pub protected_hash: u64,
}

impl BudgetState {
    pub fn bytes(&self) -> usize {
        self.folds.bytes() + self.served.bytes()
    }

    /// Call it after all others have marked their labels.
    pub fn sweep(&mut self, marks: &mut Marks) {
        marks.extend(self.served.output_labels());
        self.folds.sweep(marks);
    }
}

/// What a budget allows in one round, without promprune's own series.
#[derive(Clone, Copy)]
struct Allowed {
    /// In a response without a fold.
    unfolded: usize,
    /// In a response that also has the findings.
    series: usize,
}

impl Allowed {
    /// In any three hours.
    fn distinct(self) -> usize {
        2 * self.series - self.series / 10
    }

    /// Beyond that, for the series of `__other__`. The rest is for promprune's own series, which come and go too.
    fn distinct_of_folds(self) -> usize {
        self.series / 12
    }

    /// From here on churn is folded, so that other new series still find room.
    fn distinct_without_churn(self) -> usize {
        2 * self.series - self.series / 5
    }
}
