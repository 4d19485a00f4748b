//! A label table, and what it tells about one of its sets.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::dictionary::Dictionary;
use super::runs::Runs;
use crate::promql::SeriesLabels;

/// The cache of [`SeriesLabels`] grows by this many sets at a time, so that a query for one topic adds little.
const PAGE_SETS: usize = 64;

type Page = Box<[OnceLock<SeriesLabels>]>;

/// Distinct label sets without `__name__`, numbered in the order in which Prometheus sorts them.
#[derive(Default)]
pub struct LabelTable {
    /// Each pair is in some set.
    pub(super) dictionary: Dictionary,
    /// The pairs of each set.
    pub(super) sets: Runs,
    /// By label. Only queries need them, and for few labels, so they are made when they are first asked for.
    postings: Mutex<HashMap<u32, Arc<Runs>>>,
    pages: OnceLock<Box<[OnceLock<Page>]>>,
    cached_bytes: AtomicUsize,
}

impl LabelTable {
    pub(super) fn new(mut dictionary: Dictionary, mut sets: Runs) -> LabelTable {
        dictionary.shrink_to_fit();
        sets.shrink_to_fit();
        LabelTable {
            dictionary,
            sets,
            postings: Mutex::default(),
            pages: OnceLock::new(),
            cached_bytes: AtomicUsize::new(0),
        }
    }

    /// The number of sets.
    pub fn len(&self) -> usize {
        self.sets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Without [`cached_bytes`](Self::cached_bytes). Equal tables have equal sizes.
    pub fn memory_bytes(&self) -> usize {
        table_bytes(&self.dictionary, &self.sets)
    }

    /// The memory that [`select`](Self::select) and [`series_labels`](Self::series_labels) have added so far.
    pub fn cached_bytes(&self) -> usize {
        self.cached_bytes.load(Relaxed)
    }

    /// A set's names and values, in the order of the names.
    pub fn pairs(&self, set: u32) -> impl Iterator<Item = (&str, &str)> {
        self.sets.get(set).iter().map(|&pair| self.dictionary.pair(pair))
    }

    /// Each distinct name and value, ascending.
    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        (0..self.dictionary.values.len()).map(|pair| self.dictionary.pair(pair))
    }

    /// Whether some set has the label with this value.
    pub fn has_value(&self, label: &str, value: &str) -> bool {
        let Dictionary { names, values, .. } = &self.dictionary;
        let label = names.find(label, 0..names.len());
        label.is_some_and(|label| values.find(value, self.dictionary.pairs_of(label)).is_some())
    }

    /// Leaves out each set that differs from the one before it only in values of labels that do not matter.
    pub fn dedup(&self, sets: &mut Vec<u32>, matters: impl Fn(&str) -> bool) {
        // For each pair, the one that stands for it.
        let mut stand_ins = Vec::from_iter(0..self.dictionary.values.len());
        for label in
            (0..self.dictionary.names.len()).filter(|&label| !matters(self.dictionary.names.get(label)))
        {
            let pairs = self.dictionary.pairs_of(label);
            stand_ins[pairs.start as usize..pairs.end as usize].fill(pairs.start);
        }
        let key = |set: u32| self.sets.get(set).iter().map(|&pair| stand_ins[pair as usize]);
        sets.dedup_by(|later, earlier| key(*later).eq(key(*earlier)));
    }

    /// A set, without a name. It is built once, and shared by all who ask.
    pub fn series_labels(&self, set: u32) -> SeriesLabels {
        let pages = self.pages.get_or_init(|| self.empty_cells(self.len().div_ceil(PAGE_SETS)));
        let page = pages[set as usize / PAGE_SETS].get_or_init(|| self.empty_cells(PAGE_SETS));
        let labels = page[set as usize % PAGE_SETS].get_or_init(|| {
            let labels = SeriesLabels::from_ascending(self.pairs(set));
            self.cached_bytes.fetch_add(labels.bytes() - size_of::<SeriesLabels>(), Relaxed);
            labels
        });
        labels.clone()
    }

    fn empty_cells<T>(&self, count: usize) -> Box<[OnceLock<T>]> {
        self.cached_bytes.fetch_add(count * size_of::<OnceLock<T>>(), Relaxed);
        (0..count).map(|_| OnceLock::new()).collect()
    }

    /// For each of a label's values, the sets that have it, ascending.
    pub(super) fn postings(&self, label: u32) -> Arc<Runs> {
        let mut postings = self.postings.lock().unwrap_or_else(PoisonError::into_inner);
        let postings = postings.entry(label).or_insert_with(|| {
            let pairs = self.dictionary.pairs_of(label);
            let entries = self.sets.iter().zip(0..).filter_map(|(own, set)| {
                let pair = pair_within(own, &pairs)?;
                Some((pair - pairs.start, set))
            });
            let postings = Runs::grouped(pairs.len(), entries);
            self.cached_bytes.fetch_add(postings.bytes(), Relaxed);
            Arc::new(postings)
        });
        Arc::clone(postings)
    }
}

/// The pair of a set that is among a label's `pairs`.
pub(super) fn pair_within(set: &[u32], pairs: &Range<u32>) -> Option<u32> {
    let pair = *set.get(set.partition_point(|&pair| pair < pairs.start))?;
    (pair < pairs.end).then_some(pair)
}

pub(super) fn table_bytes(dictionary: &Dictionary, sets: &Runs) -> usize {
    size_of::<LabelTable>() + dictionary.bytes() + sets.bytes()
}
