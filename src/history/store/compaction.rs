//! Merges successive blocks of a stream into one.
//!
//! That puts the values of a series side by side, where those that do not change take almost no space, and a
//! query finds them in one read. It holds a chunk and a piece of the index of each input at a time.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::catalog::{Block, Compaction};
use super::directory::Store;
use super::plan::{self, Limits};
use crate::history::block::{BlockWriter, EncodedTable};
use crate::history::holes;
use crate::history::labels::MAX_TABLE_BYTES;
use crate::history::layout::{BlockName, Stream};
use crate::history::scan::{
    Allowance, NameFilter, OpenBlock, ReadError, Rounds, Rows, Scan, Union, UnionBuilder, used_tables,
};
use crate::history::time::TimeRange;

/// Whatever the names and labels are. If the blocks need more, fewer of them are merged.
pub(super) const MAX_MEMORY: usize = 96 << 20;
/// Every query of a block reads its header, so its list of holes must not grow without end.
const MAX_HEADER_BYTES: usize = 8 << 20;
pub(super) const RETRY: Duration = Duration::from_secs(60);

/// Does the next step for a stream, and says whether there was one. With `is_forced`, it does not wait for
/// more rounds.
pub fn compact(store: &Store, stream: Stream, is_forced: bool, stop: &CancellationToken) -> Result<bool> {
    store.delete_covered(stream)?;
    if store.leaves_compaction_to_holder() {
        return Ok(false);
    }
    let limits = Limits::new(store.settings().retention, store.size_limit());
    let planned =
        plan::next(store.catalog().of(stream), limits, Instant::now(), is_forced).map(<[_]>::to_vec);
    let Some(mut inputs) = planned else { return Ok(false) };
    let mut result_is_full = false;
    loop {
        let allowance = Allowance::new(&store.memory, MAX_MEMORY, stop.clone());
        let fetched = inputs.iter().try_for_each(|input| store.fetch(input.name, stop));
        let error = match fetched.and_then(|()| merge(store, &inputs, &allowance)) {
            Ok(name) => {
                if result_is_full {
                    restrict(store, name, Compaction::Never);
                }
                return store.delete_covered(stream).map(|()| true);
            }
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(cause @ (ReadError::TooLarge | ReadError::NoMemory(_))) if inputs.len() > 2 => {
                result_is_full = matches!(cause, ReadError::TooLarge);
                inputs.truncate(inputs.len().div_ceil(2));
                continue;
            }
            Some(ReadError::TooLarge) => restrict(store, inputs[0].name, Compaction::Never),
            Some(ReadError::Damaged(damage)) => store.note_damage(damage),
            Some(ReadError::Gone(_)) => {}
            Some(ReadError::Stopped) => return Ok(false),
            _ => {
                let later = Compaction::NotBefore(Instant::now() + RETRY);
                inputs.iter().for_each(|input| restrict(store, input.name, later));
                return Err(error);
            }
        }
        return Ok(true);
    }
}

pub(super) fn restrict(store: &Store, name: BlockName, compaction: Compaction) {
    if let Some(block) = store.catalog().get_mut(name) {
        block.compaction = compaction;
    }
}

fn merge(store: &Store, inputs: &[Block], allowance: &Allowance) -> Result<BlockName> {
    let mut blocks = Vec::new();
    let mut header_bytes = 0;
    let mut charge = allowance.charge();
    for input in inputs {
        let block = OpenBlock::new(store.file(input.name)?, None)?;
        header_bytes += block.header.memory_bytes();
        if header_bytes > MAX_HEADER_BYTES {
            return Err(ReadError::TooLarge.into());
        }
        charge.set(2 * header_bytes)?;
        blocks.push(block);
    }
    let rounds = Rounds::new(&blocks, TimeRange::ALL, &[], None);
    let tables = Tables::merge(&rounds, allowance)?;
    let name = BlockName::new(inputs[0].name.stream, &rounds.times);
    let bytes = inputs.iter().map(|input| input.bytes).sum();
    store.write_own(name, bytes, |out| write(out, &rounds, tables, allowance))?;
    Ok(name)
}

fn write(out: impl Write + Send, rounds: &Rounds, tables: Tables, allowance: &Allowance) -> Result<()> {
    let mut holes = rounds.inputs.iter().flat_map(|input| input.block.header.holes.clone()).collect();
    holes::merge(&mut holes);
    let mut writer = BlockWriter::new(out, &rounds.times, &holes)?;
    let encoded_bytes = tables.encoded_bytes;
    tables.encoded.into_iter().try_for_each(|table| writer.add_table(table))?;

    let mut charge = allowance.charge();
    let rows_bytes = tables.rows.memory_bytes();
    let mut scan = Scan::new(rounds, &tables.rows, NameFilter::ANY, allowance)?;
    let mut sets = Vec::new();
    while let Some(metric) = scan.next_metric()? {
        while let Some(series) = scan.next_series()? {
            let mut rows = series.rows;
            let mut values = series.values;
            while let [first, ..] = rows {
                let table = tables.ends.partition_point(|end| end <= first);
                let start = table.checked_sub(1).map_or(0, |before| tables.ends[before]);
                let count = rows.partition_point(|&row| row < tables.ends[table]);
                sets.clear();
                sets.extend(rows[..count].iter().map(|row| row - start));
                writer.add_series(&metric, table, &sets, &values[..count * rounds.times.len()])?;
                rows = &rows[count..];
                values = &values[count * rounds.times.len()..];
            }
            charge.set(encoded_bytes + rows_bytes + writer.memory_bytes())?;
        }
    }
    writer.finish().map(drop)
}

/// The label tables of the new block. Their label sets, one table after the other, are the rows of the scan.
#[derive(Default)]
struct Tables {
    encoded: Vec<Arc<EncodedTable>>,
    encoded_bytes: usize,
    /// The row after each table's last.
    ends: Vec<u32>,
    rows: Rows,
}

impl Tables {
    /// A large table that every input has stays as it is, so that queries go on finding it decoded.
    fn merge(rounds: &Rounds, allowance: &Allowance) -> Result<Tables> {
        let used = used_tables(rounds, NameFilter::ANY, allowance)?;
        let most_sets = used.last().map_or(0, |largest| largest.entry().sets);
        let mut tables = Tables::default();
        let mut union = UnionBuilder::default();
        let mut charge = allowance.charge();
        for table in used {
            let entry = table.entry();
            allowance.check()?;
            let held = tables.encoded_bytes + tables.rows.memory_bytes();
            charge.set(held + 2 * (union.memory_bytes() + entry.memory_bytes))?;
            let has_it = |block: &OpenBlock| block.header.tables.iter().any(|own| own.id == entry.id);
            if entry.sets > most_sets / 4 && rounds.inputs.iter().all(|input| has_it(input.block)) {
                tables.rows.add_table(entry.id, entry.sets, tables.end());
                tables.push(table.block.encoded_table(table.number)?, entry.sets);
                continue;
            }
            // The size of a union is known only afterwards, so a table may have up to twice this.
            if union.table().memory_bytes() > MAX_TABLE_BYTES {
                tables.push_union(std::mem::take(&mut union).finish())?;
            }
            union.add(entry.id, table.block.table(table.number)?, (0..entry.sets).collect());
        }
        tables.push_union(union.finish()).map(|()| tables)
    }

    fn push_union(&mut self, union: Union) -> Result<()> {
        if !union.table.is_empty() {
            self.rows.append(union.rows, self.end());
            self.push(EncodedTable::new(&union.table)?, union.table.len() as u32);
        }
        Ok(())
    }

    fn push(&mut self, table: EncodedTable, sets: u32) {
        self.ends.push(self.end() + sets);
        self.encoded_bytes += table.bytes();
        self.encoded.push(table.into());
    }

    fn end(&self) -> u32 {
        self.ends.last().copied().unwrap_or(0)
    }
}
