//! The folds in force, and where they send a series. Knows nothing of why they were chosen.
//!
//! Each fold has a cache of its own, behind the routes. So a change of folds costs no route, and no other fold's cache.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::engine::output_labels::{EntryId, LabelTable, Marks, OutputLabels};
use crate::engine::paged_map::{Cursor, PagedMap};
use crate::rules::Fold;

pub struct ActiveFold {
    pub fold: Arc<Fold>,
    /// From when there has been room for what it folds, in seconds on the engine's timeline.
    pub room_since: Option<u32>,
    /// In its last round, counters are served by name again, and `__other__` still takes their increases.
    pub is_lifted: bool,
    /// The scraped series that it has taken in this round.
    pub series: usize,
    /// The label sets that it has taken for the first time since `room_since`.
    pub arrivals: usize,
    /// False until the cache has seen a whole round, since all label sets are new to it until then.
    pub is_warm: bool,
    /// `None` for labels that it does not take.
    cache: PagedMap<Option<OutputLabels>, EntryId>,
}

/// They apply one after another.
#[derive(Default)]
pub struct Folds {
    pub list: Vec<ActiveFold>,
    /// For each name, the positions of the folds of its values.
    by_name: HashMap<Box<str>, SmallVec<[usize; 2]>>,
    /// The positions of the folds that drop names.
    dropping: Vec<usize>,
}

/// The folds that apply to one output name, with what each has taken of it.
#[derive(Default)]
pub struct NameFolds(Vec<Use>);

struct Use {
    position: usize,
    cursor: Cursor,
    series: usize,
}

/// Where a series goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    Named,
    Folded(OutputLabels),
    Dropped,
}

impl ActiveFold {
    pub fn new(fold: Fold) -> ActiveFold {
        ActiveFold {
            fold: Arc::new(fold),
            room_since: None,
            is_lifted: false,
            series: 0,
            arrivals: 0,
            is_warm: false,
            cache: PagedMap::default(),
        }
    }

    /// For a series of one of its metrics.
    #[inline]
    pub fn send(&mut self, labels: OutputLabels, cursor: &mut Cursor, table: &mut LabelTable) -> Destination {
        if let Fold::Names(_) = *self.fold {
            return Destination::Dropped;
        }
        let folded = self.cache.get(labels.entry(), cursor).unwrap_or_else(|| self.learn(labels, table));
        folded.map_or(Destination::Named, |folded| {
            Destination::Folded(folded.rolled_up_if(labels.is_rolled_up()))
        })
    }

    /// The slow path.
    #[inline(never)]
    fn learn(&mut self, labels: OutputLabels, table: &mut LabelTable) -> Option<OutputLabels> {
        let Fold::Values(fold) = &*self.fold else { return None };
        let text = table.texts().shared_text(labels.entry());
        let parsed = crate::exposition::parse_labels(&text).unwrap_or_default();
        let folded = fold.takes(&parsed).then(|| {
            table.intern_pairs(parsed.iter().map(|(label, value)| (label, fold.folded_value(label, value))))
        });
        self.arrivals += usize::from(folded.is_some() && self.is_warm);
        self.cache.insert(labels.entry(), folded);
        folded
    }
}

impl NameFolds {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Folds {
    pub fn add(&mut self, fold: ActiveFold) {
        let position = self.list.len();
        match &*fold.fold {
            Fold::Values(fold) => {
                fold.metrics
                    .keys()
                    .for_each(|name| self.by_name.entry(name.as_str().into()).or_default().push(position));
            }
            Fold::Names(_) => self.dropping.push(position),
        }
        self.list.push(fold);
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(usize, &ActiveFold) -> bool) {
        for (position, fold) in std::mem::take(self).list.into_iter().enumerate() {
            if keeps(position, &fold) {
                self.add(fold);
            }
        }
    }

    pub fn of_name(&self, name: &str) -> NameFolds {
        if self.list.is_empty() {
            return NameFolds::default();
        }
        let drops = |&&position: &&usize| {
            let active = &self.list[position];
            matches!(&*active.fold, Fold::Names(fold) if !active.is_lifted && fold.drops(name))
        };
        let positions =
            self.dropping.iter().filter(drops).chain(self.by_name.get(name).into_iter().flatten());
        NameFolds(positions.map(|&position| Use { position, cursor: Cursor::default(), series: 0 }).collect())
    }

    /// Where so many scraped series with these labels go. If they have just got their name back, the second is the
    /// series that they went to until now.
    #[inline]
    pub fn send(
        &mut self,
        name: &mut NameFolds,
        labels: OutputLabels,
        series: usize,
        table: &mut LabelTable,
    ) -> (Destination, Option<OutputLabels>) {
        let mut destination = Destination::Named;
        let mut current = labels;
        let mut has_lifted = false;
        for used in &mut name.0 {
            let fold = &mut self.list[used.position];
            if fold.is_lifted {
                has_lifted = true;
                continue;
            }
            match fold.send(current, &mut used.cursor, table) {
                Destination::Named => {}
                Destination::Folded(folded) => {
                    used.series += if folded == current { 0 } else { series };
                    destination = Destination::Folded(folded);
                    current = folded;
                }
                Destination::Dropped => {
                    used.series += series;
                    return (Destination::Dropped, None);
                }
            }
        }
        if !has_lifted || destination != Destination::Named {
            return (destination, None);
        }
        let former = self.send_through_all(name, labels, table);
        (destination, (former != labels).then_some(former))
    }

    #[cold]
    fn send_through_all(
        &mut self,
        name: &mut NameFolds,
        labels: OutputLabels,
        table: &mut LabelTable,
    ) -> OutputLabels {
        name.0.iter_mut().fold(labels, |labels, used| {
            match self.list[used.position].send(labels, &mut used.cursor, table) {
                Destination::Folded(folded) => folded,
                Destination::Named | Destination::Dropped => labels,
            }
        })
    }

    /// Whether a series with these labels would be served as it is.
    pub fn leaves(&mut self, name: &mut NameFolds, labels: OutputLabels, table: &mut LabelTable) -> bool {
        [Destination::Named, Destination::Folded(labels)].contains(&self.send(name, labels, 0, table).0)
    }

    /// Adds what the folds have taken of a name to this round's figures.
    pub fn count(&mut self, name: &NameFolds) {
        name.0.iter().for_each(|used| self.list[used.position].series += used.series);
    }

    pub fn bytes(&self) -> usize {
        const TEXT_BYTES: usize = 120;
        let texts = |fold: &Fold| match fold {
            Fold::Values(fold) => fold.kept.len() + 2 * fold.metrics.len(),
            Fold::Names(fold) => fold.kept.len(),
        };
        self.list.iter().map(|fold| fold.cache.bytes() + TEXT_BYTES * (4 + texts(&fold.fold))).sum()
    }

    /// Forgets the labels that are not marked, and marks what the others are folded into.
    pub fn sweep(&mut self, marks: &mut Marks) {
        for fold in &mut self.list {
            if fold.cache.iter().any(|(entry, _)| !marks.has(entry)) {
                let known = std::mem::take(&mut fold.cache);
                let marked = known.iter().filter(|&(entry, _)| marks.has(entry));
                marked.for_each(|(entry, folded)| fold.cache.insert(entry, folded));
            }
            marks.extend(fold.cache.iter().filter_map(|(_, folded)| folded));
        }
    }
}
