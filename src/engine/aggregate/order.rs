//! Sorts the contributions to one output name into the order of the output. Knows no values.

use std::sync::Arc;

use super::contributions::Contribution;
use crate::engine::output_labels::{LabelTable, OutputLabels};

/// A contribution's position in the output, above its index. As one number, it sorts fastest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(u64);

impl Place {
    fn new(position: u32, index: usize) -> Place {
        Place(u64::from(position) << 32 | index as u64)
    }

    fn position(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Of the contribution, in the list that was sorted.
    pub fn index(self) -> usize {
        self.0 as u32 as usize
    }
}

/// The order of any contributions that have these labels.
#[derive(Default)]
pub struct Order {
    labels: Vec<OutputLabels>,
    places: Vec<Place>,
    /// How many places each series, or each histogram's buckets, take.
    unit_lengths: Vec<u32>,
    series_count: usize,
    /// Made when it is first needed.
    series: Option<Arc<[OutputLabels]>>,
}

impl Order {
    pub fn series_count(&self) -> usize {
        self.series_count
    }

    /// The contributions to each series, or to all buckets of one histogram.
    pub fn units(&self) -> impl Iterator<Item = &[Place]> {
        let mut rest = &self.places[..];
        self.unit_lengths.iter().filter_map(move |&length| rest.split_off(..length as usize))
    }

    /// The key of each series, with the places of the contributions that differ from it in the rollup label at most.
    pub fn each_series(&self, table: &LabelTable) -> impl Iterator<Item = (OutputLabels, &[Place])> {
        self.places.chunk_by(|a, b| a.position() == b.position()).flat_map(move |places| {
            let labels = || places.iter().map(|place| self.labels[place.index()]);
            let with = |is_rolled_up| labels().find(|labels| labels.is_rolled_up() == is_rolled_up);
            [with(false), with(true)]
                .into_iter()
                .flatten()
                .map(move |labels| (table.series_key(labels), places))
        })
    }

    /// The key of each series.
    pub fn series(&mut self, table: &LabelTable) -> Arc<[OutputLabels]> {
        let series =
            self.series.take().unwrap_or_else(|| self.each_series(table).map(|(key, _)| key).collect());
        self.series.insert(series).clone()
    }

    fn fits(&self, contributions: &[Contribution]) -> bool {
        self.labels.len() == contributions.len()
            && self.labels.iter().zip(contributions).all(|(&labels, member)| labels == member.labels)
    }

    fn sort(&mut self, contributions: &[Contribution], table: &LabelTable) {
        let Order { labels, places, unit_lengths, series_count, series } = self;
        *series = None;
        labels.clear();
        labels.extend(contributions.iter().map(|member| member.labels));
        places.clear();
        places.extend(labels.iter().enumerate().map(|(index, &id)| Place::new(table.position(id), index)));
        places.sort_unstable();

        let same_series = |a: &Place, b: &Place| a.position() == b.position();
        let histogram =
            |place: &Place| table.histogram(labels[place.index()]).map(|id| id.rolled_up_if(true));
        let same_unit = |a: &Place, b: &Place| {
            same_series(a, b) || histogram(a).is_some_and(|own| Some(own) == histogram(b))
        };
        *series_count = places.chunk_by(same_series).count();
        unit_lengths.clear();
        unit_lengths.extend(places.chunk_by(same_unit).map(|unit| unit.len() as u32));
    }
}

/// The last two orders of a round, the newer first. Most names have the labels of the name before, and a rule that
/// adds a total puts one other name between them.
///
/// Labels that are added to the table move the others' positions, but never change their order.
#[derive(Default)]
pub struct Orders([Order; 2]);

impl Orders {
    pub fn of(&mut self, contributions: &[Contribution], table: &LabelTable) -> &mut Order {
        if !self.0[0].fits(contributions) {
            self.0.swap(0, 1);
            if !self.0[0].fits(contributions) {
                self.0[0].sort(contributions, table);
            }
        }
        &mut self.0[0]
    }
}
