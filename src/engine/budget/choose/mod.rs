//! Chooses the folds with which some metrics fit their room. Knows no rules, no rounds and no clock.
//!
//! It tries three things in turn, and stops as soon as they fit:
//!
//! 1. [`flood`] folds what grew, where it grew.
//! 2. [`size`] folds the largest metrics.
//! 3. What still does not fit is dropped, the newest first.

mod flood;
mod size;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::folds::{ActiveFold, Destination, Folds};
use crate::engine::output_labels::{LabelTable, OutputLabels};
use crate::engine::paged_map::Cursor;
use crate::model::BOUND_LABELS;
use crate::rules::{Fold, FoldReason, NameFold, Sum, ValueFold};

/// Each step is one pass over the series, so their number is bounded.
const MAX_STEPS: usize = 24;

/// A metric, or all parts of a histogram or a summary. The parts are folded alike.
pub struct Family {
    pub name: Arc<str>,
    pub parts: Vec<Part>,
    /// The store's own rules read it.
    pub is_protected: bool,
}

/// One output name, under the folds so far.
pub struct Part {
    pub name: Arc<str>,
    pub sum: Sum,
    /// If not, what is folded is left out.
    pub has_merge: bool,
    pub series: SeriesList,
    /// The series that were served lately, present or not, with the time at which each came.
    pub known: HashMap<OutputLabels, u32>,
}

#[derive(Clone, Copy)]
pub struct Series {
    pub labels: OutputLabels,
    /// How large or busy it is.
    pub weight: f32,
}

/// Most names have the same label sets, and share the list of them.
#[derive(Default)]
pub struct SeriesList {
    pub labels: Arc<[OutputLabels]>,
    pub weights: Vec<f32>,
}

impl SeriesList {
    fn len(&self) -> usize {
        self.labels.len()
    }

    fn iter(&self) -> impl Iterator<Item = Series> {
        self.labels.iter().zip(&self.weights).map(|(&labels, &weight)| Series { labels, weight })
    }
}

impl FromIterator<Series> for SeriesList {
    fn from_iter<I: IntoIterator<Item = Series>>(series: I) -> SeriesList {
        let (labels, weights): (Vec<_>, _) = series.into_iter().map(|one| (one.labels, one.weight)).unzip();
        SeriesList { labels: labels.into(), weights }
    }
}

/// A name that has been served lately.
pub struct KnownName {
    pub name: Arc<str>,
    /// That of its oldest series.
    pub since: u32,
    /// In the last round.
    pub series: usize,
}

/// What is left of the budget for these families.
#[derive(Clone, Copy)]
pub struct Room {
    pub series: usize,
    /// For series that are not known.
    pub new_series: usize,
    /// So many more may be series of `__other__`.
    pub new_series_of_folds: usize,
    /// That of the whole job, as a measure of what is much.
    pub budget: usize,
    /// So many series have come and gone that `new_series` will soon run out.
    pub is_churning: bool,
}

/// Which of the three steps may be taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Steps {
    All,
    /// For `budget: auto`. It need not fit then.
    FloodOnly,
    /// When nothing tells what is new. It does not fit then if the names alone are too many.
    SizeOnly,
}

pub struct Chooser<'a> {
    pub families: Vec<Family>,
    pub room: Room,
    pub folds: &'a mut Folds,
    pub table: &'a mut LabelTable,
    /// The names that are served, also those of other families.
    pub served_names: Vec<KnownName>,
    /// The labels whose values a `top` chooses. They come and go by design.
    pub ranked_labels: Vec<&'a str>,
}

/// Alerts select on `job`, and a merge across bounds means nothing.
fn may_be_folded(label: &str) -> bool {
    label != "job" && !BOUND_LABELS.contains(&label)
}

impl Part {
    fn new_series(&self) -> impl Iterator<Item = Series> {
        self.series.iter().filter(|series| !self.known.contains_key(&series.labels))
    }

    /// Leaves what would be served under one more fold.
    pub fn apply(&mut self, fold: &mut ActiveFold, table: &mut LabelTable) {
        let mut cursor = Cursor::default();
        let mut seen = HashSet::default();
        let mut others = Vec::new();
        let named = Vec::from_iter(self.series.iter().filter(|series| {
            let destination = fold.send(series.labels, &mut cursor, table);
            if let Destination::Folded(labels) = destination
                && self.has_merge
                && seen.insert(labels)
            {
                others.push(Series { labels, weight: 0.0 });
            }
            destination == Destination::Named
        }));
        self.series = named.into_iter().chain(others).collect();
        self.known.retain(|&labels, _| match fold.send(labels, &mut cursor, table) {
            Destination::Named => true,
            Destination::Folded(folded) => folded == labels,
            Destination::Dropped => false,
        });
    }
}

impl Family {
    fn size(&self) -> usize {
        self.parts.iter().map(|part| part.series.len()).sum()
    }

    fn new_series(&self) -> usize {
        self.parts.iter().map(|part| part.new_series().count()).sum()
    }

    fn sums(&self) -> impl Iterator<Item = (String, Sum)> {
        self.parts.iter().map(|part| (part.name.to_string(), part.sum))
    }

    /// What is left once all labels are folded: a series for each name, or for each bucket.
    fn least_size(&self, table: &LabelTable) -> usize {
        let of_part = |part: &Part| {
            let mut buckets = HashMap::<_, usize>::default();
            if part.name.ends_with("_bucket") {
                let histograms = part.series.iter().filter_map(|series| table.histogram(series.labels));
                histograms.for_each(|histogram| *buckets.entry(histogram).or_default() += 1);
            }
            buckets.into_values().max().unwrap_or(1).min(part.series.len())
        };
        self.parts.iter().map(of_part).sum()
    }
}

impl Chooser<'_> {
    /// Adds folds, and gives the number of series that are left.
    pub fn choose(mut self, steps: Steps) -> usize {
        if steps != Steps::SizeOnly {
            self.fold_floods(steps);
        }
        if steps == Steps::All && !self.fits() {
            self.drop_what_no_fold_helps();
        }
        if steps != Steps::FloodOnly {
            self.fold_largest();
        }
        if steps == Steps::All {
            self.fold_churn();
            self.drop_newest();
        }
        self.size()
    }

    fn size(&self) -> usize {
        self.families.iter().map(Family::size).sum()
    }

    fn new_series(&self) -> usize {
        self.families.iter().map(Family::new_series).sum()
    }

    fn fits(&self) -> bool {
        self.size() <= self.room.series && self.new_series() <= self.room.new_series
    }

    fn add(&mut self, fold: Fold) {
        let mut active = ActiveFold::new(fold);
        let fold = active.fold.clone();
        for part in self.families.iter_mut().flat_map(|family| &mut family.parts) {
            match &*fold {
                Fold::Values(fold) if fold.metrics.contains_key(&*part.name) => {
                    part.apply(&mut active, self.table)
                }
                Fold::Names(fold) if fold.drops(&part.name) => part.series = SeriesList::default(),
                _ => {}
            }
        }
        self.families.retain(|family| family.size() > 0);
        self.folds.add(active);
    }

    fn fold_floods(&mut self, steps: Steps) {
        let first_added = self.folds.list.len();
        for step in 0..MAX_STEPS {
            if self.fits()
                && !(step == 0 && self.room.is_churning && flood::is_churn(&self.families, self.room))
            {
                return;
            }
            let widened = |fold: &ActiveFold| flood::widened(&fold.fold, &self.families, self.table.texts());
            if let Some(wider) = self.folds.list[first_added..].last().and_then(widened) {
                let last = self.folds.list.len() - 1;
                self.folds.retain(|position, _| position != last);
                self.add(wider);
                continue;
            }
            let earlier = self.folds.list[..first_added].iter().rev();
            let mut floods = earlier
                .filter(|fold| !fold.is_lifted && fold.fold.reason() == FoldReason::Flood)
                .take(MAX_STEPS);
            match flood::find(self).or_else(|| floods.find_map(widened)) {
                Some(Fold::Values(fold))
                    if steps == Steps::FloodOnly
                        && fold.within.is_empty()
                        && self.ranked_labels.contains(&fold.label.as_str()) =>
                {
                    return;
                }
                Some(fold) => self.add(fold),
                None => return,
            }
        }
    }

    /// For churn in which no label has new values. It folds all labels of the families that have most of it.
    fn fold_churn(&mut self) {
        let mut excess =
            self.new_series().saturating_sub(self.room.new_series + self.room.new_series_of_folds);
        let mut churning = Vec::from_iter(self.families.iter().map(|family| (family.new_series(), family)));
        churning.sort_by_key(|&(new, _)| Reverse(new));
        let mut folds = Vec::new();
        for (new, family) in churning {
            if excess > 0 && new > 0 {
                folds.extend(size::shrink(&[family], 0, self.table.texts()));
                excess = excess.saturating_sub(new.saturating_sub(family.least_size(self.table)));
            }
        }
        folds
            .into_iter()
            .for_each(|fold| self.add(Fold::Values(ValueFold { reason: FoldReason::Flood, ..fold })));
    }

    fn fold_largest(&mut self) {
        for _ in 0..MAX_STEPS {
            if self.size() <= self.room.series {
                return;
            }
            let folds = size::find(&self.families, self.room.series, self.table);
            if folds.is_empty() {
                return;
            }
            folds.into_iter().for_each(|fold| self.add(Fold::Values(fold)));
        }
    }

    /// Such as a histogram with a flood of bounds. Other metrics must not be folded to make room for it.
    fn drop_what_no_fold_helps(&mut self) {
        let old_size = |family: &Family| family.size() - family.new_series();
        let free = self.room.series.saturating_sub(self.families.iter().map(old_size).sum());
        let is_hopeless = |family: &&Family| family.least_size(self.table) > old_size(family) + free;
        let hopeless =
            Vec::from_iter(self.families.iter().filter(is_hopeless).map(|family| family.name.clone()));
        self.drop_families(&hopeless);
    }

    fn drop_newest(&mut self) {
        let mut size = self.size();
        let mut new_series = self.new_series();
        let mut newest = Vec::from_iter(self.families.iter().map(|family| (family.new_series(), family)));
        newest.sort_by_key(|&(new, family)| Reverse((new == family.size(), new, family.size())));
        let mut dropped = Vec::new();
        for (new, family) in newest {
            let is_new = family.parts.iter().all(|part| part.known.is_empty());
            if size > self.room.series || (is_new && new_series > self.room.new_series) {
                size -= family.size();
                new_series -= new;
                dropped.push(family.name.clone());
            }
        }
        self.drop_families(&dropped);
    }

    /// One fold for each would be too many in a flood of names, so they share one.
    fn drop_families(&mut self, dropped: &[Arc<str>]) {
        let prefix = match dropped {
            [] => return,
            [only] => only,
            several => crate::rules::common_words(several.iter().map(|name| &**name)),
        };
        let dropped = HashSet::from_iter(dropped);
        let mut is_kept = BTreeMap::from_iter(self.served_names.iter().map(|known| (&*known.name, true)));
        for family in &self.families {
            is_kept.extend(family.parts.iter().map(|part| (&*part.name, !dropped.contains(&family.name))));
        }
        let kept = is_kept.into_iter().filter(|&(name, is_kept)| is_kept && name.starts_with(prefix));
        let kept = kept.map(|(name, _)| name.to_owned()).collect();
        self.add(Fold::Names(NameFold { prefix: prefix.to_owned(), kept }));
    }
}
