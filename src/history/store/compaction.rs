//! Merges the files of a closed block into one of each kind.
//!
//! That puts the values of a series side by side, where those that do not change take almost no space. It
//! holds one chunk of each input at a time, and the index of its row group.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::disk::{Disk, measure, write_whole};
use crate::history::files::{
    BlockFiles, BlockName, CHUNK_VALUES, FileName, IndexSize, LabelSetNumber, LabelStream, ReadError,
    SampleChunk, SampleStream, write_labels, write_samples,
};
use crate::history::holes;
use crate::memory::{MemoryLimit, Priority, SpareShare};

/// Chunks in flight, the compressor, and the label sets of one row group.
const FIXED_MEMORY: u64 = 8 << 20;
/// What the writer keeps of each row until the end of the file.
const BYTES_PER_ROW: usize = 96;

/// While a block is being compacted it has this file, with a byte for each attempt that has not ended.
const ATTEMPTS_FILE: &str = ".compacting";
const MAX_ATTEMPTS: u64 = 3;

/// The error is a [`ReadError`] if an input cannot be used. The block then stays as it is.
pub fn compact(disk: &Disk, name: BlockName, memory: &MemoryLimit, stop: &CancellationToken) -> Result<()> {
    let directory = name.path(&disk.directory);
    let attempts = directory.join(ATTEMPTS_FILE);
    let files = BlockFiles::list(&directory)?;
    if files.labels.len() <= 1 && files.samples.len() <= 1 {
        fs::remove_file(&attempts).ok();
        return Ok(());
    }
    if fs::metadata(&attempts).is_ok_and(|file| file.len() >= MAX_ATTEMPTS) {
        let block = directory.display();
        warn!(%block, "the process ended {MAX_ATTEMPTS} times while it compacted this block, so it stays as it is");
        return Ok(());
    }
    let size = measure(&directory);
    let mut merger = Merger {
        directory: &directory,
        name,
        fixed_bytes: FIXED_MEMORY.min(size * 16) as usize,
        share: memory.spare_share(Priority::Low),
        stop,
    };
    merger.hold(merger.fixed_bytes)?;
    // Nothing is spared: if this block is the oldest, it is deleted rather than a newer one.
    disk.reserve(name, size, None)?;
    let counted =
        File::options().append(true).create(true).open(&attempts).and_then(|mut file| file.write_all(b"."));
    counted.with_context(|| format!("cannot write {}", attempts.display()))?;
    let outcome = merger.merge_labels(&files.labels).and_then(|()| merger.merge_samples(&files.samples));
    fs::remove_file(&attempts).ok();
    outcome
}

struct Merger<'a> {
    directory: &'a Path,
    name: BlockName,
    fixed_bytes: usize,
    share: SpareShare,
    stop: &'a CancellationToken,
}

impl Merger<'_> {
    /// It also fails if what is held already is needed elsewhere, or history has stopped.
    fn hold(&mut self, bytes: usize) -> Result<()> {
        ensure!(!self.stop.is_cancelled(), "history was stopped");
        self.share.try_resize(bytes).map_err(|_| anyhow!("there is no room under {}", self.share.limit()))
    }

    /// Charges for each chunk on its way to the writer.
    fn charged<C>(&mut self, chunk: Result<C, ReadError>) -> Result<C> {
        self.hold(self.share.size() + BYTES_PER_ROW)?;
        Ok(chunk?)
    }

    fn merge_labels(&mut self, names: &[FileName]) -> Result<()> {
        // They are read one after the other.
        self.replace(names, usize::max, LabelStream::open, |merger, out, inputs| {
            let times: Vec<_> = inputs.iter().flat_map(LabelStream::times).copied().collect();
            let chunks = inputs
                .into_iter()
                .flat_map(|mut file| std::iter::from_fn(move || file.next_chunk().transpose()));
            write_labels(out, merger.name, &times, chunks.map(|chunk| merger.charged(chunk)))
        })
    }

    fn merge_samples(&mut self, names: &[FileName]) -> Result<()> {
        self.replace(names, usize::saturating_add, SampleStream::open, |merger, out, inputs| {
            let times: Vec<_> = inputs.iter().flat_map(SampleStream::times).copied().collect();
            let mut holes = inputs.iter().flat_map(SampleStream::holes).cloned().collect();
            holes::merge(&mut holes);
            let mut inputs = inputs.into_iter().map(Input::new).collect::<Result<Vec<_>, _>>()?;
            let chunks = std::iter::from_fn(|| next_chunk(&mut inputs, times.len()).transpose());
            write_samples(out, merger.name, &times, &holes, chunks.map(|chunk| merger.charged(chunk)))
        })
    }

    /// Writes one file in place of several. Until they are deleted, its name shows that it supersedes them.
    /// `together` gives the memory of two inputs from that of each.
    fn replace<F>(
        &mut self,
        names: &[FileName],
        together: fn(usize, usize) -> usize,
        open: impl Fn(PathBuf, File) -> Result<F, ReadError>,
        merge: impl FnOnce(&mut Self, &mut BufWriter<&File>, Vec<F>) -> Result<()>,
    ) -> Result<()> {
        let [first, .., last] = names else { return Ok(()) };
        let directory = self.directory;
        let paths = names.iter().map(|name| name.path(directory));
        let mut inputs = Vec::new();
        let mut index_bytes = 0;
        for path in paths.clone() {
            let file = File::open(&path)?;
            index_bytes = together(index_bytes, IndexSize::of(&file).largest_row_group);
            self.hold(self.fixed_bytes.saturating_add(index_bytes))?;
            inputs.push(open(path, file)?);
        }
        write_whole(directory, FileName { last: last.last, ..*first }, |out| merge(self, out, inputs))?;
        for path in paths {
            fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        Ok(())
    }
}

/// A samples file, and how far it has been merged.
struct Input {
    file: SampleStream,
    rounds: usize,
    /// `None` at the end of the file.
    chunk: Option<SampleChunk>,
    next_series: usize,
}

impl Input {
    fn new(file: SampleStream) -> Result<Input, ReadError> {
        let mut input = Input { rounds: file.times().len(), file, chunk: None, next_series: 0 };
        input.read_chunk().map(|()| input)
    }

    fn read_chunk(&mut self) -> Result<(), ReadError> {
        self.chunk = self.file.next_chunk()?;
        self.next_series = 0;
        Ok(())
    }

    /// The label set of the next series, if that has this name.
    fn peek(&self, name: &str) -> Option<LabelSetNumber> {
        let chunk = self.chunk.as_ref().filter(|chunk| *chunk.metric.name == *name)?;
        Some(chunk.label_sets[self.next_series])
    }

    /// Moves the values of the next series, which has this name, to `out`. Then it peeks again.
    #[inline]
    fn take(&mut self, name: &str, out: &mut [Option<f64>]) -> Result<Option<LabelSetNumber>, ReadError> {
        let Some(chunk) = &self.chunk else { return Ok(None) };
        match out {
            [only] => *only = chunk.values[self.next_series],
            _ => out.copy_from_slice(&chunk.values[self.next_series * self.rounds..][..self.rounds]),
        }
        self.next_series += 1;
        match chunk.label_sets.get(self.next_series) {
            Some(&next) => Ok(Some(next)),
            None => self.read_chunk().map(|()| self.peek(name)),
        }
    }
}

/// The next series of the first name that any input has left, with their values in all `rounds`.
fn next_chunk(inputs: &mut [Input], rounds: usize) -> Result<Option<SampleChunk>, ReadError> {
    let metrics = inputs.iter().filter_map(|input| input.chunk.as_ref()).map(|chunk| &chunk.metric);
    let Some(metric) = metrics.min_by_key(|metric| &*metric.name).cloned() else { return Ok(None) };
    let mut heads: Vec<_> = inputs.iter().map(|input| input.peek(&metric.name)).collect();
    let mut label_sets = Vec::new();
    let mut values = Vec::new();
    while values.len() < CHUNK_VALUES
        && let Some(&set) = heads.iter().flatten().min()
    {
        label_sets.push(set);
        let mut at = values.len();
        values.resize(at + rounds, None);
        for (input, head) in inputs.iter_mut().zip(&mut heads) {
            if *head == Some(set) {
                *head = input.take(&metric.name, &mut values[at..at + input.rounds])?;
            }
            at += input.rounds;
        }
    }
    Ok(Some(SampleChunk { metric, label_sets, values }))
}

#[cfg(test)]
mod tests {
    use super::super::blocks::Block;
    use super::*;
    use crate::history::files::FileKind;
    use crate::history::{HistorySettings, Stream, Timestamp};

    #[test]
    fn newer_blocks_are_not_deleted_to_compact_the_oldest() {
        let folder = tempfile::tempdir().unwrap();
        let names =
            [1000, 2000, 3000].map(|start| BlockName { stream: Stream::AllTargets, start: Timestamp(start) });
        let oldest = names[0].path(folder.path());
        fs::create_dir(&oldest).unwrap();
        for time in [1000, 1001].map(Timestamp) {
            fs::write(FileName { kind: FileKind::Samples, first: time, last: time }.path(&oldest), "round")
                .unwrap();
        }
        let size = measure(&oldest);
        let settings = HistorySettings { max_size: 3 * size, ..HistorySettings::default() };
        let disk = Disk::new(folder.path().to_owned(), settings);
        for name in names {
            disk.blocks.lock().unwrap().add(name, Block::closed(size, name.start));
        }
        compact(&disk, names[0], &MemoryLimit::default(), &CancellationToken::new()).unwrap_err();
        assert_eq!(Vec::from_iter(disk.blocks.into_inner().unwrap().by_name().keys().copied()), names[1..]);
    }
}
