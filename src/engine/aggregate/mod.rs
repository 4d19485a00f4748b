//! Merges the staged scrapes of a round into the series that are served. Knows no text format and no clock.
//!
//! It goes one output name at a time, so that all it holds between rounds is in `counters` and in `top`:
//!
//! 1. [`inputs`] pairs each staged metric with the output metrics that it reaches. [`members`] gets the
//!    increases of its counters.
//! 2. [`top`] selects the values that keep their own series.
//! 3. [`contributions`] follows each sample's route and the budget's folds, and files the sample under its output
//!    name in the [`schedule`].
//! 4. [`order`] sorts an output name's contributions, and [`offer`] asks the budget for room. [`groups`] makes series
//!    of them, and [`accumulator`] does the arithmetic.
//! 5. [`families`] gathers the names into families.

mod accumulator;
mod contributions;
mod families;
mod groups;
mod inputs;
mod members;
mod offer;
mod order;
mod schedule;
mod top;

use std::sync::Arc;

use foldhash::HashSet;

use self::contributions::Collector;
use self::families::FinishedName;
use self::groups::Grouper;
use self::inputs::Inputs;
pub use self::members::Observer;
use self::order::Orders;
use self::schedule::Schedule;
pub use self::top::{SavedSelection, Selections};
use super::budget::{Folds, Gate};
use super::counters::CounterState;
use super::ingest::{ReadContext, StagedScrape};
use super::output_labels::LabelTable;
use super::report::{MergeReport, Tally};
use super::snapshot::Family;
use crate::rules::Plan;

/// What a commit reads and changes.
pub struct Aggregation<'a> {
    pub context: &'a ReadContext,
    pub table: &'a mut LabelTable,
    pub counters: &'a mut CounterState,
    pub selections: &'a mut Selections,
    pub observer: Observer<'a>,
    /// `None` without a budget.
    pub gate: Option<Gate<'a>>,
    pub has_all_targets: bool,
    pub ranks_tops: bool,
}

impl Aggregation<'_> {
    pub fn run(self, scrapes: &[&StagedScrape]) -> (Vec<Family>, MergeReport) {
        let Aggregation { context, table, counters, selections, observer, gate, .. } = self;
        let now = observer.now;
        let router = &*context.router;
        let mut inputs = Inputs::new(scrapes, context, counters, now);
        inputs.take_increases(observer, counters);
        selections.follow(router);
        if !scrapes.is_empty() {
            selections.update(&inputs, table, self.has_all_targets, self.ranks_tops);
        }
        // Without a relabel rule nothing collides, so counters that once did are served as they are again.
        if !router.relabels {
            counters.totals.values_mut().for_each(|totals| totals.collisions.clear());
        }

        let mut tally = Tally::new(router.plan.clone());
        scrapes.iter().for_each(|scrape| tally.add_read(&scrape.tally));
        let grouper = Grouper::new(&inputs, now, observer.gapless_since);
        let orders = Orders::default();
        let mut merge = Merge {
            plan: &router.plan,
            inputs: &inputs,
            table,
            counters,
            selections,
            gate,
            grouper,
            orders,
            tally,
            finished: Vec::new(),
        };
        merge.take_names(None);
        if let Some(gate) = &mut merge.gate {
            let waiting = gate.make_room(merge.table);
            if !waiting.is_empty() {
                merge.take_names(Some(&waiting.iter().map(|name| &**name).collect()));
            }
        }

        let Merge { gate, tally, finished, .. } = merge;
        let used: usize = scrapes.iter().map(|scrape| scrape.used_series()).sum();
        let report = MergeReport {
            resets: inputs.increases.resets,
            tracked_series: (used + counters.absent_members(now)) as u64,
            budget: gate.map(Gate::close).unwrap_or_default(),
            ..tally.into_report()
        };
        (families::gather(finished, table), report)
    }
}

/// The steps from 3 on.
struct Merge<'a, 'g> {
    plan: &'a Arc<Plan>,
    inputs: &'a Inputs<'a>,
    table: &'a mut LabelTable,
    counters: &'a mut CounterState,
    selections: &'a mut Selections,
    gate: Option<Gate<'g>>,
    grouper: Grouper<'a>,
    orders: Orders,
    tally: Tally,
    finished: Vec<FinishedName>,
}

impl Merge<'_, '_> {
    /// Takes all output names, or those that have waited for the budget.
    fn take_names(&mut self, waiting: Option<&HashSet<&str>>) {
        let Merge { plan, inputs, table, counters, selections, gate, grouper, orders, tally, finished } =
            self;
        let mut no_folds = Folds::default();
        // The series that go in have been counted the first time.
        let mut counted_again = waiting.map(|_| Tally::new(plan.clone()));
        let is_wanted = |name: &str| waiting.is_none_or(|waiting| waiting.contains(name));
        let folds = gate.as_mut().map_or(&mut no_folds, Gate::folds);
        let mut schedule = Schedule::new(inputs, folds, is_wanted);
        for metric in schedule.metrics() {
            Collector {
                plan,
                inputs,
                table,
                totals: &counters.totals,
                selections,
                others: &mut grouper.others,
                folds: gate.as_mut().map_or(&mut no_folds, Gate::folds),
                tally: counted_again.as_mut().unwrap_or(tally),
            }
            .collect(metric, &mut schedule);
            schedule.finish_after(metric, |output, contributions, folds| {
                if let Some(output) = output {
                    table.sort();
                    let name = output.name().clone();
                    let order = orders.of(contributions, table);
                    if gate.as_mut().is_some_and(|gate| {
                        !offer::is_admitted(gate, &name, contributions, order, inputs, table)
                    }) {
                        return;
                    }
                    let mut totals = counters.totals.remove(&name).unwrap_or_default();
                    finished.extend(grouper.merge(output, contributions, order, &mut totals, table, tally));
                    counters.totals.extend((!totals.is_empty()).then_some((name, totals)));
                }
                gate.iter_mut().for_each(|gate| gate.folds().count(&folds));
            });
        }
    }
}
