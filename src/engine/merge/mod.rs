//! The job's side of the engine: folds staged columns into output series, and keeps merged counters'
//! totals. Knows no text and no label, only numbered sets.

mod accumulator;
mod families;
mod feed;
mod output;
mod report;
mod top;

use std::sync::Arc;

use foldhash::HashMap;

use self::feed::Feeder;
use self::output::Output;
use self::report::Tally;
pub use self::report::{Conflict, Flow, MergeReport};
use self::top::Selection;
use super::rounds::Round;
use super::{Router, Snapshot, Source};
use crate::rules::Top;

/// What outlives a round, and a reload.
#[derive(Default)]
pub struct Merger {
    outputs: Outputs,
    selections: Vec<(Top, Selection)>,
}

/// The output series of each name.
#[derive(Default)]
struct Outputs {
    list: Vec<Output>,
    numbers: HashMap<Arc<str>, u32>,
}

impl Outputs {
    fn number(&mut self, name: &Arc<str>) -> u32 {
        if let Some(&number) = self.numbers.get(name) {
            return number;
        }
        self.numbers.insert(name.clone(), self.list.len() as u32);
        self.list.push(Output::new(name.clone()));
        self.list.len() as u32 - 1
    }

    fn forget(&mut self, round: Round) {
        let before = self.list.len();
        self.list.retain_mut(|output| output.forget(round));
        if self.list.len() < before {
            self.list.shrink_to(2 * self.list.len());
            self.numbers =
                self.list.iter().zip(0..).map(|(output, number)| (output.name.clone(), number)).collect();
        }
    }
}

impl Merger {
    /// Every source is staged, and has taken its increases.
    pub fn merge(&mut self, router: &Router, sources: &[&Source], round: Round) -> Snapshot {
        self.outputs.forget(round);
        self.select(router, sources);
        let mut tally = Tally::new(&router.plan);
        Feeder { router, round, outputs: &mut self.outputs, selections: &self.selections, tally: &mut tally }
            .feed_all(sources);
        let places = router.out_sets.sweep_and_place();
        let parts =
            self.outputs.list.iter_mut().filter_map(|it| it.finish(round, router, &places, &mut tally));
        Snapshot::new(families::gather(parts.collect()), tally.into_report(&router.plan))
    }

    /// The values that the last round gave their own series under this `top`.
    pub fn named(&self, top: &Top) -> impl Iterator<Item = String> {
        let selections = self.selections.iter().filter(move |(known, _)| known == top);
        selections.flat_map(|(_, it)| it.named()).map(|set| set.labels().get(&top.of).to_owned())
    }

    /// Leaves a selection for each of the router's tops, in its order.
    fn select(&mut self, router: &Router, sources: &[&Source]) {
        let mut former = std::mem::take(&mut self.selections);
        for (number, (top, _)) in (0..).zip(&router.tops) {
            let known = former.iter().position(|(known, _)| known == top);
            let mut selection = known.map(|at| former.swap_remove(at).1).unwrap_or_default();
            selection.update(top, number, sources);
            self.selections.push((top.clone(), selection));
        }
    }
}
