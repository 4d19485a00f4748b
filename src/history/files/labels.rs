//! A labels file: the text of each label set that is new to its block in the file's rounds.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use parquet::data_type::{ByteArray, ByteArrayType};

use super::layout::BlockName;
use super::table::{ChunkExtent, LabelSetNumber, Row, Table, hash_texts, list_levels};
use super::table_reader::{Entry, ReadError, RowStream, TableReader};
use super::table_writer::write_table;
use crate::exposition::parse_labels;
use crate::history::time::Timestamp;
use crate::model::Labels;

/// A chunk is full once its texts have this many bytes.
const CHUNK_BYTES: usize = 128 << 10;

struct LabelSets;

impl Table for LabelSets {
    type Cell = ByteArrayType;
    const CELLS: &str =
        "required group labels (LIST) { repeated group list { required binary element (STRING); } }";
    const HEADINGS: [&str; 2] = ["least", "greatest"];

    fn hash(cells: &[ByteArray], seed: u64) -> u64 {
        hash_texts(cells, seed)
    }
}

/// Label sets with successive numbers.
pub struct LabelChunk {
    first: LabelSetNumber,
    texts: Vec<ByteArray>,
    /// Two label sets as text: the least value that each label has in the chunk, and the greatest.
    bounds: [ByteArray; 2],
}

impl LabelChunk {
    /// Takes as many of `label_sets` as fill a chunk. `None` if there are none.
    pub fn take(
        first: LabelSetNumber,
        label_sets: &mut impl Iterator<Item = Labels<'static>>,
    ) -> Option<Self> {
        let mut texts = Vec::new();
        let mut bytes = 0;
        let mut bounds = BTreeMap::<String, [String; 2]>::new();
        while bytes < CHUNK_BYTES
            && let Some(labels) = label_sets.next()
        {
            for (name, value) in labels.iter() {
                match bounds.get_mut(name) {
                    Some([least, _]) if value < least.as_str() => value.clone_into(least),
                    Some([_, greatest]) if value > greatest.as_str() => value.clone_into(greatest),
                    Some(_) => {}
                    None => drop(bounds.insert(name.to_owned(), [value, value].map(str::to_owned))),
                }
            }
            let text = labels.to_string().into_bytes();
            bytes += text.len();
            texts.push(ByteArray::from(text));
        }
        let bound = |side: usize| {
            let labels: Labels =
                bounds.iter().map(|(name, values)| (name.as_str(), &*values[side])).collect();
            ByteArray::from(labels.to_string().into_bytes())
        };
        (!texts.is_empty()).then(|| LabelChunk { first, texts, bounds: [0, 1].map(bound) })
    }

    /// The number after its last.
    pub fn end(&self) -> LabelSetNumber {
        LabelSetNumber(self.first.0 + self.texts.len() as i32)
    }

    pub fn texts(&self) -> impl Iterator<Item = (LabelSetNumber, &[u8])> {
        (self.first.0..).map(LabelSetNumber).zip(self.texts.iter().map(ByteArray::data))
    }
}

pub fn write_labels(
    out: impl Write + Send,
    block: BlockName,
    times: &[Timestamp],
    chunks: impl Iterator<Item = Result<LabelChunk>>,
) -> Result<()> {
    let row = |chunk: LabelChunk| {
        let row = Row::<LabelSets> {
            label_sets: (chunk.first.0..chunk.end().0).collect(),
            definition_levels: vec![1; chunk.texts.len()],
            repetition_levels: list_levels(chunk.texts.len()),
            cells: chunk.texts,
        };
        (chunk.bounds, row)
    };
    write_table(out, block, times, Vec::new(), chunks.map(|chunk| chunk.map(row)))
}

pub struct LabelFile {
    table: TableReader<LabelSets>,
    entries: Vec<Entry>,
}

impl LabelFile {
    pub fn open(path: PathBuf, file: File) -> Result<LabelFile, ReadError> {
        TableReader::open(path, file).map(|(table, entries)| LabelFile { table, entries })
    }

    pub fn chunk_count(&self) -> usize {
        self.entries.len()
    }

    pub fn chunks(&self) -> impl Iterator<Item = ChunkExtent> {
        self.entries.iter().map(|entry| entry.extent)
    }

    /// False only if no label set of the chunk has this label with a value that starts with `prefix`.
    pub fn may_have(&self, chunk: usize, label: &str, prefix: &str) -> bool {
        let bounds =
            self.entries[chunk].headings.each_ref().map(|text| parse_labels(text.as_utf8().ok()?).ok());
        let [Some(least), Some(greatest)] = bounds else { return true };
        let least = least.get(label);
        let greatest = greatest.get(label);
        prefix <= greatest && (least <= prefix || least.starts_with(prefix))
    }

    pub fn read(&mut self, chunk: usize) -> Result<LabelChunk, ReadError> {
        let texts = self.table.read(chunk)?.cells;
        let entry = &self.entries[chunk];
        Ok(LabelChunk { first: entry.extent.first, texts, bounds: entry.headings.clone() })
    }
}

/// The chunks of a file in their order, in little memory however many there are.
pub struct LabelStream(RowStream<LabelSets>);

impl LabelStream {
    pub fn open(path: PathBuf, file: File) -> Result<LabelStream, ReadError> {
        RowStream::open(path, file).map(LabelStream)
    }

    pub fn times(&self) -> &[Timestamp] {
        self.0.table.times()
    }

    pub fn next_chunk(&mut self) -> Result<Option<LabelChunk>, ReadError> {
        let chunk = |(entry, row): (Entry, Row<LabelSets>)| LabelChunk {
            first: entry.extent.first,
            texts: row.cells,
            bounds: entry.headings,
        };
        Ok(self.0.next_row()?.map(chunk))
    }
}
