//! Reads single rows of a table, and gives nothing that has not matched its checksum.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::file::reader::{FileReader, RowGroupReader};
use parquet::file::serialized_reader::{ReadOptionsBuilder, SerializedFileReader};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::table::{
    CHECKSUM_KEY, ChunkExtent, FORMAT_KEY, FORMAT_VERSION, Index, LABEL_SETS_IN_ROW_GROUP, LabelSetNumber,
    Row, TIMES_KEY, Table,
};
use crate::history::time::Timestamp;

/// A file that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is skipped: {cause}", path.display())]
pub struct Damage {
    pub path: PathBuf,
    pub cause: String,
}

/// What the index says of one row.
pub struct Entry {
    pub headings: [ByteArray; 2],
    pub extent: ChunkExtent,
}

struct Place {
    row_group: usize,
    row: usize,
    checksum: i64,
}

/// The list columns of one row group, which can be read only forwards.
struct Cursor<T: Table> {
    row_group: usize,
    next_row: usize,
    cells: ColumnReaderImpl<T::Cell>,
    label_sets: ColumnReaderImpl<Int32Type>,
}

/// An open file whose index has been checked.
pub struct TableReader<T: Table> {
    path: PathBuf,
    file: SerializedFileReader<File>,
    times: Vec<Timestamp>,
    places: Vec<Place>,
    cursor: Option<Cursor<T>>,
}

/// Turns every failure into damage. The Parquet decoder may panic on bytes that it does not expect.
fn guarded<R>(path: &Path, read: impl FnOnce() -> Result<R>) -> Result<R, Damage> {
    let outcome =
        catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(anyhow!("it cannot be decoded")));
    outcome.map_err(|error| {
        let cause = crate::text::printable(&error.to_string()).into_owned();
        Damage { path: path.to_owned(), cause }
    })
}

fn column_reader<D: DataType>(group: &dyn RowGroupReader, column: usize) -> Result<ColumnReaderImpl<D>> {
    ensure!(column < group.num_columns(), "a column is missing");
    D::get_column_reader(group.get_column_reader(column)?).context("a column has the wrong type")
}

fn read_column<D: DataType>(group: &dyn RowGroupReader, column: usize) -> Result<Vec<D::T>> {
    let mut values = Vec::new();
    column_reader::<D>(group, column)?.read_records(LABEL_SETS_IN_ROW_GROUP, None, None, &mut values)?;
    Ok(values)
}

fn read_index(group: &dyn RowGroupReader) -> Result<Index> {
    let (texts, numbers) = (
        |column| read_column::<ByteArrayType>(group, column),
        |column| read_column::<Int32Type>(group, column),
    );
    Ok(Index {
        headings: [texts(2)?, texts(3)?],
        extents: [numbers(4)?, numbers(5)?, numbers(6)?],
        checksums: read_column::<Int64Type>(group, 7)?,
    })
}

impl<T: Table> TableReader<T> {
    /// Also gives an entry for each row.
    pub fn open(path: PathBuf, file: File) -> Result<(TableReader<T>, Vec<Entry>), Damage> {
        guarded(&path.clone(), || {
            let options = ReadOptionsBuilder::new().with_page_index().build();
            let file = SerializedFileReader::new_with_options(file, options)?;
            let footer = |key: &str| {
                let pairs = file.metadata().file_metadata().key_value_metadata();
                let pair = pairs.and_then(|pairs| pairs.iter().find(|pair| pair.key == key));
                pair.and_then(|pair| pair.value.as_deref()).with_context(|| format!("its footer lacks {key}"))
            };
            let version = footer(FORMAT_KEY)?;
            ensure!(version == FORMAT_VERSION, "it has format {version}, which needs a later promprune");
            let mut checksum = xxh3_64_with_seed(footer(TIMES_KEY)?.as_bytes(), 0);
            let indexes = (0..file.num_row_groups()).map(|group| read_index(&*file.get_row_group(group)?));
            let indexes = indexes.collect::<Result<Vec<_>>>()?;
            indexes.iter().for_each(|index| checksum = index.hash(checksum));
            ensure!(checksum.to_string() == footer(CHECKSUM_KEY)?, "its index does not match its checksum");

            let times = footer(TIMES_KEY)?.split(',').map(|time| time.parse().map(Timestamp));
            let times = times.collect::<Result<_, _>>()?;
            let (mut places, mut entries) = (Vec::new(), Vec::new());
            for (row_group, index) in indexes.into_iter().enumerate() {
                let Index { headings: [left, right], extents, checksums } = index;
                for (row, (headings, checksum)) in left.into_iter().zip(right).zip(checksums).enumerate() {
                    let [first, last, count] = extents.each_ref().map(|column| column[row]);
                    let extent = ChunkExtent {
                        first: LabelSetNumber(first),
                        last: LabelSetNumber(last),
                        count: count as usize,
                    };
                    entries.push(Entry { headings: headings.into(), extent });
                    places.push(Place { row_group, row, checksum });
                }
            }
            Ok((TableReader { path, file, times, places, cursor: None }, entries))
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The times of the rounds that went into the file.
    pub fn times(&self) -> &[Timestamp] {
        &self.times
    }

    /// Reads a row and checks it. Rows are cheapest in their order.
    pub fn read(&mut self, entry: usize) -> Result<Row<T>, Damage> {
        let Place { row_group, row: wanted, checksum } = self.places[entry];
        guarded(&self.path, || {
            let ahead = |cursor: &Cursor<T>| cursor.row_group == row_group && cursor.next_row <= wanted;
            let mut cursor = match self.cursor.take().filter(ahead) {
                Some(cursor) => cursor,
                None => {
                    let group = self.file.get_row_group(row_group)?;
                    let (cells, label_sets) = (column_reader(&*group, 0)?, column_reader(&*group, 1)?);
                    Cursor { row_group, next_row: 0, cells, label_sets }
                }
            };
            let skipped = wanted - cursor.next_row;
            let (mut definition, mut repetition) = (Vec::new(), Vec::new());
            let (mut label_sets, mut cells) = (Vec::new(), Vec::new());
            cursor.label_sets.skip_records(skipped)?;
            cursor.label_sets.read_records(
                1,
                Some(&mut definition),
                Some(&mut repetition),
                &mut label_sets,
            )?;
            definition.clear();
            repetition.clear();
            cursor.cells.skip_records(skipped)?;
            cursor.cells.read_records(1, Some(&mut definition), Some(&mut repetition), &mut cells)?;
            let row = Row { label_sets, cells, definition_levels: definition, repetition_levels: repetition };
            ensure!(row.checksum() == checksum, "row {entry} does not match its checksum");
            self.cursor = Some(Cursor { next_row: wanted + 1, ..cursor });
            Ok(row)
        })
    }
}
