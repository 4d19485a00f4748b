//! Writes a block from its series, in bounded memory.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::chunk_encoder::ChunkEncoder;
use super::envelope::{Column, ColumnStarts, Envelope};
use super::extent::Extent;
use super::header::StoredHeader;
use super::index::{IndexWriter, StoredChunk};
use super::page::{Body, Page, write_texts};
use super::table::{EncodedTable, StoredTable, TABLE_COLUMNS};
use super::{FORMAT_VERSION, MAX_ROUNDS, delta, holes};
use crate::history::holes::Hole;
use crate::history::series::Metric;
use crate::history::time::Timestamp;

const FORMAT_KEY: &str = "promprune.format";

/// A row group is closed once so much of it waits in memory.
const ROW_GROUP_BYTES: usize = 2 << 20;
/// The column `sets` starts a new page after so many.
const SETS_IN_PAGE: usize = 1 << 16;

/// Brokers print many numbers under two names, so chunks with the same values share a page. The writer remembers so
/// many pages for that, of those that have at least so many values.
const MAX_SHARED_PAGES: usize = 100_000;
const MIN_SHARED_VALUES: usize = 256;

/// The name, table and set that were added last.
struct LastSeries {
    metric: Metric,
    table: usize,
    set: u32,
}

/// Where the values of a chunk are stored.
#[derive(Clone, Copy)]
struct Values {
    /// It counts from the start of the column in that row group.
    extent: Extent,
    row_group: u32,
    /// It counts from the start of the file.
    row: u32,
}

/// A chunk of the open row group.
struct WaitingChunk {
    metric: Metric,
    table: u32,
    values: Values,
    stored: StoredChunk,
}

pub struct BlockWriter<W: Write + Send> {
    envelope: Envelope<W>,
    times: Vec<i64>,
    holes: Option<String>,
    tables: Vec<Arc<EncodedTable>>,
    last: Option<LastSeries>,
    encoder: ChunkEncoder,
    /// By a hash of the page. Its seed is random, so that no target can choose values that collide.
    shared: HashMap<u128, Values>,
    seed: u64,
    row_groups: Vec<ColumnStarts>,
    chunks: u32,
    waiting: Vec<WaitingChunk>,
    waiting_bytes: usize,
    /// The set numbers of the last chunks, which are in no page yet, and how many each chunk has.
    sets: Vec<u32>,
    set_counts: Vec<usize>,
    index: IndexWriter,
}

impl<W: Write + Send> BlockWriter<W> {
    pub fn new(out: W, times: &[Timestamp], holes: &[Hole]) -> Result<Self> {
        ensure!((1..=MAX_ROUNDS).contains(&times.len()), "a block cannot have {} rounds", times.len());
        ensure!(times.is_sorted_by(|a, b| a < b), "the times of a block must ascend");
        Ok(BlockWriter {
            envelope: Envelope::new(out)?,
            times: times.iter().map(|time| time.0).collect(),
            holes: if holes.is_empty() { None } else { Some(holes::to_json(holes)?) },
            tables: Vec::new(),
            last: None,
            encoder: ChunkEncoder::default(),
            shared: HashMap::default(),
            seed: fastrand::u64(..),
            row_groups: Vec::new(),
            chunks: 0,
            waiting: Vec::new(),
            waiting_bytes: 0,
            sets: Vec::new(),
            set_counts: Vec::new(),
            index: IndexWriter::default(),
        })
    }

    /// Tables are numbered from 0. One that no series uses is allowed.
    pub fn add_table(&mut self, table: Arc<EncodedTable>) -> Result<()> {
        ensure!(self.last.is_none(), "the label tables of a block must come before its series");
        self.tables.push(table);
        Ok(())
    }

    /// Series ascend by name, table and set, over any number of calls. `values` has one for each round for each of
    /// `sets`, with `STALE` where the round lacks the series. A name keeps the type with which it came first.
    pub fn add_series(&mut self, metric: &Metric, table: usize, sets: &[u32], values: &[f64]) -> Result<()> {
        let rounds = self.times.len();
        ensure!(values.len() == sets.len() * rounds, "a series must have a value for each round");
        let (Some(&first_set), Some(&last_set)) = (sets.first(), sets.last()) else { return Ok(()) };
        let table_sets = self.tables.get(table).context("a series has no label table")?.sets();
        ensure!(last_set < table_sets, "a series has a label set that its table lacks");
        let ascends = sets.iter().zip(&sets[1..]).fold(true, |ascends, (a, b)| ascends & (a < b));
        let follows =
            |last: &LastSeries| (&last.metric.name, last.table, last.set) < (&metric.name, table, first_set);
        ensure!(ascends && self.last.as_ref().is_none_or(follows), "the series of a block must ascend");

        match &mut self.last {
            Some(last) if last.table == table && last.metric.name == metric.name => last.set = last_set,
            _ => {
                self.close_chunk()?;
                let known = self.last.take().map(|last| last.metric).filter(|last| last.name == metric.name);
                let metric = known.unwrap_or_else(|| metric.clone());
                self.last = Some(LastSeries { metric, table, set: last_set });
            }
        }
        let mut done = 0;
        while done < sets.len() {
            done += self.encoder.add(&sets[done..], &values[done * rounds..], rounds);
            if self.encoder.is_full() {
                self.close_chunk()?;
            }
        }
        Ok(())
    }

    /// Without the tables, which it shares.
    pub fn memory_bytes(&self) -> usize {
        let own = size_of_val(&self.times[..]) + self.holes.as_ref().map_or(0, String::len);
        let waiting = self.waiting_bytes + 4 * self.sets.capacity();
        let shared = self.shared.capacity() * 8 / 7 * (size_of::<(u128, Values)>() + 1);
        let parts = self.envelope.memory_bytes() + self.encoder.memory_bytes() + self.index.memory_bytes();
        own + waiting + shared + size_of_val(&self.row_groups[..]) + parts
    }

    fn close_chunk(&mut self) -> Result<()> {
        let Some(last) = self.last.as_ref().filter(|_| !self.encoder.sets.is_empty()) else { return Ok(()) };
        let metric = last.metric.clone();
        let table = last.table as u32;
        let (form, body) = self.encoder.encode();
        let values = self.store_values(form.column(), &body)?;
        let stored = StoredChunk::new(table, &self.encoder.sets, form, values.extent);
        self.chunks += 1;
        self.waiting_bytes += size_of::<WaitingChunk>() + stored.memory_bytes() + metric.name.len();
        self.waiting.push(WaitingChunk { metric, table, values, stored });
        self.sets.extend_from_slice(&self.encoder.sets);
        self.set_counts.push(self.encoder.sets.len());
        self.encoder.clear();

        if self.waiting_bytes + self.envelope.waiting_bytes() >= ROW_GROUP_BYTES {
            self.describe_chunks()?;
            self.close_row_group()?;
        } else if self.sets.len() >= SETS_IN_PAGE {
            self.write_sets()?;
        }
        Ok(())
    }

    /// Puts the page in the row of the next chunk, unless an earlier row has it.
    fn store_values(&mut self, column: Column, body: &Body) -> Result<Values> {
        let hash = xxh3_128_with_seed(&body.bytes, self.seed ^ column as u64);
        if let Some(&values) = self.shared.get(&hash) {
            return Ok(values);
        }
        let page = body.compress()?;
        let row = self.waiting.len();
        let extent = Extent::of(self.envelope.add(column, row..row + 1, &page)?, &page.body);
        let values = Values { extent, row_group: self.row_groups.len() as u32, row: self.chunks };
        if body.values >= MIN_SHARED_VALUES && self.shared.len() < MAX_SHARED_PAGES {
            self.shared.insert(hash, values);
        }
        Ok(values)
    }

    fn write_sets(&mut self) -> Result<()> {
        if !self.sets.is_empty() {
            let page = Page::of_lists(&self.set_counts, |out| delta::write(out, &self.sets))?;
            let end = self.waiting.len();
            self.envelope.add(Column::Sets, end - self.set_counts.len()..end, &page)?;
            self.sets.clear();
            self.set_counts.clear();
        }
        Ok(())
    }

    /// Writes the columns that tell other programs what the index tells us.
    fn describe_chunks(&mut self) -> Result<()> {
        self.write_sets()?;
        let chunks = &self.waiting;
        if chunks.is_empty() {
            return Ok(());
        }
        let texts = |text: fn(&WaitingChunk) -> &str| {
            Page::of_scalars(chunks.len(), |out| write_texts(out, chunks.iter().map(text)))
        };
        let numbers = |number: fn(&WaitingChunk) -> i64| {
            Page::of_scalars(chunks.len(), |out| {
                delta::write(out, &Vec::from_iter(chunks.iter().map(number)))
            })
        };
        for (column, page) in [
            (Column::Name, texts(|chunk| &chunk.metric.name)?),
            (Column::Type, texts(|chunk| chunk.metric.metric_type.as_str())?),
            (Column::Divisor, numbers(|chunk| chunk.stored.form.divisor() as i64)?),
            (Column::ValuesRow, numbers(|chunk| chunk.values.row.into())?),
            (Column::LabelTable, numbers(|chunk| chunk.table.into())?),
        ] {
            self.envelope.add(column, 0..chunks.len(), &page)?;
        }
        Ok(())
    }

    fn close_row_group(&mut self) -> Result<ColumnStarts> {
        let starts = self.envelope.close_row_group()?;
        self.row_groups.push(starts);
        for mut chunk in self.waiting.drain(..) {
            let starts = &self.row_groups[chunk.values.row_group as usize];
            chunk.stored.extent.start += starts.of(chunk.stored.form.column());
            self.index.push(&chunk.metric, chunk.stored)?;
        }
        self.waiting_bytes = 0;
        Ok(starts)
    }

    /// Closes the row group, so that no other table's pages come between those of this one.
    fn write_table(&mut self, number: usize, table: &EncodedTable) -> Result<StoredTable> {
        let rows = self.envelope.rows()..self.envelope.rows() + table.rows();
        let mut offsets = Vec::new();
        for (column, page) in TABLE_COLUMNS.into_iter().zip(&table.pages) {
            offsets.push(self.envelope.add(column, rows.clone(), page)?);
        }
        if !rows.is_empty() {
            let page =
                Page::of_scalars(rows.len(), |out| delta::write(out, &vec![number as u32; rows.len()]))?;
            self.envelope.add(Column::LabelTable, rows, &page)?;
        }
        let starts = self.close_row_group()?;
        Ok(table.stored_at(
            TABLE_COLUMNS.into_iter().zip(offsets).map(|(column, offset)| starts.of(column) + offset),
        ))
    }

    pub fn finish(mut self) -> Result<W> {
        self.close_chunk()?;
        self.describe_chunks()?;

        let mut times = Vec::new();
        delta::write(&mut times, &self.times);
        let row = self.envelope.rows();
        let page = Page::of_lists(&[self.times.len()], |out| out.extend(&times))?;
        self.envelope.add(Column::Times, row..row + 1, &page)?;

        let mut tables = Vec::new();
        for (number, table) in std::mem::take(&mut self.tables).iter().enumerate() {
            tables.push(self.write_table(number, table)?);
        }
        self.close_row_group()?;

        let mut envelope = self.envelope;
        let pieces = self.index.finish(envelope.position(), |piece| envelope.write_aside(piece))?;
        let header =
            StoredHeader { rounds: self.times.len() as u32, times, holes: self.holes, tables, pieces };
        envelope.write_aside(&header.with_trailer()?)?;
        envelope.add_to_footer(FORMAT_KEY, FORMAT_VERSION.to_string());
        if let Some(holes) = header.holes {
            envelope.add_to_footer(holes::KEY, holes);
        }
        envelope.finish()
    }
}
