//! The memory that reading a file will take, from its footer alone.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};

/// What a row takes once the index is parsed, apart from the text of its headings.
const BYTES_PER_ROW: usize = 256;

#[derive(Clone, Copy, Default)]
pub struct IndexSize {
    pub whole: usize,
    pub largest_row_group: usize,
}

impl IndexSize {
    /// A footer that cannot be read gives 0. Opening the file then reports the damage.
    pub fn of(file: &File) -> IndexSize {
        let footer = catch_unwind(AssertUnwindSafe(|| ParquetMetaDataReader::new().parse_and_finish(file)));
        let Ok(Ok(footer)) = footer else { return IndexSize::default() };
        let groups = footer.row_groups().iter().map(index_bytes);
        IndexSize {
            whole: groups.clone().fold(footer.memory_size(), usize::saturating_add),
            largest_row_group: groups.max().unwrap_or(0).saturating_add(footer.memory_size()),
        }
    }
}

fn index_bytes(group: &RowGroupMetaData) -> usize {
    // No real count is larger, and no sum of these overflows.
    let bounded = |count: i64| u32::try_from(count).map_or(0, |count| count as usize);
    let headings: usize =
        group.columns().iter().skip(2).take(2).map(|column| bounded(column.uncompressed_size())).sum();
    // The text is held in its page, and again as a name or as the row in hand.
    2 * headings + bounded(group.num_rows()).saturating_mul(BYTES_PER_ROW)
}
