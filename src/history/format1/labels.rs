//! Makes label tables of a directory's labels files, and keeps where each of their label sets went.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parquet::data_type::ByteArrayType;

use super::table::Table;
use crate::exposition::parse_labels;
use crate::history::block::EncodedTable;
use crate::history::labels::TableBuilder;
use crate::history::layout::BlockName;
use crate::history::scan::{Allowance, Charge, Damage, ReadError};

/// A series of 16 rounds, while the series of its name and table are sorted.
const BYTES_PER_SERIES: usize = 16 * size_of::<f64>();

/// In place of a set: no file has its text, or no series needs it.
const NO_SET: u32 = u32::MAX;

/// Each table has successive numbers of format 1. So the series of a name come one table after the other.
pub struct Tables<'a> {
    pub encoded: Vec<Arc<EncodedTable>>,
    /// The first file that was damaged. The block may not need it.
    pub damage: Option<Damage>,
    /// The number after each table's last.
    ends: Vec<usize>,
    /// For each number, the set in its table. For the table being built, what `builder` has given.
    sets: Vec<u32>,
    builder: TableBuilder,
    table_bytes: usize,
    encoded_bytes: usize,
    charge: Charge<'a>,
}

impl<'a> Tables<'a> {
    /// A table takes about `table_bytes` at most, to build it and to sort its series.
    pub fn read(
        paths: &[PathBuf],
        block: BlockName,
        is_needed: impl Fn(usize) -> bool,
        table_bytes: usize,
        allowance: &'a Allowance,
    ) -> Result<Tables<'a>> {
        let mut tables = Tables {
            encoded: Vec::new(),
            damage: None,
            ends: Vec::new(),
            sets: Vec::new(),
            builder: TableBuilder::default(),
            table_bytes,
            encoded_bytes: 0,
            charge: allowance.charge(),
        };
        for path in paths {
            let Err(error) = tables.add_file(path, block, &is_needed, allowance) else { continue };
            let Some(ReadError::Damaged(damage)) = error.downcast_ref() else { return Err(error) };
            tables.damage.get_or_insert_with(|| damage.clone());
        }
        tables.close_table()?;
        tables.charge_again()?;
        Ok(tables)
    }

    /// The table and the set of a number.
    pub fn find(&self, number: usize) -> Option<(usize, u32)> {
        let set = *self.sets.get(number)?;
        (set != NO_SET).then(|| (self.ends.partition_point(|&end| end <= number), set))
    }

    fn add_file(
        &mut self,
        path: &Path,
        block: BlockName,
        is_needed: impl Fn(usize) -> bool,
        allowance: &Allowance,
    ) -> Result<()> {
        let mut file = Table::<ByteArrayType>::open(path, block)?;
        let mut charge = allowance.charge();
        charge.set(file.memory_bytes())?;
        while let Some(row) = file.next_row()? {
            for (&number, text) in row.label_sets.iter().zip(&row.cells) {
                let number = number.cast_unsigned() as usize;
                // A compaction that was cut short has left the text in two files.
                if number < self.sets.len() || !is_needed(number) {
                    continue;
                }
                let Some(labels) = text.as_utf8().ok().and_then(|text| parse_labels(text).ok()) else {
                    return Err(ReadError::from(file.origin.damage("a label set cannot be parsed")).into());
                };
                self.charge.add(size_of::<u32>() * (number - self.sets.len()))?;
                self.sets.resize(number, NO_SET);
                let added = self.builder.add(&labels);
                self.sets.push(added);
                if self.builder.memory_bytes() + added as usize * BYTES_PER_SERIES >= self.table_bytes {
                    self.charge_again()?;
                    self.close_table()?;
                }
            }
            allowance.check()?;
            self.charge_again()?;
        }
        Ok(())
    }

    fn close_table(&mut self) -> Result<()> {
        if self.builder.is_empty() {
            return Ok(());
        }
        let (table, sorted) = std::mem::take(&mut self.builder).finish();
        let start = self.ends.last().copied().unwrap_or(0);
        for set in self.sets[start..].iter_mut().filter(|set| **set != NO_SET) {
            *set = sorted[*set as usize];
        }
        self.ends.push(self.sets.len());
        let encoded = EncodedTable::new(&table)?;
        self.encoded_bytes += encoded.bytes();
        self.encoded.push(encoded.into());
        Ok(())
    }

    fn charge_again(&mut self) -> Result<(), ReadError> {
        self.charge.set(self.encoded_bytes + size_of_val(&self.sets[..]) + self.builder.memory_bytes())
    }
}
