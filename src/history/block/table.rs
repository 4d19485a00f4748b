//! A label table as rows of a block: one row for each label, and one page for each of the four columns.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::envelope::Column;
use super::extent::{Extent, MAX_PART_BYTES};
use super::page::{Levels, Page, decompress, read_lists, read_texts, write_texts};
use super::{BlockError, ReadAt, damage_in, delta};
use crate::history::labels::{LabelColumn, LabelTable};

pub const TABLE_COLUMNS: [Column; 4] =
    [Column::Label, Column::LabelValues, Column::LabelSets, Column::ValueNumbers];

/// The most labels that all sets of a table may have together.
const MAX_PAIRS: usize = 1 << 25;

/// A hash of a table's label sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableId(pub u128);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Summary {
    id: u128,
    sets: u32,
    labels: u32,
    memory_bytes: u64,
}

/// Compressed pages, ready to be copied into any block.
pub struct EncodedTable {
    summary: Summary,
    /// For each of [`TABLE_COLUMNS`], or none if the table has no labels.
    pub(super) pages: Vec<Page>,
}

impl EncodedTable {
    pub fn new(table: &LabelTable) -> Result<EncodedTable> {
        let columns: Vec<LabelColumn> = table.columns().collect();
        let value_counts: Vec<usize> = columns.iter().map(|column| column.values.len()).collect();
        let set_counts: Vec<usize> = columns.iter().map(|column| column.sets.len()).collect();
        let names = || columns.iter().map(|column| column.name.as_str());
        let values = || columns.iter().flat_map(|column| &column.values).map(String::as_str);
        let text_bytes: usize = names().chain(values()).map(|text| text.len() + 8).sum();
        ensure!(
            set_counts.iter().sum::<usize>().max(table.len()) <= MAX_PAIRS
                && text_bytes <= MAX_PART_BYTES / 2,
            "a label table with {} sets is too large to store",
            table.len()
        );

        // The id is taken before compression, so that it is the same with any release of zstd.
        let mut hash = Xxh3::with_seed(table.len() as u64);
        let mut numbers = |of_column: fn(&LabelColumn) -> &[u32]| {
            Page::of_lists(&set_counts, |out| {
                delta::write(out, &columns.iter().map(of_column).collect::<Vec<_>>().concat());
                hash.update(out);
            })
        };
        let sets = numbers(|column| &column.sets)?;
        let value_numbers = numbers(|column| &column.value_numbers)?;
        let names = Page::of_scalars(columns.len(), |out| {
            write_texts(out, names());
            hash.update(out);
        })?;
        let values = Page::of_lists(&value_counts, |out| {
            write_texts(out, values());
            hash.update(out);
        })?;
        let summary = Summary {
            id: hash.digest128(),
            sets: table.len() as u32,
            labels: columns.len() as u32,
            memory_bytes: table.memory_bytes() as u64,
        };
        let pages = if columns.is_empty() { Vec::new() } else { vec![names, values, sets, value_numbers] };
        Ok(EncodedTable { summary, pages })
    }

    pub fn id(&self) -> TableId {
        TableId(self.summary.id)
    }

    /// How many label sets it has.
    pub fn sets(&self) -> u32 {
        self.summary.sets
    }

    pub fn bytes(&self) -> usize {
        self.pages.iter().map(|page| page.body.len()).sum()
    }

    pub(super) fn rows(&self) -> usize {
        self.summary.labels as usize
    }

    pub fn decode(&self) -> Result<LabelTable, BlockError> {
        let table =
            self.columns().and_then(|columns| LabelTable::from_columns(self.sets() as usize, columns));
        table.map_err(damage_in("a label table"))
    }

    fn columns(&self) -> Result<Vec<LabelColumn>> {
        ensure!(self.sets() as usize <= MAX_PAIRS, "it has too many sets");
        let [names, values, sets, value_numbers] = &self.pages[..] else { return Ok(Vec::new()) };

        let body = decompress(&names.body, MAX_PART_BYTES)?;
        let mut input = &body[..];
        let count = Levels::read(&mut input, MAX_PAIRS)?.count();
        let names = read_texts(&mut input, count, MAX_PART_BYTES)?;

        let body = decompress(&values.body, MAX_PART_BYTES)?;
        let mut input = &body[..];
        let lists = read_lists(&mut input, MAX_PAIRS)?;
        let mut values = read_texts(&mut input, total(&lists), MAX_PART_BYTES)?.into_iter();

        let sets = read_numbers(sets)?;
        let value_numbers = read_numbers(value_numbers)?;
        ensure!([lists.len(), sets.len(), value_numbers.len()] == [count; 3], "its columns differ in length");
        let rows = names.into_iter().zip(lists).zip(sets.into_iter().zip(value_numbers));
        let columns = rows.map(|((name, list), (sets, value_numbers))| {
            let values = values.by_ref().take(list.len()).collect();
            LabelColumn { name, values, sets, value_numbers }
        });
        Ok(columns.collect())
    }

    /// `starts` tells where the body of each page lies in the file.
    pub(super) fn stored_at(&self, starts: impl Iterator<Item = u64>) -> StoredTable {
        let stored = |(page, start): (&Page, u64)| StoredPage {
            extent: Extent::of(start, &page.body),
            values: page.values as u32,
        };
        StoredTable { summary: self.summary, pages: self.pages.iter().zip(starts).map(stored).collect() }
    }
}

fn total(lists: &[Range<usize>]) -> usize {
    lists.last().map_or(0, |last| last.end)
}

fn read_numbers(page: &Page) -> Result<Vec<Vec<u32>>> {
    let body = decompress(&page.body, MAX_PART_BYTES)?;
    let mut input = &body[..];
    let lists = read_lists(&mut input, MAX_PAIRS)?;
    let numbers = delta::read(&mut input, total(&lists))?;
    Ok(lists.into_iter().map(|list| numbers[list].iter().map(|&number| number as u32).collect()).collect())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct StoredPage {
    extent: Extent,
    values: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredTable {
    summary: Summary,
    pages: Vec<StoredPage>,
}

impl StoredTable {
    /// From its first page to its last.
    pub fn range(&self) -> Range<u64> {
        let ranges = self.pages.iter().map(|page| page.extent.range());
        ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }
}

/// What a block's header says of one of its tables.
#[derive(Clone, Debug)]
pub struct TableEntry {
    pub id: TableId,
    pub sets: u32,
    /// That of the decoded table.
    pub memory_bytes: usize,
    stored: StoredTable,
}

impl TableEntry {
    pub(super) const BYTES: usize = size_of::<TableEntry>() + TABLE_COLUMNS.len() * size_of::<StoredPage>();

    pub(super) fn new(stored: StoredTable) -> TableEntry {
        let Summary { id, sets, memory_bytes, .. } = stored.summary;
        TableEntry { id: TableId(id), sets, memory_bytes: memory_bytes as usize, stored }
    }

    pub(super) fn read(&self, file: &dyn ReadAt) -> Result<EncodedTable, BlockError> {
        let range = self.stored.range();
        let bytes = if range.is_empty() { Default::default() } else { file.read_at(range.clone())? };
        let page = |page: &StoredPage| {
            let start = (page.extent.start - range.start) as usize;
            let body = bytes.get(start..start + page.extent.length as usize).context("it is cut short")?;
            page.extent.check(body)?;
            // A copy, since `bytes` may be a slice of a much larger read.
            Ok(Page { body: body.to_vec().into(), values: page.values as usize })
        };
        let pages = self.stored.pages.iter().map(page).collect::<Result<_>>();
        Ok(EncodedTable { summary: self.stored.summary, pages: pages.map_err(damage_in("a label table"))? })
    }
}
