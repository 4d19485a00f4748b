//! Tells which metrics some rounds have, and the names of their labels. It reads no sample.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};

use super::reader::Reader;
use super::request::QueryError;
use crate::history::block::Chunk;
use crate::history::labels::LabelTable;
use crate::history::scan::{NameFilter, OpenBlock, ReadError};
use crate::history::series::Metric;
use crate::history::time::TimeRange;

impl Reader {
    /// Gives `take` a metric with each combination of label names that its series have. `seen` remembers chunks from
    /// one call to the next, so that a round which is like the last costs little.
    pub fn describe_metrics(
        &mut self,
        range: TimeRange,
        seen: &mut HashSet<u64>,
        take: &mut dyn FnMut(&Metric, &[&str]),
    ) -> Result<(), QueryError> {
        const MAX_SEEN: usize = 100_000;
        let Reader { streams, allowance, .. } = self;
        let hasher = foldhash::quality::FixedState::default();
        for stream in streams.list(range)? {
            streams.read(stream, range, |rounds| {
                for block in rounds.inputs.iter().map(|input| input.block) {
                    let key = |chunk: &Chunk| {
                        let table = block.header.tables[chunk.table as usize].id;
                        hasher.hash_one((&chunk.metric.name, table, chunk.hash_of_sets()))
                    };
                    let mut new = Vec::new();
                    NameFilter::ANY.for_each_chunk(block, allowance, |chunk| {
                        if !seen.contains(&key(chunk)) {
                            new.push(chunk.clone());
                        }
                    })?;
                    let mut charge = allowance.charge();
                    charge.add(new.iter().map(Chunk::memory_bytes).sum())?;
                    describe(block, &mut new, take)?;
                    if seen.len() + new.len() > MAX_SEEN {
                        seen.clear();
                    }
                    seen.extend(new.iter().take(MAX_SEEN).map(key));
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

fn describe(
    block: &OpenBlock,
    chunks: &mut [Chunk],
    take: &mut dyn FnMut(&Metric, &[&str]),
) -> Result<(), ReadError> {
    chunks.sort_by_key(|chunk| chunk.table);
    for of_one_table in chunks.chunk_by(|a, b| a.table == b.table) {
        let table = block.table(of_one_table[0].table as usize)?;
        let (combinations, combination_of_set) = combinations(&table);
        for of_one_name in of_one_table.chunk_by(|a, b| a.metric.name == b.metric.name) {
            let mut found = Vec::new();
            for set in of_one_name.iter().flat_map(Chunk::sets) {
                if found.last() != Some(&combination_of_set[set as usize]) {
                    found.push(combination_of_set[set as usize]);
                }
            }
            found.sort_unstable();
            found.dedup();
            found.into_iter().for_each(|at| take(&of_one_name[0].metric, &combinations[at]));
        }
    }
    Ok(())
}

/// The distinct lists of label names, and for each set the position of its own.
fn combinations(table: &LabelTable) -> (Vec<Vec<&str>>, Vec<usize>) {
    let mut all = Vec::new();
    let mut positions = HashMap::<Vec<&str>, usize>::default();
    let mut names = Vec::new();
    let position_of = |set| {
        names.clear();
        names.extend(table.pairs(set).map(|(name, _)| name));
        positions.get(&names).copied().unwrap_or_else(|| {
            positions.insert(names.clone(), all.len());
            all.push(names.clone());
            all.len() - 1
        })
    };
    let of_sets = (0..table.len() as u32).map(position_of).collect();
    (all, of_sets)
}
