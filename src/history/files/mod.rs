//! The stored format: where the files lie, and what is in them. Knows no queries and no retention.
//!
//! A block is a directory with up to 16 successive rounds of one scrape loop. It numbers its label sets, and
//! has two kinds of file: `labels` gives the text of each number, and `samples` has the values. Each round
//! adds a samples file, and a labels file if it met new label sets. Compaction leaves one of each.
//!
//! A row of either kind is a *chunk*: some thousand values of one name, or some thousand label sets. Each
//! chunk is a Parquet page with a checksum, so a query reads only the chunks that it needs.

mod holes;
mod labels;
mod layout;
mod samples;
mod size;
mod source;
mod table;
mod table_reader;
mod table_writer;

pub(super) use labels::{LabelChunk, LabelFile, LabelStream, write_labels};
pub(super) use layout::{
    BlockFiles, BlockName, FileKind, FileName, MAX_BLOCK_SPAN, TEMPORARY_PREFIX, list_blocks,
};
pub use layout::{Stream, job_directory, recorded_jobs};
pub(super) use samples::{CHUNK_VALUES, SampleChunk, SampleFile, SampleStream, write_samples};
pub(super) use size::IndexSize;
pub(super) use table::{ChunkExtent, LabelSetNumber};
pub use table_reader::Damage;
pub(super) use table_reader::ReadError;
