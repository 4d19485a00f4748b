//! A samples file: for each name in order, the values of its series in the file's rounds.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use parquet::data_type::{ByteArray, DoubleType, SliceAsBytes};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::holes;
use super::layout::BlockName;
use super::table::{ChunkExtent, LabelSetNumber, Row, Table};
use super::table_reader::{Entry, ReadError, RowStream, TableReader};
use super::table_writer::write_table;
use crate::history::holes::Hole;
use crate::history::series::Metric;
use crate::history::time::Timestamp;
use crate::model::MetricType;

/// Larger chunks compress a little better, and smaller ones make a query for one topic cheaper.
pub const CHUNK_VALUES: usize = 4096;

/// The definition levels of a value that is there, and of a null.
const PRESENT: i16 = 3;
const ABSENT: i16 = 2;

struct Samples;

impl Table for Samples {
    type Cell = DoubleType;
    const CELLS: &str = "required group samples (LIST) { repeated group list {
        required group element (LIST) { repeated group list { optional double element; } }
    } }";
    const HEADINGS: [&str; 2] = ["name", "type"];

    fn hash(cells: &[f64], seed: u64) -> u64 {
        xxh3_64_with_seed(f64::slice_as_bytes(cells), seed)
    }
}

/// Some series of one name.
pub struct SampleChunk {
    pub metric: Metric,
    /// Ascending, and never empty.
    pub label_sets: Vec<LabelSetNumber>,
    /// For each label set, its value in each of the file's rounds.
    pub values: Vec<Option<f64>>,
}

/// The chunks come in the order of their names, and then of their label sets.
pub fn write_samples(
    out: impl Write + Send,
    block: BlockName,
    times: &[Timestamp],
    holes: &[Hole],
    chunks: impl Iterator<Item = Result<SampleChunk>>,
) -> Result<()> {
    let row = |chunk: SampleChunk| {
        // A value starts the row (0), starts a series (1), or goes on with its series (2).
        let mut repetition_levels = vec![2; chunk.values.len()];
        repetition_levels.iter_mut().step_by(times.len()).for_each(|level| *level = 1);
        repetition_levels[0] = 0;
        let mut cells = Vec::with_capacity(chunk.values.len());
        cells.extend(chunk.values.iter().flatten());
        let row = Row::<Samples> {
            label_sets: chunk.label_sets.iter().map(|set| set.0).collect(),
            cells,
            definition_levels: chunk.values.iter().map(|value| value.map_or(ABSENT, |_| PRESENT)).collect(),
            repetition_levels,
        };
        ([&*chunk.metric.name, chunk.metric.metric_type.as_str()].map(ByteArray::from), row)
    };
    write_table(out, block, times, holes::to_footer(holes)?, chunks.map(|chunk| chunk.map(row)))
}

pub struct SampleFile {
    table: TableReader<Samples>,
    chunks: Vec<(Metric, ChunkExtent)>,
}

impl SampleFile {
    pub fn open(path: PathBuf, file: File) -> Result<SampleFile, ReadError> {
        let (table, entries) = TableReader::open(path, file)?;
        let mut chunks = Vec::with_capacity(entries.len());
        for same_name in entries.chunk_by(|a, b| a.headings[0] == b.headings[0]) {
            let metric = metric_of(&same_name[0]);
            chunks.extend(same_name.iter().map(|entry| (metric.clone(), entry.extent)));
        }
        Ok(SampleFile { table, chunks })
    }

    pub fn path(&self) -> &Path {
        self.table.path()
    }

    /// The times of its rounds, ascending.
    pub fn times(&self) -> &[Timestamp] {
        self.table.times()
    }

    pub fn holes(&self) -> &[Hole] {
        self.table.holes()
    }

    pub fn chunks(&self) -> &[(Metric, ChunkExtent)] {
        &self.chunks
    }

    pub fn read(&mut self, chunk: usize) -> Result<SampleChunk, ReadError> {
        Ok(chunk_of(self.chunks[chunk].0.clone(), self.table.read(chunk)?))
    }
}

/// The chunks of a file in their order, in little memory however many there are.
pub struct SampleStream(RowStream<Samples>);

impl SampleStream {
    pub fn open(path: PathBuf, file: File) -> Result<SampleStream, ReadError> {
        RowStream::open(path, file).map(SampleStream)
    }

    pub fn times(&self) -> &[Timestamp] {
        self.0.table.times()
    }

    pub fn holes(&self) -> &[Hole] {
        self.0.table.holes()
    }

    pub fn next_chunk(&mut self) -> Result<Option<SampleChunk>, ReadError> {
        Ok(self.0.next_row()?.map(|(entry, row)| chunk_of(metric_of(&entry), row)))
    }
}

fn metric_of(entry: &Entry) -> Metric {
    let [name, word] = &entry.headings;
    Metric {
        name: String::from_utf8_lossy(name.data()).into(),
        metric_type: MetricType::from_word(word.data()),
    }
}

fn chunk_of(metric: Metric, row: Row<Samples>) -> SampleChunk {
    let mut cells = row.cells.into_iter();
    let value = |&level: &i16| if level == PRESENT { cells.next() } else { None };
    SampleChunk {
        metric,
        label_sets: row.label_sets.into_iter().map(LabelSetNumber).collect(),
        values: row.definition_levels.iter().map(value).collect(),
    }
}
