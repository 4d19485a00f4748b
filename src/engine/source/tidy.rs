//! What happens to a source around a read: starting, finishing, and forgetting what has gone away.

use std::sync::Arc;

use super::Source;
use super::sets::GONE;
use super::stage::count_unstaged;
use super::ways::Ways;
use crate::engine::Router;
use crate::engine::rounds::Round;

/// Caches are compacted once this share of them is dead, which keeps the cost for each removal constant.
const DEAD_ONE_IN: usize = 5;

impl Source {
    pub(super) fn start_read(&mut self, router: &Arc<Router>) {
        self.unstage();
        self.reads += 1;

        if !self.router.as_ref().is_some_and(|own| Arc::ptr_eq(own, router)) {
            self.router = Some(router.clone());
            self.forget_routes();
        }
        self.classes.iter_mut().flat_map(|ways| &mut ways.routes).for_each(|known| known.unstaged = 0);
        self.unstaged.clear();
        self.unstaged.resize(router.plan.rules.len(), 0);
        self.budget.join(&router.tracked);
        self.budget.restart(self.absent);
    }

    /// Gives the number of duplicates.
    pub(super) fn finish_read(&mut self, router: &Router) -> u64 {
        self.headers.finish_read();
        let mut marks = vec![GONE; self.sets.len()];
        let mut duplicates = 0;
        self.staged_series = 0;
        for &number in &self.opened {
            let column = &mut self.columns[number as usize];
            let ways = &self.classes[column.class as usize];
            if let Some(rule) = column.dropped_by {
                self.unstaged[rule as usize] += column.dropped;
            }
            if !column.texts.is_empty() {
                column.add_sinks(router, ways);
                duplicates += column.remove_duplicates(ways, &self.sets, &mut marks, number);
                self.staged_series += column.texts.len();
            }
        }
        for known in self.classes.iter().flat_map(|ways| &ways.routes).filter(|known| known.unstaged > 0) {
            count_unstaged(&mut self.unstaged, router, &known.route, (0.0, known.unstaged));
        }
        self.staged = true;
        duplicates
    }

    /// Throws away what the last read staged, and all that it added to the caches.
    pub fn discard(&mut self) {
        let staged: usize = self.columns.iter().map(|column| column.texts.len()).sum();
        self.unstage();
        if staged > 0 {
            // A second time, to give back the room that a refused body took.
            self.columns.iter_mut().for_each(|column| column.unstage());
        }
        self.headers = Default::default();
        self.budget.settle(self.budget.share().min(self.tracked));
        // The next scrape is most likely the last whole one again, with which this read shares its start.
        let (whole, known_texts, known_columns) = (self.merged_read, self.merged_texts, self.merged_columns);
        self.compact(
            |number, seen| whole > 0 && seen >= whole && number < known_texts,
            |number, seen| whole > 0 && seen >= whole && number < known_columns,
        );
    }

    /// Forgets the members that have been away too long. Call before [`Source::take_increases`].
    pub(in crate::engine) fn age(&mut self, round: Round) {
        if self.absent == 0 && round.remembers(self.merged_round) {
            return;
        }
        for column in self.columns.iter_mut().filter(|column| !column.baselines.is_empty()) {
            let before = column.baselines.len();
            column.baselines.retain(|baseline| round.remembers(baseline.round));
            self.absent = self.absent.saturating_sub(before - column.baselines.len());
            column.baselines.shrink_to(2 * column.baselines.len());
        }
    }

    /// Gives the number of series that the source now tracks.
    pub(in crate::engine) fn end_round(&mut self, round: Round) -> usize {
        if self.staged {
            self.absent =
                self.columns.iter().map(|column| column.baselines.len()).sum::<usize>() - self.present;
            self.tracked = self.staged_series + self.absent;
            (self.merged_read, self.merged_round) = (self.reads, round.number);
            self.unstage();
            let read = self.reads;
            self.compact(|_, seen| seen == read, |_, seen| seen == read);
            (self.merged_texts, self.merged_columns) = (self.sets.len(), self.columns.len());
        } else if !round.remembers(self.merged_round) {
            (self.merged_read, self.tracked) = (0, 0);
            self.discard();
        }
        self.budget.settle(self.tracked);
        self.tracked
    }

    fn unstage(&mut self) {
        self.staged = false;
        for number in self.opened.drain(..) {
            self.columns[number as usize].unstage();
        }
    }

    fn forget_routes(&mut self) {
        self.classes.clear();
        self.class_numbers.clear();
        for column in &mut self.columns {
            column.class = GONE;
        }
    }

    /// Removes the texts and the columns that are not live by their number and last read, if enough is dead.
    /// Baselines always stay. Nothing is staged.
    fn compact(&mut self, live_text: impl Fn(usize, u32) -> bool, live_column: impl Fn(usize, u32) -> bool) {
        let worth_it = |live: usize, all: usize| (all - live) * DEAD_ONE_IN > all;
        let is_live = |(number, column): (usize, &super::Column)| {
            live_column(number, column.seen) || !column.baselines.is_empty()
        };
        let live: Vec<bool> = self.columns.iter().enumerate().map(is_live).collect();
        if worth_it(live.iter().filter(|&&live| live).count(), live.len()) {
            let mut live = live.into_iter();
            self.columns.retain(|_| live.next().unwrap_or(true));
            self.columns.shrink_to_fit();
            self.columns.iter_mut().for_each(|column| (column.next, column.next_other) = (GONE, GONE));
            self.column_numbers =
                (self.columns.iter().zip(0..)).map(|(it, number)| (it.name.clone().into(), number)).collect();
            // Classes and lanes can belong to single names.
            self.forget_routes_if_names_own_them();
        }

        let mut marked: Vec<bool> =
            self.sets.texts.iter().enumerate().map(|(number, text)| live_text(number, text.seen)).collect();
        let has_dead =
            |marked: &[bool]| worth_it(marked.iter().filter(|&&marked| marked).count(), marked.len());
        if !has_dead(&marked) {
            return;
        }
        for baseline in self.columns.iter().flat_map(|column| &column.baselines) {
            marked[baseline.set as usize] = true;
        }
        self.sets.mark_dependencies(&mut marked);
        if !has_dead(&marked) {
            return;
        }
        let texts = self.sets.retain(&marked);
        self.merged_texts = texts.iter().take(self.merged_texts).filter(|&&text| text != GONE).count();
        self.classes.iter_mut().for_each(|ways| ways.retain(&texts));
        for baseline in self.columns.iter_mut().flat_map(|column| &mut column.baselines) {
            baseline.set = texts[baseline.set as usize];
        }
        self.forget_routes_if_names_own_them();
    }

    /// Rules that make names out of label values leave a lane behind for each value, and rules that read
    /// names leave a class behind for each name. Starting afresh is the one way to be rid of those.
    fn forget_routes_if_names_own_them(&mut self) {
        let stale_lanes = |ways: &Ways| ways.lanes.list.len() > 64 + 4 * ways.len();
        if self.classes.len() > 64 + 2 * self.columns.len() || self.classes.iter().any(stale_lanes) {
            self.forget_routes();
        }
    }
}
