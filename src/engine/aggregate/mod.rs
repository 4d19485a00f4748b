//! Merges the staged scrapes of a round into the series that are served. Knows no text format and no clock.
//!
//! It goes one output name at a time, so that all it holds between rounds is in `counters` and in `top`:
//!
//! 1. [`inputs`] pairs each staged metric with the output metrics that it reaches, and gets counters' increases.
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
mod order;
mod top;

use self::contributions::{Collector, Schedule};
use self::groups::Grouper;
use self::inputs::Inputs;
pub use self::top::{SavedSelection, Selections};
use super::counters::CounterState;
use super::ingest::{ReadContext, StagedScrape};
use super::output_labels::LabelTable;
use super::report::{MergeReport, Tally};
use super::retention::Moment;
use super::snapshot::Family;

/// Whether a commit has all that its round will get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// Every target that was asked has been read.
    AllTargets,
    SomeTargetsDown,
    /// Some targets are still being read, and another commit will follow.
    Early,
}

/// What a commit reads and changes.
pub struct Aggregation<'a> {
    pub context: &'a ReadContext,
    pub table: &'a mut LabelTable,
    pub counters: &'a mut CounterState,
    pub selections: &'a mut Selections,
    pub now: Moment,
}

impl Aggregation<'_> {
    pub fn run(self, scrapes: &mut [StagedScrape], coverage: Coverage) -> (Vec<Family>, MergeReport) {
        let Aggregation { context, table, counters, selections, now } = self;
        let router = &*context.router;
        let inputs = Inputs::take_increases_of(scrapes, context, counters, now);
        selections.follow(router);
        if !scrapes.is_empty() {
            match coverage {
                Coverage::Early => selections.keep(&inputs, table),
                _ => selections.update(&inputs, table, coverage == Coverage::AllTargets),
            }
        }
        // Without a relabel rule nothing collides, so counters that once did are served as they are again.
        if !router.relabels {
            counters.totals.values_mut().for_each(|totals| totals.collisions.clear());
        }

        let mut tally = Tally::new(router.plan.clone());
        scrapes.iter().for_each(|scrape| tally.add_read(&scrape.tally));
        let (mut schedule, mut finished) = (Schedule::new(&inputs), Vec::new());
        let mut grouper = Grouper::new(&inputs, now);
        for metric in schedule.metrics() {
            let (plan, totals) = (&*router.plan, &counters.totals);
            Collector { plan, inputs: &inputs, table, totals, selections, tally: &mut tally }
                .collect(metric, &mut schedule);
            schedule.finish_after(metric, |output, contributions| {
                let name = output.name().clone();
                let mut totals = counters.totals.remove(&name).unwrap_or_default();
                table.sort();
                finished.extend(grouper.merge(output, contributions, &mut totals, table, &mut tally));
                counters.totals.extend((!totals.is_empty()).then_some((name, totals)));
            });
        }

        let used: usize = scrapes.iter().map(StagedScrape::used_series).sum();
        let tracked_series = (used + counters.absent_members(now)) as u64;
        let report = MergeReport { resets: inputs.resets, tracked_series, ..tally.into_report() };
        // The next commit of this round will find no increase in these scrapes, but must rank by the real ones.
        let counted = if coverage == Coverage::Early { inputs.ranking_increases(router) } else { Vec::new() };
        for (scrape, metric, increases) in counted {
            scrapes[scrape].counted.entry(metric).or_insert(increases);
        }
        (families::gather(finished, table), report)
    }
}
