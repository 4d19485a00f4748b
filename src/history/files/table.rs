//! What both kinds of file have in common. Knows nothing of what the cells mean.
//!
//! A file's first two columns are lists, with a page for each row: the cells, and their label sets. The
//! small columns after them are the index, which is read whole. Parquet as this crate writes it has no
//! checksums, so each row has one, and the footer has one for the index.

use parquet::data_type::{ByteArray, DataType, SliceAsBytes};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const FORMAT_VERSION: &str = "1";
pub const FORMAT_KEY: &str = "promprune.format";
pub const TIMES_KEY: &str = "promprune.times";
pub const CHECKSUM_KEY: &str = "promprune.checksum";

/// The writer holds the label sets of a row group until the group is whole.
pub const LABEL_SETS_IN_ROW_GROUP: usize = 1 << 19;

/// The number of a label set in its block. They count up from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabelSetNumber(pub i32);

/// A kind of file.
pub trait Table {
    type Cell: DataType;
    /// The column of cells, in Parquet's schema language.
    const CELLS: &str;
    /// The two text columns of the index.
    const HEADINGS: [&str; 2];

    fn hash(cells: &[Cell<Self>], seed: u64) -> u64;
}

pub type Cell<T> = <<T as Table>::Cell as DataType>::T;

/// The lists of one row. The levels are Parquet's, for the cells.
pub struct Row<T: Table> {
    /// Ascending, and never empty.
    pub label_sets: Vec<i32>,
    pub cells: Vec<Cell<T>>,
    pub definition_levels: Vec<i16>,
    pub repetition_levels: Vec<i16>,
}

impl<T: Table> Row<T> {
    pub fn checksum(&self) -> i64 {
        let hash = xxh3_64_with_seed(i32::slice_as_bytes(&self.label_sets), 0);
        let hash = xxh3_64_with_seed(i16::slice_as_bytes(&self.definition_levels), hash);
        T::hash(&self.cells, hash).cast_signed()
    }
}

/// Which label sets a chunk has.
#[derive(Clone, Copy, Debug)]
pub struct ChunkExtent {
    pub first: LabelSetNumber,
    pub last: LabelSetNumber,
    pub count: usize,
}

/// The small columns of some rows.
#[derive(Default)]
pub struct Index {
    pub headings: [Vec<ByteArray>; 2],
    /// The first label set, the last, and their count.
    pub extents: [Vec<i32>; 3],
    pub checksums: Vec<i64>,
}

impl Index {
    pub fn hash(&self, seed: u64) -> u64 {
        let hash = self.headings.iter().fold(seed, |hash, column| hash_texts(column, hash));
        let hash = self
            .extents
            .iter()
            .fold(hash, |hash, column| xxh3_64_with_seed(i32::slice_as_bytes(column), hash));
        xxh3_64_with_seed(i64::slice_as_bytes(&self.checksums), hash)
    }
}

pub fn hash_texts(texts: &[ByteArray], seed: u64) -> u64 {
    texts.iter().fold(seed, |hash, text| xxh3_64_with_seed(text.data(), hash))
}

/// The repetition levels of a flat list.
pub fn list_levels(length: usize) -> Vec<i16> {
    (0..length).map(|at| i16::from(at > 0)).collect()
}
