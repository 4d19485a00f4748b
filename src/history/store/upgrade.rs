//! Turns the blocks of format 1 into blocks of the present format.
//!
//! The new block is written before the old one is deleted, and history is the union of its blocks. So a kill loses
//! and doubles nothing, and two threads that convert the same block only waste some work.

use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::catalog::{Block, Compaction};
use super::compaction::{MAX_MEMORY, RETRY, restrict};
use super::directory::Store;
use crate::history::format1::{self, Conversion, directory_start};
use crate::history::layout::{BlockName, Stream};
use crate::history::scan::{Allowance, ReadError};
use crate::history::time::Timestamp;
use crate::sync::lock;

/// Compaction takes a step this often. If it took one after each block, it would merge the same rounds many times.
const SLICE: Duration = Duration::from_secs(60);

/// Converts blocks for a while, newest first.
pub fn convert_newest(store: &Store, stop: &CancellationToken) -> Result<()> {
    let started = Instant::now();
    let mut waiting = Vec::from_iter(store.catalog().to_convert(started));
    waiting.sort_unstable_by_key(|name| name.last);
    let mut outcome = Ok(());
    for name in waiting.into_iter().rev().take_while(|_| started.elapsed() < SLICE) {
        match store.convert(name, stop) {
            Ok(()) | Err(ReadError::Gone(_)) => {}
            Err(ReadError::Damaged(damage)) => store.note_damage(&damage),
            Err(ReadError::Stopped) => break,
            Err(error) => {
                restrict(store, name, Compaction::NotBefore(Instant::now() + RETRY));
                outcome = Err(anyhow::Error::from(error).context("files of format 1 are not converted yet"));
            }
        }
    }
    outcome
}

impl Store {
    /// Lists the rounds of a block of format 1 as a block of the present format, unless that is done.
    pub fn convert(&self, name: BlockName, stop: &CancellationToken) -> Result<(), ReadError> {
        // Directories overlap if the clock stepped back by over an hour. Their rounds in turn would make counters go
        // up and down, so the directory that starts first wins, as it always has.
        let others = self.format1_names(name.stream);
        let start = directory_start(name);
        for &later in
            others.iter().filter(|&&other| directory_start(other) > start && other.first <= name.last)
        {
            match self.convert(later, stop) {
                Ok(()) | Err(ReadError::Damaged(_) | ReadError::Gone(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let earlier = others.iter().filter(|&&other| directory_start(other) < start);
        let hidden_until = earlier.map(|earlier| earlier.last).max();

        let Some(block) = self.waiting(name) else { return Ok(()) };
        let outcome = self.convert_after(block, hidden_until, stop);
        if outcome.is_ok() || !format1::exists(&self.directory, name) {
            let is_unexpected = outcome.is_err() && self.waiting(name).is_some();
            match &self.temporary {
                Some(temporary) => drop(lock(temporary).converted.insert(name)),
                None => self.delete(name).map_err(read_error)?,
            }
            return if is_unexpected { Err(ReadError::Gone(name)) } else { Ok(()) };
        }
        outcome.map_err(read_error)
    }

    /// In order.
    pub fn format1_names(&self, stream: Stream) -> Vec<BlockName> {
        self.catalog().format1_of(stream).iter().map(|block| block.name).collect()
    }

    fn waiting(&self, name: BlockName) -> Option<Block> {
        let block = *self.catalog().get_mut(name)?;
        let is_converted =
            self.temporary.as_ref().is_some_and(|temporary| lock(temporary).converted.contains(&name));
        (!is_converted).then_some(block)
    }

    fn convert_after(&self, block: Block, after: Option<Timestamp>, stop: &CancellationToken) -> Result<()> {
        let limit = MAX_MEMORY.min(self.memory.bytes() / 4);
        let conversion =
            Conversion { job_directory: &self.directory, block: block.name, table_bytes: limit / 4 };
        let times = conversion.times()?;
        let unhidden = times.partition_point(|&time| Some(time) <= after)..times.len();
        let mut parts = vec![unhidden];
        while let Some(rounds) = parts.pop().filter(|rounds| !rounds.is_empty()) {
            // One round cannot be split. It may take the spare memory, in which it was once recorded.
            let limit = if rounds.len() == 1 { usize::MAX } else { limit };
            let allowance = Allowance::new(&self.memory, limit, stop.clone());
            let name = BlockName::new(block.name.stream, &times[rounds.clone()]);
            let outcome = self
                .write_converted(name, block.bytes, |out| conversion.write(rounds.clone(), out, &allowance));
            let Err(error) = outcome else { continue };
            let Range { start, end } = rounds;
            match error.downcast_ref() {
                Some(ReadError::TooLarge | ReadError::NoMemory(_)) if rounds.len() > 1 => {
                    parts.extend([start..start.midpoint(end), start.midpoint(end)..end]);
                }
                _ => return Err(error),
            }
        }
        Ok(())
    }

    fn write_converted(
        &self,
        name: BlockName,
        bytes: u64,
        write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
    ) -> Result<()> {
        let _converting = self.converting.read();
        let Some(temporary) = &self.temporary else { return self.write_own(name, bytes, write) };
        let bytes = lock(temporary).write(name, write);
        let bytes = bytes.with_context(|| format!("cannot write to {}", std::env::temp_dir().display()))?;
        self.catalog().add(Block::new(name, bytes));
        Ok(())
    }
}

fn read_error(error: anyhow::Error) -> ReadError {
    error.downcast().unwrap_or_else(|error| std::io::Error::other(format!("{error:#}")).into())
}
