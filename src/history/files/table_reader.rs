//! Reads single rows of a table, and gives nothing that has not matched its checksum.

use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::file::reader::{FileReader, RowGroupReader};
use parquet::file::serialized_reader::{ReadOptionsBuilder, SerializedFileReader};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::holes;
use super::source::Source;
use super::table::{
    CHECKSUM_KEY, ChunkExtent, FORMAT_KEY, FORMAT_VERSION, Index, LABEL_SETS_IN_ROW_GROUP, LabelSetNumber,
    Row, TIMES_KEY, Table,
};
use crate::history::holes::Hole;
use crate::history::time::Timestamp;

/// A file that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is skipped: {cause}", path.display())]
pub struct Damage {
    pub path: PathBuf,
    pub cause: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// It says nothing about the file's bytes, so the next read may work.
    #[error(transparent)]
    Io(io::Error),
}

impl ReadError {
    fn io(path: &Path, error: &io::Error) -> ReadError {
        ReadError::Io(io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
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
    source: Source,
    file: SerializedFileReader<Source>,
    times: Vec<Timestamp>,
    holes: Vec<Hole>,
    places: Vec<Place>,
    cursor: Option<Cursor<T>>,
}

/// Turns every failure but that of a read into damage. The Parquet decoder may panic on bytes that it does not expect.
fn guarded<R>(path: &Path, source: &Source, read: impl FnOnce() -> Result<R>) -> Result<R, ReadError> {
    let outcome =
        catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(anyhow!("it cannot be decoded")));
    let failure = source.take_failure();
    outcome.map_err(|error| {
        if let Some(failure) = failure {
            return ReadError::io(path, &failure);
        }
        let cause = crate::text::printable(&error.to_string()).into_owned();
        Damage { path: path.to_owned(), cause }.into()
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
    let texts = |column| read_column::<ByteArrayType>(group, column);
    let numbers = |column| read_column::<Int32Type>(group, column);
    Ok(Index {
        headings: [texts(2)?, texts(3)?],
        extents: [numbers(4)?, numbers(5)?, numbers(6)?],
        checksums: read_column::<Int64Type>(group, 7)?,
    })
}

fn add_rows(row_group: usize, index: Index, places: &mut Vec<Place>, entries: &mut Vec<Entry>) {
    let Index { headings: [left, right], extents, checksums } = index;
    for (row, (headings, checksum)) in left.into_iter().zip(right).zip(checksums).enumerate() {
        let [first, last, count] = extents.each_ref().map(|column| column[row]);
        let extent =
            ChunkExtent { first: LabelSetNumber(first), last: LabelSetNumber(last), count: count as usize };
        entries.push(Entry { headings: headings.into(), extent });
        places.push(Place { row_group, row, checksum });
    }
}

/// All rows of a table in their order. It holds the index of only one row group at a time.
pub struct RowStream<T: Table> {
    pub table: TableReader<T>,
    next_group: usize,
    /// Those of the present row group that are still to come.
    entries: std::vec::IntoIter<Entry>,
}

impl<T: Table> RowStream<T> {
    pub fn open(path: PathBuf, file: File) -> Result<RowStream<T>, ReadError> {
        let table = TableReader::check(path, file, ReadOptionsBuilder::new(), |_, _| {})?;
        Ok(RowStream { table, next_group: 0, entries: Vec::new().into_iter() })
    }

    pub fn next_row(&mut self) -> Result<Option<(Entry, Row<T>)>, ReadError> {
        loop {
            let row = self.table.places.len() - self.entries.len();
            if let Some(entry) = self.entries.next() {
                return Ok(Some((entry, self.table.read(row)?)));
            }
            if self.next_group == self.table.file.num_row_groups() {
                return Ok(None);
            }
            let TableReader { path, source, file, places, .. } = &mut self.table;
            let mut entries = Vec::new();
            places.clear();
            guarded(path, source, || {
                add_rows(
                    self.next_group,
                    read_index(&*file.get_row_group(self.next_group)?)?,
                    places,
                    &mut entries,
                );
                Ok(())
            })?;
            self.entries = entries.into_iter();
            self.next_group += 1;
        }
    }
}

impl<T: Table> TableReader<T> {
    /// For reading any rows. It holds the whole index, and also gives an entry for each row.
    pub fn open(path: PathBuf, file: File) -> Result<(TableReader<T>, Vec<Entry>), ReadError> {
        let mut places = Vec::new();
        let mut entries = Vec::new();
        let options = ReadOptionsBuilder::new().with_page_index();
        let table = TableReader::check(path, file, options, |row_group, index| {
            add_rows(row_group, index, &mut places, &mut entries);
        })?;
        Ok((TableReader { places, ..table }, entries))
    }

    /// Reads the footer, and the index of one row group at a time, which it gives to `take_index`.
    fn check(
        path: PathBuf,
        file: File,
        options: ReadOptionsBuilder,
        mut take_index: impl FnMut(usize, Index),
    ) -> Result<TableReader<T>, ReadError> {
        let source = Source::new(file).map_err(|error| ReadError::io(&path, &error))?;
        guarded(&path.clone(), &source.clone(), || {
            let file = SerializedFileReader::new_with_options(source.clone(), options.build())?;
            let value_of = |key: &str| {
                let pairs = file.metadata().file_metadata().key_value_metadata()?;
                pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
            };
            let footer = |key: &str| value_of(key).with_context(|| format!("its footer lacks {key}"));
            let version = footer(FORMAT_KEY)?;
            ensure!(version == FORMAT_VERSION, "it has format {version}, which needs a later promprune");
            let mut checksum = xxh3_64_with_seed(footer(TIMES_KEY)?.as_bytes(), 0);
            for row_group in 0..file.num_row_groups() {
                let index = read_index(&*file.get_row_group(row_group)?)?;
                checksum = index.hash(checksum);
                take_index(row_group, index);
            }
            ensure!(checksum.to_string() == footer(CHECKSUM_KEY)?, "its index does not match its checksum");

            let times = footer(TIMES_KEY)?.split(',').map(|time| time.parse().map(Timestamp));
            let times = times.collect::<Result<_, _>>()?;
            let holes = holes::from_footer(value_of)?;
            Ok(TableReader { path, source, file, times, holes, places: Vec::new(), cursor: None })
        })
    }

    pub fn holes(&self) -> &[Hole] {
        &self.holes
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The times of the rounds that went into the file.
    pub fn times(&self) -> &[Timestamp] {
        &self.times
    }

    /// Reads a row and checks it. Rows are cheapest in their order.
    pub fn read(&mut self, entry: usize) -> Result<Row<T>, ReadError> {
        let Place { row_group, row: wanted, checksum } = self.places[entry];
        guarded(&self.path, &self.source, || {
            let ahead = |cursor: &Cursor<T>| cursor.row_group == row_group && cursor.next_row <= wanted;
            let mut cursor = match self.cursor.take().filter(ahead) {
                Some(cursor) => cursor,
                None => {
                    let group = self.file.get_row_group(row_group)?;
                    let cells = column_reader(&*group, 0)?;
                    let label_sets = column_reader(&*group, 1)?;
                    Cursor { row_group, next_row: 0, cells, label_sets }
                }
            };
            let skipped = wanted - cursor.next_row;
            let mut definition = Vec::new();
            let mut repetition = Vec::new();
            let mut label_sets = Vec::new();
            let mut cells = Vec::new();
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
