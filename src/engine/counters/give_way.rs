//! The absent members and totals that give way when memory is short, oldest first.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::CounterState;
use crate::engine::output_labels::LabelTable;
use crate::engine::retention::{Moment, RoundNumber};

/// Says what may be forgotten early, by the round that last saw it.
pub struct Expendable {
    /// What the last few rounds saw is needed.
    recent: Moment,
    /// The last round of each target that is down. Its members will need the room again, so forgetting them
    /// would only lose their increase.
    awaited: HashSet<RoundNumber>,
    /// About what one total keeps alive in the table of labels.
    label_bytes: usize,
}

impl Expendable {
    fn has(&self, round: RoundNumber) -> bool {
        !self.recent.remembers(round) && !self.awaited.contains(&round)
    }
}

impl CounterState {
    /// `down` are the addresses of the targets whose scrape failed.
    pub fn expendable(&self, now: Moment, down: &HashSet<String>, labels: &LabelTable) -> Expendable {
        let totals: usize = self.totals.values().map(|totals| totals.series.len()).sum();
        let label_bytes = labels.bytes() / totals.max(labels.entry_count()).max(1);
        let down = down.iter().filter_map(|address| self.baselines.get(address.as_str()));
        let awaited = down.filter_map(|target| target.last_round()).collect();
        Expendable { recent: now.last_rounds(), awaited, label_bytes }
    }

    pub fn expendable_bytes(&self, expendable: &Expendable) -> usize {
        let mut sum = 0;
        self.for_each_expendable(expendable, |_, bytes| sum += bytes);
        sum
    }

    /// Forgets the oldest of what is expendable, until at most `room` bytes of it are left.
    pub fn give_way(&mut self, expendable: &Expendable, room: usize) {
        let mut by_round: BTreeMap<RoundNumber, usize> = BTreeMap::new();
        self.for_each_expendable(expendable, |round, bytes| *by_round.entry(round).or_default() += bytes);
        let mut kept = 0;
        let newest_lost = by_round.into_iter().rev().find(|(_, bytes)| {
            kept += bytes;
            kept > room
        });
        let Some((newest_lost, _)) = newest_lost else { return };
        self.retain(|round| round > newest_lost || !expendable.has(round));
        for baselines in self.baselines.values_mut().flat_map(|target| target.by_name.values_mut()) {
            baselines.absent.shrink_to_fit();
        }
        self.totals.values_mut().for_each(|totals| totals.series.shrink_to_fit());
    }

    fn for_each_expendable(&self, expendable: &Expendable, mut visit: impl FnMut(RoundNumber, usize)) {
        let mut visit = |round, bytes| {
            if expendable.has(round) {
                visit(round, bytes);
            }
        };
        for baselines in self.baselines.values().flat_map(|target| target.by_name.values()) {
            visit(baselines.present_in, size_of_val(&baselines.present[..]));
            let each = baselines.absent_bytes() / baselines.absent.len().max(1);
            baselines.absent.values().for_each(|baseline| visit(baseline.round, each));
        }
        for totals in self.totals.values() {
            let each = totals.series_bytes() / totals.series.len().max(1) + expendable.label_bytes;
            totals.series.values().for_each(|total| visit(total.last_member, each));
        }
    }
}
