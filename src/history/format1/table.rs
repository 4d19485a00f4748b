//! Reads the rows of either kind of file in their order, and gives nothing that has not matched its checksum.
//!
//! The first two columns are lists: a row's cells, and their label sets. The small columns after them are the
//! index, which has a checksum for each row. The footer has one for the index.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type, SliceAsBytes,
};
use parquet::file::reader::{FileReader, RowGroupReader};
use parquet::file::serialized_reader::SerializedFileReader;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::layout::at;
use super::source::Source;
use crate::history::block::holes;
use crate::history::holes::Hole;
use crate::history::layout::BlockName;
use crate::history::scan::{Damage, ReadError};
use crate::history::time::Timestamp;

/// No row group has more rows.
const MAX_ROWS: usize = 1 << 19;
/// The index of one row group, a row, and their pages.
const ROW_GROUP_BYTES: usize = 2 << 20;

/// What a kind of file has in its first column.
pub trait Cells: DataType {
    fn hash(cells: &[Self::T], seed: u64) -> u64;
}

impl Cells for DoubleType {
    fn hash(cells: &[f64], seed: u64) -> u64 {
        hash_numbers(cells, seed)
    }
}

impl Cells for ByteArrayType {
    fn hash(cells: &[ByteArray], seed: u64) -> u64 {
        cells.iter().fold(seed, |hash, text| xxh3_64_with_seed(text.data(), hash))
    }
}

fn hash_numbers<T: SliceAsBytes>(numbers: &[T], seed: u64) -> u64 {
    xxh3_64_with_seed(T::slice_as_bytes(numbers), seed)
}

pub struct Row<C: Cells> {
    /// In a samples file, the name and the type.
    pub headings: [ByteArray; 2],
    /// Ascending.
    pub label_sets: Vec<i32>,
    /// Without the nulls, which Parquet's definition levels tell.
    pub cells: Vec<C::T>,
    pub definition_levels: Vec<i16>,
}

pub struct Table<C: Cells> {
    pub times: Vec<Timestamp>,
    pub holes: Vec<Hole>,
    pub origin: Origin,
    file: SerializedFileReader<Source>,
    next_group: usize,
    group: Option<RowGroup<C>>,
}

/// Whose fault an error is.
pub struct Origin {
    block: BlockName,
    place: String,
    source: Source,
}

impl Origin {
    pub fn damage(&self, cause: &str) -> Damage {
        Damage {
            block: self.block,
            place: self.place.clone(),
            cause: crate::text::printable(cause).into_owned(),
        }
    }

    /// Turns every failure but that of a read into damage. The decoder may panic on bytes that it does not expect.
    fn guarded<R>(&self, read: impl FnOnce() -> Result<R>) -> Result<R, ReadError> {
        let outcome =
            catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(anyhow!("it cannot be decoded")));
        let failure = self.source.take_failure();
        outcome.map_err(|error| match failure {
            Some(failure) => at(self.place.as_ref(), &failure).into(),
            None => self.damage(&error.to_string()).into(),
        })
    }
}

impl<C: Cells> Table<C> {
    /// Checks the footer and the index. `block` is the one that needs the file.
    pub fn open(path: &Path, block: BlockName) -> Result<Table<C>, ReadError> {
        let source = File::open(path).and_then(Source::new).map_err(|error| at(path, &error))?;
        let origin = Origin { block, place: path.display().to_string(), source };
        let file = origin.guarded(|| Ok(SerializedFileReader::new(origin.source.clone())?))?;
        let (times, holes) = origin.guarded(|| Self::check(&file))?;
        Ok(Table { times, holes, origin, file, next_group: 0, group: None })
    }

    fn check(file: &SerializedFileReader<Source>) -> Result<(Vec<Timestamp>, Vec<Hole>)> {
        let value_of = |key: &str| {
            let pairs = file.metadata().file_metadata().key_value_metadata()?;
            pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
        };
        let footer = |key: &str| value_of(key).with_context(|| format!("its footer lacks {key}"));
        ensure!(footer("promprune.format")? == "1", "it does not have format 1, as its name says");
        let times = footer("promprune.times")?;
        let mut checksum = xxh3_64(times.as_bytes());
        for number in 0..file.num_row_groups() {
            checksum = Index::read(&*file.get_row_group(number)?)?.hash(checksum);
        }
        ensure!(
            checksum.to_string() == footer("promprune.checksum")?,
            "its index does not match its checksum"
        );
        let holes = match (value_of(holes::KEY), value_of("promprune.left_out_checksum")) {
            (None, None) => Vec::new(),
            (Some(text), Some(sum)) if xxh3_64(text.as_bytes()).to_string() == sum => holes::from_json(text)?,
            _ => bail!("its list of what was left out does not match its checksum"),
        };
        Ok((times.split(',').map(|time| time.parse().map(Timestamp)).collect::<Result<_, _>>()?, holes))
    }

    pub fn memory_bytes(&self) -> usize {
        // The footer has the holes too.
        2 * self.file.metadata().memory_size() + ROW_GROUP_BYTES
    }

    pub fn next_row(&mut self) -> Result<Option<Row<C>>, ReadError> {
        self.origin.guarded(|| {
            loop {
                if let Some(group) = &mut self.group
                    && group.next_row < group.index.checksums.len()
                {
                    return group.read_row().map(Some);
                }
                if self.next_group == self.file.num_row_groups() {
                    return Ok(None);
                }
                let group = self.file.get_row_group(self.next_group)?;
                self.group = Some(RowGroup {
                    index: Index::read(&*group)?,
                    cells: column_reader(&*group, 0)?,
                    label_sets: column_reader(&*group, 1)?,
                    next_row: 0,
                });
                self.next_group += 1;
            }
        })
    }
}

struct RowGroup<C: Cells> {
    index: Index,
    cells: ColumnReaderImpl<C>,
    label_sets: ColumnReaderImpl<Int32Type>,
    next_row: usize,
}

impl<C: Cells> RowGroup<C> {
    fn read_row(&mut self) -> Result<Row<C>> {
        let (label_sets, _) = read_list(&mut self.label_sets)?;
        let (cells, definition_levels) = read_list(&mut self.cells)?;
        let checksum = C::hash(&cells, hash_numbers(&definition_levels, hash_numbers(&label_sets, 0)));
        ensure!(
            checksum.cast_signed() == self.index.checksums[self.next_row],
            "a row does not match its checksum"
        );
        let headings = self.index.headings.each_ref().map(|column| column[self.next_row].clone());
        self.next_row += 1;
        Ok(Row { headings, label_sets, cells, definition_levels })
    }
}

struct Index {
    headings: [Vec<ByteArray>; 2],
    /// Each row's first label set, its last, and their count.
    extents: [Vec<i32>; 3],
    checksums: Vec<i64>,
}

impl Index {
    fn read(group: &dyn RowGroupReader) -> Result<Index> {
        let texts = |column| read_column::<ByteArrayType>(group, column);
        let numbers = |column| read_column::<Int32Type>(group, column);
        Ok(Index {
            headings: [texts(2)?, texts(3)?],
            extents: [numbers(4)?, numbers(5)?, numbers(6)?],
            checksums: read_column::<Int64Type>(group, 7)?,
        })
    }

    fn hash(&self, seed: u64) -> u64 {
        let hash = self.headings.iter().fold(seed, |hash, column| ByteArrayType::hash(column, hash));
        let hash = self.extents.iter().fold(hash, |hash, column| hash_numbers(column, hash));
        hash_numbers(&self.checksums, hash)
    }
}

fn column_reader<D: DataType>(group: &dyn RowGroupReader, column: usize) -> Result<ColumnReaderImpl<D>> {
    ensure!(column < group.num_columns(), "a column is missing");
    D::get_column_reader(group.get_column_reader(column)?).context("a column has the wrong type")
}

fn read_column<D: DataType>(group: &dyn RowGroupReader, column: usize) -> Result<Vec<D::T>> {
    let mut values = Vec::new();
    column_reader::<D>(group, column)?.read_records(MAX_ROWS, None, None, &mut values)?;
    Ok(values)
}

/// The next row's values, and their definition levels.
fn read_list<D: DataType>(column: &mut ColumnReaderImpl<D>) -> Result<(Vec<D::T>, Vec<i16>)> {
    let mut values = Vec::new();
    let mut levels = Vec::new();
    column.read_records(1, Some(&mut levels), Some(&mut Vec::new()), &mut values)?;
    Ok((values, levels))
}
