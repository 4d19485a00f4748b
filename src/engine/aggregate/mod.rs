//! Merges the staged scrapes of a round into the series that are served. Knows no text format and no clock.
//!
//! It goes one output name at a time, so that all it holds between rounds is in `counters` and in `top`:
//!
//! 1. [`inputs`] pairs each staged metric with the output metrics that it reaches. [`members`] gets the
//!    increases of its counters.
//! 2. [`top`] selects the values that keep their own series.
//! 3. [`contributions`] follows each sample's route, and files the sample under its output name.
//! 4. [`order`] sorts an output name's contributions, [`groups`] makes series of them, and [`accumulator`] does the
//!    arithmetic.
//! 5. [`families`] gathers the names into families.

mod accumulator;
mod contributions;
mod families;
mod groups;
mod inputs;
mod members;
mod order;
mod top;

use self::contributions::{Collector, Schedule};
use self::groups::Grouper;
use self::inputs::Inputs;
pub use self::members::Observer;
pub use self::top::{SavedSelection, Selections};
use super::counters::CounterState;
use super::ingest::{ReadContext, StagedScrape};
use super::output_labels::LabelTable;
use super::report::{MergeReport, Tally};
use super::snapshot::Family;

/// What a commit reads and changes.
pub struct Aggregation<'a> {
    pub context: &'a ReadContext,
    pub table: &'a mut LabelTable,
    pub counters: &'a mut CounterState,
    pub selections: &'a mut Selections,
    pub observer: Observer<'a>,
    pub has_all_targets: bool,
    pub ranks_tops: bool,
}

impl Aggregation<'_> {
    pub fn run(self, scrapes: &[&StagedScrape]) -> (Vec<Family>, MergeReport) {
        let Aggregation { context, table, counters, selections, observer, .. } = self;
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
        let mut schedule = Schedule::new(&inputs);
        let mut finished = Vec::new();
        let mut grouper = Grouper::new(&inputs, now);
        for metric in schedule.metrics() {
            let plan = &*router.plan;
            let totals = &counters.totals;
            Collector {
                plan,
                inputs: &inputs,
                table,
                totals,
                selections,
                others: &mut grouper.others,
                tally: &mut tally,
            }
            .collect(metric, &mut schedule);
            schedule.finish_after(metric, |output, contributions| {
                let name = output.name().clone();
                let mut totals = counters.totals.remove(&name).unwrap_or_default();
                table.sort();
                finished.extend(grouper.merge(output, contributions, &mut totals, table, &mut tally));
                counters.totals.extend((!totals.is_empty()).then_some((name, totals)));
            });
        }

        let used: usize = scrapes.iter().map(|scrape| scrape.used_series()).sum();
        let tracked_series = (used + counters.absent_members(now)) as u64;
        let report = MergeReport { resets: inputs.increases.resets, tracked_series, ..tally.into_report() };
        (families::gather(finished, table), report)
    }
}
