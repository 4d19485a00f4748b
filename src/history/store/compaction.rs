//! Merges the files of a closed block into one of each kind.
//!
//! That puts the values of a series side by side, where those that do not change take almost no space. It
//! holds one chunk of each input at a time.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::disk::{Disk, measure, write_whole};
use crate::history::files::{
    BlockFiles, BlockName, CHUNK_VALUES, Damage, FileName, LabelFile, LabelSetNumber, SampleChunk,
    SampleFile, write_labels, write_samples,
};
use crate::memory::MemoryLimit;

/// Chunks in flight, the compressor, and the label sets of one row group.
const FIXED_MEMORY: u64 = 8 << 20;

/// The error is a [`Damage`] if an input is at fault. The block then stays as it is.
pub fn compact(disk: &Disk, name: BlockName, memory: &MemoryLimit, stop: &CancellationToken) -> Result<()> {
    let directory = name.path(&disk.directory);
    let files = BlockFiles::list(&directory)?;
    if files.labels.len() <= 1 && files.samples.len() <= 1 {
        return Ok(());
    }
    let (size, mut share) = (measure(&directory), memory.share());
    // The indexes of the inputs are about a twentieth of their size.
    let needed = FIXED_MEMORY.min(size * 16) + size / 16;
    ensure!(share.try_resize(needed as usize).is_ok(), "there is no room under {memory}");
    // Nothing is spared: if this block is the oldest, it is deleted rather than a newer one.
    disk.reserve(name, size, None)?;
    let unless_stopped = |_: &_| !stop.is_cancelled();
    let stopped = || anyhow::anyhow!("history was stopped");

    replace(&directory, &files.labels, LabelFile::open, |out, mut inputs| {
        let times: Vec<_> = inputs.iter().flat_map(LabelFile::times).copied().collect();
        let chunks =
            inputs.iter_mut().flat_map(|file| (0..file.chunk_count()).map(|chunk| Ok(file.read(chunk)?)));
        write_labels(out, name, &times, chunks)
    })?;
    replace(&directory, &files.samples, SampleFile::open, |out, inputs| {
        let times: Vec<_> = inputs.iter().flat_map(SampleFile::times).copied().collect();
        let mut inputs = inputs.into_iter().map(Input::new).collect::<Result<Vec<_>, _>>()?;
        let chunks = std::iter::from_fn(|| next_chunk(&mut inputs, times.len()).transpose());
        write_samples(
            out,
            name,
            &times,
            chunks.map(|chunk| Some(chunk?).filter(unless_stopped).ok_or_else(stopped)),
        )
    })
}

/// Writes one file in place of several. Until they are deleted, its name shows that it supersedes them.
fn replace<F>(
    directory: &Path,
    names: &[FileName],
    open: impl Fn(PathBuf, File) -> Result<F, Damage>,
    merge: impl FnOnce(&mut std::io::BufWriter<&File>, Vec<F>) -> Result<()>,
) -> Result<()> {
    let [first, .., last] = names else { return Ok(()) };
    let paths = names.iter().map(|name| name.path(directory));
    let inputs =
        paths.clone().map(|path| Ok(open(path.clone(), File::open(path)?)?)).collect::<Result<_>>()?;
    write_whole(directory, FileName { last: last.last, ..*first }, |out| merge(out, inputs))?;
    for path in paths {
        fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
    }
    Ok(())
}

/// A samples file, and how far it has been merged.
struct Input {
    file: SampleFile,
    rounds: usize,
    next_chunk: usize,
    /// `None` at the end of the file.
    chunk: Option<SampleChunk>,
    next_series: usize,
}

impl Input {
    fn new(file: SampleFile) -> Result<Input, Damage> {
        let mut input =
            Input { rounds: file.times().len(), file, next_chunk: 0, chunk: None, next_series: 0 };
        input.read_chunk().map(|()| input)
    }

    fn read_chunk(&mut self) -> Result<(), Damage> {
        let has_more = self.next_chunk < self.file.chunks().len();
        self.chunk = has_more.then(|| self.file.read(self.next_chunk)).transpose()?;
        self.next_chunk += 1;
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
    fn take(&mut self, name: &str, out: &mut [Option<f64>]) -> Result<Option<LabelSetNumber>, Damage> {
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
fn next_chunk(inputs: &mut [Input], rounds: usize) -> Result<Option<SampleChunk>, Damage> {
    let metrics = inputs.iter().filter_map(|input| input.chunk.as_ref()).map(|chunk| &chunk.metric);
    let Some(metric) = metrics.min_by_key(|metric| &*metric.name).cloned() else { return Ok(None) };
    let mut heads: Vec<_> = inputs.iter().map(|input| input.peek(&metric.name)).collect();
    let (mut label_sets, mut values) = (Vec::new(), Vec::new());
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
    use std::sync::Mutex;

    use super::super::blocks::{Block, Blocks};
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
        let disk = Disk {
            directory: folder.path().to_owned(),
            settings: Mutex::new(HistorySettings { max_size: 3 * size, ..HistorySettings::default() }),
            blocks: Mutex::new(Blocks(names.map(|name| (name, Block::closed(size, name.start))).into())),
        };
        compact(&disk, names[0], &MemoryLimit::default(), &CancellationToken::new()).unwrap_err();
        assert_eq!(Vec::from_iter(disk.blocks.into_inner().unwrap().0.into_keys()), names[1..]);
    }
}
