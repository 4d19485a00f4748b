//! Lifts a fold once there has been room for its series for an hour.

use super::folds::ActiveFold;
use super::{Allowed, BudgetState};
use crate::rules::{Fold, FoldReason};

const WAIT_SECONDS: u32 = 3600;

impl BudgetState {
    /// Ends a round. With `at_once`, as after a change of the rules or the budget, room need not have lasted.
    pub(super) fn lift_folds(&mut self, allowed: Allowed, now: u32, at_once: bool) {
        if self.folds.list.iter().any(|fold| fold.is_lifted) {
            self.folds.retain(|_, fold| !fold.is_lifted);
        }
        if self.folds.list.is_empty() {
            return;
        }
        let present = self.served.present();
        let distinct = self.served.distinct();
        let for_size = self.folds.list.iter().filter(|fold| is_for_size(fold));
        let folded_for_size: usize = for_size.map(need).sum();
        // They are lifted together, and chosen anew if the job is still too large.
        let may_lift_for_size = self.may_choose_anew(allowed)
            && (present + folded_for_size <= allowed.series - allowed.series / 20
                || 2 * present < self.size_when_chosen);
        let mut free = (allowed.series.saturating_sub(present) / 2)
            .min(allowed.distinct_without_churn().saturating_sub(distinct));
        for fold in &mut self.folds.list {
            let has_room = match fold.fold.reason() {
                FoldReason::Size => may_lift_for_size,
                FoldReason::Flood => free.checked_sub(need(fold)).inspect(|&rest| free = rest).is_some(),
            };
            if has_room {
                let since = *fold.room_since.get_or_insert(now);
                fold.is_lifted = now.saturating_sub(since) >= WAIT_SECONDS || (at_once && !is_for_size(fold));
            } else {
                fold.room_since = None;
                fold.arrivals = 0;
            }
            fold.is_warm = true;
        }
    }

    /// Whether a whole response of other series would still be within the three hours' count.
    pub(super) fn may_choose_anew(&self, allowed: Allowed) -> bool {
        self.served.distinct() + allowed.series - allowed.series / 10 <= allowed.distinct()
    }

    pub(super) fn lift_folds_for_size(&mut self) {
        self.folds.list.iter_mut().filter(|fold| is_for_size(fold)).for_each(|fold| fold.is_lifted = true);
    }
}

pub(super) fn is_for_size(fold: &ActiveFold) -> bool {
    fold.fold.reason() == FoldReason::Size
}

/// The most series that lifting it would add. Churn is small in each round, so an hour's arrivals count for three.
fn need(fold: &ActiveFold) -> usize {
    let metrics = if let Fold::Values(values) = &*fold.fold { values.metrics.len() } else { 0 };
    fold.series + 3 * fold.arrivals * metrics
}
