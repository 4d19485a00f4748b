//! The label tables of a scrape loop. They are kept from round to round, so a label set is compressed once.
//!
//! The first round makes the *base* tables, which every later block has as the same bytes. Label sets that come
//! later go into small tables of their own. All label sets are numbered, one table after the other.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::buffer::grow;
use super::round::{Part, RawTarget};
use crate::exposition::reader::RawLabelsId;
use crate::history::block::EncodedTable;
use crate::history::labels::TableBuilder;
use crate::memory::{MemoryLimit, Priority, SpareShare};

/// More small tables than this are made into one.
const MAX_SMALL_TABLES: usize = 8;

/// In place of a number: the round has no series with this label set, or its table is still being built.
const UNUSED: u32 = u32::MAX;
const PENDING: u32 = u32::MAX - 1;

pub struct LabelSets {
    tables: Vec<Table>,
    /// How many of `tables` are the base.
    base: usize,
    /// By a hash of the target's labels and the scraped ones.
    numbers: HashMap<u64, u32>,
    share: SpareShare,
}

pub(super) struct Table {
    pub encoded: Arc<EncodedTable>,
    pub numbers: Range<u32>,
}

/// The numbers of one round's label sets.
pub(super) struct RoundNumbers {
    /// For each target, by [`slot`].
    by_target: Vec<Vec<u32>>,
    /// How many of them each table has.
    used: Vec<usize>,
    _share: SpareShare,
}

/// A label set that waits for its table.
struct Pending {
    hash: u64,
    target: usize,
    slot: usize,
}

/// `None` stands for the labels of `up`.
#[inline]
fn slot(id: Option<RawLabelsId>) -> usize {
    id.map_or(0, |id| id.index() + 1)
}

impl RoundNumbers {
    #[inline]
    pub fn of(&self, target: usize) -> impl Fn(Option<RawLabelsId>) -> u32 {
        let numbers = &self.by_target[target][..];
        move |id| numbers[slot(id)]
    }
}

impl LabelSets {
    pub(super) fn new(memory: &MemoryLimit) -> LabelSets {
        let share = memory.spare_share(Priority::High);
        LabelSets { tables: Vec::new(), base: 0, numbers: HashMap::default(), share }
    }

    /// The number after the last.
    pub(super) fn end(&self) -> u32 {
        self.tables.last().map_or(0, |table| table.numbers.end)
    }

    pub(super) fn tables_of(&self, round: &RoundNumbers) -> Vec<&Table> {
        self.tables.iter().zip(&round.used).filter(|(_, used)| **used > 0).map(|(table, _)| table).collect()
    }

    /// Makes tables of the label sets that are new.
    pub(super) fn number(&mut self, targets: &[RawTarget], parts: &[Part]) -> Result<RoundNumbers> {
        let mut slots = vec![1; targets.len()];
        for part in parts {
            if let (Some(_), Some(scrape)) = (part.metric, &targets[part.target].scrape) {
                slots[part.target] = 1 + scrape.raw_labels_count();
            }
        }
        let mut share = self.share.limit().spare_share(Priority::High);
        grow(&mut share, size_of::<u32>() * slots.iter().sum::<usize>())?;
        let mut by_target = Vec::from_iter(slots.into_iter().map(|count| vec![UNUSED; count]));

        let hash_of = |target: &RawTarget| xxh3_64(format!("{:?}", target.labels).as_bytes());
        let target_hashes = Vec::from_iter(targets.iter().map(hash_of));
        let mut builder = TableBuilder::default();
        let mut pending = Vec::new();
        for &Part { target, metric, .. } in parts {
            let mut look_up = |id: Option<RawLabelsId>, by_target: &mut [Vec<u32>]| {
                let scraped =
                    targets[target].scrape.as_ref().zip(id).map(|(scrape, id)| scrape.fingerprint(id));
                let hash = target_hashes[target] ^ scraped.unwrap_or(0);
                by_target[target][slot(id)] = self.numbers.get(&hash).copied().unwrap_or(PENDING);
                if by_target[target][slot(id)] == PENDING {
                    builder.add(&targets[target].stored_labels(id));
                    pending.push(Pending { hash, target, slot: slot(id) });
                    self.charge(builder.memory_bytes(), pending.len())?;
                    if builder.is_full() {
                        self.add_table(
                            std::mem::take(&mut builder),
                            std::mem::take(&mut pending),
                            by_target,
                        )?;
                    }
                }
                anyhow::Ok(())
            };
            let Some(metric) = metric else {
                look_up(None, &mut by_target)?;
                continue;
            };
            for (id, _) in metric.samples() {
                if by_target[target][slot(Some(id))] == UNUSED {
                    look_up(Some(id), &mut by_target)?;
                }
            }
        }
        if !builder.is_empty() {
            self.add_table(builder, pending, &mut by_target)?;
        }
        if self.base == 0 {
            self.base = self.tables.len();
        }
        let mut used = vec![0; self.tables.len()];
        for &number in by_target.iter().flatten().filter(|&&number| number != UNUSED) {
            used[self.tables.partition_point(|table| table.numbers.end <= number)] += 1;
        }
        Ok(RoundNumbers { by_target, used, _share: share })
    }

    fn add_table(
        &mut self,
        builder: TableBuilder,
        pending: Vec<Pending>,
        by_target: &mut [Vec<u32>],
    ) -> Result<()> {
        let (table, sets) = builder.finish();
        let start = self.end();
        self.numbers.reserve(pending.len());
        for (Pending { hash, target, slot }, set) in pending.into_iter().zip(sets) {
            by_target[target][slot] = start + set;
            self.numbers.insert(hash, start + set);
        }
        let encoded = EncodedTable::new(&table)?.into();
        self.tables.push(Table { encoded, numbers: start..start + table.len() as u32 });
        self.charge(0, 0)
    }

    /// Forgets the label sets that have come and gone, once they are many. The next round makes new tables.
    pub(super) fn forget_unused(&mut self, round: RoundNumbers) {
        let base_sets = self.tables[..self.base].last().map_or(0, |table| table.numbers.end) as usize;
        let used_of_base: usize = round.used[..self.base].iter().sum();
        if used_of_base < base_sets / 2 || self.end() as usize - base_sets > base_sets / 2 {
            self.base = 0;
        } else if self.tables.len() - self.base <= MAX_SMALL_TABLES {
            return;
        }
        self.tables.truncate(self.base);
        let end = self.end();
        self.numbers.retain(|_, number| *number < end);
        self.numbers.shrink_to_fit();
        self.share.resize(self.bytes(0));
    }

    fn charge(&mut self, builder_bytes: usize, pending: usize) -> Result<()> {
        let bytes = self.bytes(pending) + builder_bytes + 2 * pending * size_of::<Pending>();
        grow(&mut self.share, bytes)
    }

    /// With room in `numbers` for so many more.
    fn bytes(&self, more: usize) -> usize {
        let places = self.numbers.capacity().max(2 * more);
        let encoded: usize = self.tables.iter().map(|table| table.encoded.bytes()).sum();
        places * (size_of::<(u64, u32)>() + 3) + encoded
    }
}
