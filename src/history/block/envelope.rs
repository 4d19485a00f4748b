//! What makes a block a Parquet file: the schema, the page headers, the row groups and the footer.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{self as parquet_page, CompressedPage, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::TypePtr;

use super::delta;
use super::page::{Levels, Page, Run, write_texts};

/// A row is null in the columns that are not for its kind. docs/history-files.md gives their meanings.
const SCHEMA_TEXT: &str = "message history {
    optional group differences (LIST) { repeated group list {
        required group element (LIST) { repeated group list { optional double element; } }
    } }
    optional group floats (LIST) { repeated group list {
        required group element (LIST) { repeated group list { optional double element; } }
    } }
    optional binary name (STRING);
    optional binary type (STRING);
    optional int64 divisor;
    optional int32 values_row;
    optional group sets (LIST) { repeated group list { required int32 element; } }
    optional int32 label_table;
    optional group times (LIST) { repeated group list { required int64 element (TIMESTAMP(MILLIS, true)); } }
    optional binary label (STRING);
    optional group label_values (LIST) { repeated group list { required binary element (STRING); } }
    optional group label_sets (LIST) { repeated group list { required int32 element; } }
    optional group value_numbers (LIST) { repeated group list { required int32 element; } }
}";

static SCHEMA: LazyLock<TypePtr> =
    LazyLock::new(|| Arc::new(parse_message_type(SCHEMA_TEXT).expect("the schema is valid")));

#[derive(Clone, Copy)]
pub enum Column {
    Differences,
    Floats,
    Name,
    Type,
    Divisor,
    ValuesRow,
    Sets,
    LabelTable,
    Times,
    Label,
    LabelValues,
    LabelSets,
    ValueNumbers,
}

impl Column {
    /// In the order of the schema.
    const ALL: [Column; 13] = {
        use Column::*;
        [
            Differences,
            Floats,
            Name,
            Type,
            Divisor,
            ValuesRow,
            Sets,
            LabelTable,
            Times,
            Label,
            LabelValues,
            LabelSets,
            ValueNumbers,
        ]
    };

    fn encoding(self) -> Encoding {
        match self {
            Column::Differences => Encoding::BYTE_STREAM_SPLIT,
            Column::Floats => Encoding::PLAIN,
            Column::Name | Column::Type | Column::Label | Column::LabelValues => Encoding::DELTA_BYTE_ARRAY,
            _ => Encoding::DELTA_BINARY_PACKED,
        }
    }

    fn page_of_nulls(self, rows: usize) -> Result<Page> {
        use Column::*;
        let zeros = Levels(vec![Run { level: 0, count: rows }]);
        let is_list = !matches!(self, Name | Type | Divisor | ValuesRow | LabelTable | Label);
        let none = Levels::default();
        Page::new(if is_list { &zeros } else { &none }, &zeros, |out| match self.encoding() {
            Encoding::DELTA_BINARY_PACKED => delta::write::<i64>(out, &[]),
            Encoding::DELTA_BYTE_ARRAY => write_texts(out, [].into_iter()),
            _ => {}
        })
    }
}

/// The pages of one column in the open row group.
struct Pages {
    bytes: TrackedWrite<Vec<u8>>,
    rows: usize,
    values: usize,
    uncompressed_bytes: usize,
}

impl Pages {
    fn new() -> Pages {
        Pages { bytes: TrackedWrite::new(Vec::new()), rows: 0, values: 0, uncompressed_bytes: 0 }
    }

    fn push(&mut self, column: Column, page: &Page, rows: usize) -> Result<()> {
        let data_page = parquet_page::Page::DataPage {
            buf: page.body.clone(),
            num_values: page.values.try_into()?,
            encoding: column.encoding(),
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let compressed = CompressedPage::new(data_page, page.uncompressed_bytes()?);
        let written = SerializedPageWriter::new(&mut self.bytes).write_page(compressed)?;
        self.uncompressed_bytes += written.uncompressed_size;
        self.values += page.values;
        self.rows += rows;
        Ok(())
    }

    fn fill_with_nulls(&mut self, column: Column, end_row: usize) -> Result<()> {
        match end_row - self.rows {
            0 => Ok(()),
            rows => self.push(column, &column.page_of_nulls(rows)?, rows),
        }
    }
}

/// Where each column of a written row group starts in the file.
#[derive(Clone, Copy)]
pub struct ColumnStarts([u64; Column::ALL.len()]);

impl ColumnStarts {
    pub fn of(&self, column: Column) -> u64 {
        self.0[column as usize]
    }
}

/// Parquet keeps a row group's columns apart, so its pages wait in memory until it is closed.
pub struct Envelope<W: Write + Send> {
    file: SerializedFileWriter<W>,
    columns: [Pages; Column::ALL.len()],
}

impl<W: Write + Send> Envelope<W> {
    pub fn new(out: W) -> Result<Self> {
        let properties = WriterProperties::builder().set_created_by("promprune".to_owned()).build();
        let file = SerializedFileWriter::new(out, SCHEMA.clone(), Arc::new(properties))?;
        Ok(Envelope { file, columns: Column::ALL.map(|_| Pages::new()) })
    }

    /// The rows of the open row group.
    pub fn rows(&self) -> usize {
        self.columns.iter().map(|pages| pages.rows).fold(0, usize::max)
    }

    pub fn waiting_bytes(&self) -> usize {
        self.columns.iter().map(|pages| pages.bytes.bytes_written()).sum()
    }

    pub fn memory_bytes(&self) -> usize {
        // Each column has a write buffer, and the footer's entry for it in each row group waits for the end.
        let of_column = (8 << 10) + self.file.flushed_row_groups().len() * size_of::<ColumnChunkMetaData>();
        self.columns.iter().map(|pages| pages.bytes.inner().capacity() + of_column).sum()
    }

    /// Adds a page with these rows of the open row group, and tells where its body starts within the column.
    pub fn add(&mut self, column: Column, rows: std::ops::Range<usize>, page: &Page) -> Result<u64> {
        let pages = &mut self.columns[column as usize];
        pages.fill_with_nulls(column, rows.start)?;
        pages.push(column, page, rows.len())?;
        Ok((pages.bytes.bytes_written() - page.body.len()) as u64)
    }

    pub fn close_row_group(&mut self) -> Result<ColumnStarts> {
        let rows = self.rows();
        let mut starts = ColumnStarts([self.position(); Column::ALL.len()]);
        if rows == 0 {
            return Ok(starts);
        }
        let mut position = self.position();
        let descriptors = self.file.schema_descr().columns().to_vec();
        let mut group = self.file.next_row_group()?;
        for (column, descriptor) in Column::ALL.into_iter().zip(descriptors) {
            let mut pages = std::mem::replace(&mut self.columns[column as usize], Pages::new());
            pages.fill_with_nulls(column, rows)?;
            let bytes = Bytes::from(pages.bytes.into_inner()?);
            let metadata = ColumnChunkMetaData::builder(descriptor)
                .set_compression(Compression::ZSTD(Default::default()))
                .set_encodings(vec![Encoding::RLE, column.encoding()])
                .set_total_compressed_size(bytes.len() as i64)
                .set_total_uncompressed_size(pages.uncompressed_bytes as i64)
                .set_num_values(pages.values as i64)
                .set_data_page_offset(0)
                .build()?;
            let closed = ColumnCloseResult {
                bytes_written: bytes.len() as u64,
                rows_written: rows as u64,
                metadata,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            group.append_column(&bytes, closed)?;
            starts.0[column as usize] = position;
            position += bytes.len() as u64;
        }
        group.close()?;
        Ok(starts)
    }

    pub fn position(&self) -> u64 {
        self.file.bytes_written() as u64
    }

    /// Writes bytes that the footer does not mention.
    pub fn write_aside(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.file.write_all(bytes)?)
    }

    pub fn add_to_footer(&mut self, key: &str, value: String) {
        self.file.append_key_value_metadata(KeyValue::new(key.to_owned(), value));
    }

    /// Writes the footer, directly after the last bytes. The row group must be closed.
    pub fn finish(self) -> Result<W> {
        let mut out = self.file.into_inner()?;
        out.flush()?;
        Ok(out)
    }
}
