//! One target's side of the engine: reads its scrapes and stages their values. Knows no other target and
//! no output.
//!
//! Label text is kept once ([`sets`]). Each class of names remembers its way for each text ([`ways`]).
//! A read leaves a [`Column`] of text numbers and values for each name, and changes no total.

mod baselines;
mod budget;
mod column;
mod error;
mod headers;
mod learn;
mod lookahead;
mod read;
mod sets;
mod stage;
mod tidy;
mod ways;

use std::io::BufRead;
use std::sync::Arc;

use foldhash::HashMap;

use self::budget::Budget;
pub(super) use self::column::Column;
pub use self::error::{InvalidLine, ReadError};
use self::headers::Headers;
pub use self::read::{Framing, ReadReport};
use self::sets::Sets;
pub(super) use self::ways::Ways;
use super::Router;
use crate::model::{Labels, MetricType};

/// One target's caches and counter baselines. It belongs to one engine.
#[derive(Default)]
pub struct Source {
    target_labels: Labels<'static>,
    honor_labels: bool,
    /// What `classes` were routed by.
    pub(super) router: Option<Arc<Router>>,
    headers: Headers,
    pub(super) sets: Sets,
    pub(super) classes: Vec<Ways>,
    /// Positions in `classes`, by the address of the class.
    class_numbers: HashMap<usize, u32>,
    pub(super) columns: Vec<Column>,
    column_numbers: HashMap<Arc<[u8]>, u32>,
    /// The text of the last sample, whatever its name.
    last_text: u32,
    /// The columns that the last read met, in its order.
    pub(super) opened: Vec<u32>,
    /// For each rule, the series that it took in the last read and that were not staged.
    pub(super) unstaged: Vec<u64>,
    /// The last read was whole, and has not been merged.
    pub(super) staged: bool,
    /// How many series that read staged.
    pub(super) staged_series: usize,
    /// The number of the current or last read, from 1, and of the last one that was merged.
    reads: u32,
    merged_read: u32,
    /// The round of `merged_read`.
    merged_round: u32,
    /// How many texts, columns and tracked series there were after that round.
    merged_texts: usize,
    merged_columns: usize,
    tracked: usize,
    /// The members that are remembered, but had no usable value in that round.
    absent: usize,
    /// The members whose baselines the current round has moved on.
    present: usize,
    budget: Budget,
}

impl Source {
    pub fn set_labels(&mut self, labels: &Labels<'static>, honor_labels: bool) {
        if (&self.target_labels, self.honor_labels) != (labels, honor_labels) {
            (self.target_labels, self.honor_labels, self.router) = (labels.clone(), honor_labels, None);
        }
    }

    /// Reads one scrape and stages it for [`Engine::merge`](super::Engine::merge). After an error nothing
    /// is staged.
    pub fn read(
        &mut self,
        router: &Arc<Router>,
        mut input: impl BufRead,
        framing: Framing,
    ) -> Result<ReadReport, ReadError> {
        self.start_read(router);
        let outcome = read::Reader::new(self, router, framing).read(&mut input);
        match outcome {
            Ok(report) => Ok(ReadReport { duplicates: self.finish_read(router), ..report }),
            Err(error) => {
                self.discard();
                Err(error)
            }
        }
    }

    /// The staged series, by name, between a read and the merge.
    pub fn columns(&self) -> impl Iterator<Item = ColumnView<'_>> {
        let staged = self.staged_columns().filter(|(column, _)| !column.values.is_empty());
        staged.map(|(column, _)| ColumnView { column, sets: &self.sets })
    }

    /// The labels of a set that [`ColumnView::samples`] gave, as they were scraped.
    pub fn labels(&self, set: u32) -> Labels<'static> {
        self.sets.labels(set)
    }

    pub(super) fn staged_columns(&self) -> impl Iterator<Item = (&Column, &Ways)> {
        let columns =
            self.opened.iter().filter(|_| self.staged).map(|&number| &self.columns[number as usize]);
        columns.map(|column| (column, &self.classes[column.class as usize]))
    }

    /// The staged values of `name`, by set.
    pub(super) fn values_by_set(&self, name: &str) -> HashMap<u32, f64> {
        let column = self.column_numbers.get(name.as_bytes()).map(|&number| &self.columns[number as usize]);
        column.into_iter().flat_map(|column| ColumnView { column, sets: &self.sets }.samples()).collect()
    }
}

/// The staged series of one name.
#[derive(Clone, Copy)]
pub struct ColumnView<'a> {
    column: &'a Column,
    sets: &'a Sets,
}

impl<'a> ColumnView<'a> {
    pub fn name(&self) -> &'a str {
        &self.column.name
    }

    /// The name without the suffix of a histogram's or a summary's part.
    pub fn family(&self) -> &'a str {
        self.column.role.family(&self.column.name)
    }

    pub fn kind(&self) -> MetricType {
        self.column.role.kind
    }

    /// Each series' label set and value. Sets are dense numbers, shared by all names of the source.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = (u32, f64)> + use<'a> {
        let ColumnView { column, sets } = *self;
        column.texts.iter().map(|&text| sets.set_of(text)).zip(column.values.iter().copied())
    }
}
