//! What the reader remembers of one target. It only saves work: an empty cache gives the same samples.

use typed_index_collections::TiVec;

use super::headers::Headers;
use super::interner::{Interner, RawLabelsId, Renumbering};
use super::names::{MetricId, MetricName, MetricNames};

/// A cache is compacted once this share of it is dead, which keeps the cost of each removal constant.
const DEAD_ONE_IN: usize = 5;

/// What an interrupted read has learned is kept for this many reads.
const KEPT_READS: u32 = 3;

#[derive(Default)]
pub struct ReaderCache {
    pub(super) names: MetricNames,
    pub(super) interner: Interner,
    pub(super) headers: Headers,
    /// The names that the last read met, in its order.
    pub(super) opened: Vec<MetricId>,
    /// The number of the current or last read.
    pub(super) reads: u32,
    is_reading: bool,
    last_whole: Option<WholeRead>,
}

/// A read that reached the end of its body, and how much the cache held after it. Later ids are newer.
#[derive(Clone, Copy)]
struct WholeRead {
    number: u32,
    raw_labels: usize,
    names: usize,
}

/// What a compaction keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// The last read was whole: what it met.
    LastRead,
    /// The last read was interrupted: what it learned, so that the next one gets further.
    RecentReads,
    /// The last body was refused: nothing that it added.
    LastWholeRead,
}

/// The ids that a compaction has changed.
pub struct Compaction {
    /// For each former id, whether the name was kept. Those that were are numbered afresh, in order.
    pub names: Option<TiVec<MetricId, bool>>,
    pub raw_labels: Option<Renumbering>,
}

impl ReaderCache {
    pub fn interner(&self) -> &Interner {
        &self.interner
    }

    #[inline]
    pub fn metric(&self, id: MetricId) -> &MetricName {
        &self.names.list[id]
    }

    pub fn find_metric(&self, name: &str) -> Option<MetricId> {
        self.names.find(name.as_bytes())
    }

    pub fn metric_count(&self) -> usize {
        self.names.list.len()
    }

    /// The names that the last read met, in its order.
    pub fn opened(&self) -> &[MetricId] {
        &self.opened
    }

    /// How many names the current read's HELP and TYPE lines have declared, if it has had to index them.
    pub fn declared_names(&self) -> usize {
        self.headers.declared_names()
    }

    pub fn bytes(&self) -> usize {
        self.names.bytes() + self.interner.bytes() + self.headers.bytes()
    }

    pub fn begin_read(&mut self) {
        self.reads += 1;
        self.opened.clear();
        self.is_reading = true;
    }

    /// Frees what is valid only within a read. It does nothing if the read has ended already.
    pub fn end_read(&mut self) {
        if std::mem::take(&mut self.is_reading) {
            self.headers.finish_read();
            self.drop_anchors();
        }
    }

    fn drop_anchors(&mut self) {
        for &id in &self.opened {
            self.names.list[id].anchor = None;
        }
    }

    /// The name's further lines in this read are skipped unread.
    pub fn skip_rest_of(&mut self, id: MetricId) {
        self.names.list[id].skipped_lines.get_or_insert(0);
    }

    /// Frees raw labels between two blocks of a read. All that are older than the read must be needed.
    pub fn retain_labels(&mut self, is_needed: impl Fn(RawLabelsId) -> bool) -> Renumbering {
        self.drop_anchors();
        let live = self.interner.live(|id, _| is_needed(id));
        self.interner.retain(&live)
    }

    /// Removes what has gone away, and what the two tests find needless, if that is enough to be worth it.
    pub fn compact(
        &mut self,
        keep: Keep,
        needs_name: impl Fn(MetricId) -> bool,
        needs_raw_labels: impl Fn(RawLabelsId) -> bool,
    ) -> Compaction {
        let reads = self.reads;
        let whole = self.last_whole;
        let is_live = |last_read: u32, was_known: &dyn Fn(WholeRead) -> bool| match keep {
            Keep::LastRead => last_read == reads,
            Keep::RecentReads if reads - last_read < KEPT_READS => true,
            _ => whole.is_some_and(|whole| last_read >= whole.number && was_known(whole)),
        };
        let is_worth_it =
            |live: &[bool]| live.iter().filter(|&&live| !live).count() * DEAD_ONE_IN > live.len();
        if keep == Keep::LastWholeRead {
            self.headers = Headers::default();
            self.names.list.iter_mut().for_each(|metric| metric.help = None);
            // No name was met in the read before the next, so each is described afresh.
            self.reads += 1;
        }
        self.opened.clear();

        let name_is_live = |(id, metric): (MetricId, &MetricName)| {
            needs_name(id)
                && metric.last_read.is_some_and(|read| is_live(read, &|whole| id.index() < whole.names))
        };
        let names: TiVec<MetricId, bool> = self.names.list.iter_enumerated().map(name_is_live).collect();
        let names = is_worth_it(&names.raw).then_some(names);
        if let Some(live) = &names {
            self.names.retain(live);
            self.opened = Vec::new();
        }
        let raw_labels = self
            .interner
            .live(|id, read| is_live(read, &|whole| id.index() < whole.raw_labels) && needs_raw_labels(id));
        let raw_labels = is_worth_it(&raw_labels.raw).then(|| self.interner.retain(&raw_labels));

        self.last_whole = match keep {
            Keep::LastRead => Some(WholeRead {
                number: reads,
                raw_labels: self.interner.count(),
                names: self.metric_count(),
            }),
            _ => whole.map(|whole| WholeRead {
                number: whole.number,
                raw_labels: raw_labels
                    .as_ref()
                    .map_or(whole.raw_labels, |ids| ids.iter().take(whole.raw_labels).flatten().count()),
                names: names
                    .as_ref()
                    .map_or(whole.names, |live| live.iter().take(whole.names).filter(|&&live| live).count()),
            }),
        };
        Compaction { names, raw_labels }
    }
}
