//! Writes a table as a Parquet file, a row at a time.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::layout::BlockName;
use super::table::{
    CHECKSUM_KEY, FORMAT_KEY, FORMAT_VERSION, Index, LABEL_SETS_IN_ROW_GROUP, Row, TIMES_KEY, Table,
    list_levels,
};
use crate::history::time::Timestamp;

fn new_writer<T: Table, W: Write + Send>(out: W) -> Result<SerializedFileWriter<W>> {
    let (cells, [first_heading, second_heading]) = (T::CELLS, T::HEADINGS);
    let schema = Arc::new(parse_message_type(&format!(
        "message history {{
            {cells}
            required group label_sets (LIST) {{ repeated group list {{ required int32 element; }} }}
            required binary {first_heading} (STRING);
            required binary {second_heading} (STRING);
            required int32 first_label_set;
            required int32 last_label_set;
            required int32 label_set_count;
            required int64 checksum;
            required binary block (STRING);
            required group times (LIST) {{
                repeated group list {{ required int64 element (TIMESTAMP(MILLIS, true)); }}
            }}
        }}"
    ))?);
    let columns = SchemaDescriptor::new(schema.clone());
    let path = |column: usize| columns.column(column).path().clone();
    // Plain values under zstd came out smaller than with a dictionary or split into byte streams.
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_dictionary_enabled(false)
        .set_column_data_page_row_count_limit(path(0), 1)
        .set_column_data_page_row_count_limit(path(1), 1);
    for column in [1, 4, 5] {
        properties = properties.set_column_encoding(path(column), Encoding::DELTA_BINARY_PACKED);
    }
    Ok(SerializedFileWriter::new(out, schema, Arc::new(properties.build()))?)
}

/// Writes a whole file. `rows` gives each row with its headings, and is asked for one at a time.
pub fn write_table<T: Table>(
    out: impl Write + Send,
    block: BlockName,
    times: &[Timestamp],
    more_footer: Vec<(&str, String)>,
    rows: impl Iterator<Item = Result<([ByteArray; 2], Row<T>)>>,
) -> Result<()> {
    let mut file = new_writer::<T, _>(out)?;
    let mut rows = rows.peekable();
    let times: Vec<i64> = times.iter().map(|time| time.0).collect();
    let times_text = times.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
    let mut checksum = xxh3_64_with_seed(times_text.as_bytes(), 0);
    while rows.peek().is_some() {
        let mut group = file.next_row_group()?;
        let index = write_lists(&mut group, &mut rows)?;
        checksum = index.hash(checksum);
        write_index(&mut group, &index, block, &times)?;
        group.close()?;
    }
    let footer = [
        (FORMAT_KEY, FORMAT_VERSION.to_owned()),
        (TIMES_KEY, times_text),
        (CHECKSUM_KEY, checksum.to_string()),
    ];
    for (key, value) in footer.into_iter().chain(more_footer) {
        file.append_key_value_metadata(KeyValue::new(key.to_owned(), value));
    }
    Ok(file.into_inner()?.flush()?)
}

/// Takes rows until the row group is full.
fn write_lists<T: Table, W: Write + Send>(
    group: &mut SerializedRowGroupWriter<W>,
    rows: &mut impl Iterator<Item = Result<([ByteArray; 2], Row<T>)>>,
) -> Result<Index> {
    let mut index = Index::default();
    let mut label_sets = Vec::new();
    let mut set_count = 0;
    let mut column = group.next_column()?.context("the schema lacks a column")?;
    while set_count < LABEL_SETS_IN_ROW_GROUP
        && let Some((headings, row)) = rows.next().transpose()?
    {
        let definition = Some(&row.definition_levels[..]);
        let repetition = Some(&row.repetition_levels[..]);
        column.typed::<T::Cell>().write_batch(&row.cells, definition, repetition)?;
        let sets = &row.label_sets;
        // A row's place in the index counts too, so that no names or labels make a group's index large.
        set_count += sets.len() + 256 + headings.iter().map(ByteArray::len).sum::<usize>();
        let extent = [sets[0], sets[sets.len() - 1], sets.len() as i32];
        index.headings.iter_mut().zip(headings).for_each(|(column, heading)| column.push(heading));
        index.extents.iter_mut().zip(extent).for_each(|(column, number)| column.push(number));
        index.checksums.push(row.checksum());
        label_sets.push(row.label_sets);
    }
    column.close()?;
    write_list_column::<Int32Type, W>(group, label_sets.iter().map(Vec::as_slice))?;
    Ok(index)
}

fn write_index<W: Write + Send>(
    group: &mut SerializedRowGroupWriter<W>,
    index: &Index,
    block: BlockName,
    times: &[i64],
) -> Result<()> {
    let rows = index.checksums.len();
    index.headings.iter().try_for_each(|column| write_column::<ByteArrayType, W>(group, column))?;
    index.extents.iter().try_for_each(|column| write_column::<Int32Type, W>(group, column))?;
    write_column::<Int64Type, W>(group, &index.checksums)?;
    // These two are for other tools, which do not see a file's name or footer.
    write_column::<ByteArrayType, W>(group, &vec![block.to_string().as_str().into(); rows])?;
    write_list_column::<Int64Type, W>(group, std::iter::repeat_n(times, rows))
}

fn write_column<D: DataType, W: Write + Send>(
    group: &mut SerializedRowGroupWriter<W>,
    values: &[D::T],
) -> Result<()> {
    let mut column = group.next_column()?.context("the schema lacks a column")?;
    column.typed::<D>().write_batch(values, None, None)?;
    Ok(column.close()?)
}

/// No list may be empty.
fn write_list_column<'a, D: DataType, W: Write + Send>(
    group: &mut SerializedRowGroupWriter<W>,
    lists: impl Iterator<Item = &'a [D::T]> + Clone,
) -> Result<()> {
    let longest = lists.clone().map(<[_]>::len).max().unwrap_or(0);
    let definition = vec![1; longest];
    let repetition = list_levels(longest);
    let mut column = group.next_column()?.context("the schema lacks a column")?;
    for list in lists {
        column.typed::<D>().write_batch(
            list,
            Some(&definition[..list.len()]),
            Some(&repetition[..list.len()]),
        )?;
    }
    Ok(column.close()?)
}
