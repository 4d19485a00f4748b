//! Opens the blocks that a query needs of one stream, and tries again if one has gone or is damaged.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::gaps::{self, Run};
use crate::history::layout::{BlockName, Stream};
use crate::history::peers::CatchUp;
use crate::history::scan::{Damage, OpenBlock, ReadError, Rounds};
use crate::history::store::Store;
use crate::history::time::{TimeRange, Timestamp};
use crate::promql::Windows;

/// Each try follows a compaction or a deletion, which take far longer than opening files does.
const MAX_TRIES: usize = 100;

/// One request's view of a job's blocks.
pub struct Streams {
    pub store: Arc<Store>,
    /// When the request came. No stale marker is later than this.
    pub now: Timestamp,
    pub stop: CancellationToken,
    /// The blocks that were skipped so far.
    pub damaged: Vec<Damage>,
    /// `None` outside a running exporter.
    pub catch_up: Option<CatchUp>,
    /// The damaged blocks of which a sound copy has been waited for.
    sent_for: Vec<BlockName>,
}

impl Streams {
    pub fn new(store: Arc<Store>, now: Timestamp, stop: CancellationToken) -> Streams {
        Streams { store, now, stop, damaged: Vec::new(), catch_up: None, sent_for: Vec::new() }
    }

    /// They include all that have rounds in `range`.
    pub fn list(&mut self, range: TimeRange) -> Result<Vec<Stream>, ReadError> {
        self.store.list_once()?;
        self.wait_for_copies(range)?;
        self.store.list_bucket_for(range)?;
        Ok(self.store.catalog().all_streams().into_iter().collect())
    }

    /// Gives `read` the stream's rounds in `range`. If a block turns out to be damaged, `read` starts again
    /// without any of it, since half of a round would make every sum wrong.
    pub fn read<T>(
        &mut self,
        stream: Stream,
        range: TimeRange,
        read: impl FnMut(&Rounds) -> Result<T, ReadError>,
    ) -> Result<(T, Vec<Run>), ReadError> {
        self.read_windows(stream, range, None, read)
    }

    /// With `windows`, only the rounds that those need.
    pub fn read_windows<T>(
        &mut self,
        stream: Stream,
        range: TimeRange,
        windows: Option<Windows>,
        mut read: impl FnMut(&Rounds) -> Result<T, ReadError>,
    ) -> Result<(T, Vec<Run>), ReadError> {
        let mut skipped = Vec::from_iter(self.damaged.iter().map(|damage| damage.block));
        let mut tries = 0;
        loop {
            match self.try_read(stream, range, windows, &skipped, &mut read) {
                // Another replica or the bucket may have a sound copy.
                Err(ReadError::Damaged(damage))
                    if self.catch_up.is_some() && !self.sent_for.contains(&damage.block) =>
                {
                    self.sent_for.push(damage.block);
                    self.store.note_damage(&damage);
                    self.wait_for_copies(range)?;
                }
                Err(ReadError::Damaged(damage)) if !skipped.contains(&damage.block) => {
                    skipped.push(damage.block);
                    let is_new = self.damaged.iter().all(|known| known.block != damage.block);
                    if is_new && damage.block.range().overlaps(range) {
                        self.damaged.push(damage);
                    }
                }
                Err(ReadError::Gone(_)) if tries < MAX_TRIES => {
                    tries += 1;
                    self.store.list()?;
                    self.wait_for_copies(range)?;
                }
                outcome => return outcome,
            }
        }
    }

    fn wait_for_copies(&mut self, range: TimeRange) -> Result<(), ReadError> {
        self.catch_up.as_mut().map_or(Ok(()), |catch_up| catch_up.wait(range))
    }

    fn try_read<T>(
        &self,
        stream: Stream,
        range: TimeRange,
        windows: Option<Windows>,
        skipped: &[BlockName],
        read: impl FnOnce(&Rounds) -> Result<T, ReadError>,
    ) -> Result<(T, Vec<Run>), ReadError> {
        let context = TimeRange { start: range.start - gaps::CONTEXT, end: range.end + gaps::CONTEXT };
        let mut blocks: Vec<OpenBlock> = Vec::new();
        let mut recorded = Vec::new();
        let mut unreadable = Vec::new();
        for name in self.store.format1_names(stream).into_iter().filter(|name| name.range().overlaps(context))
        {
            if skipped.contains(&name) {
                unreadable.push(name.first);
            } else {
                self.store.convert(name, &self.stop)?;
            }
        }
        self.store.list_bucket_for(range)?;
        let mut names = self.store.names(stream);
        names.retain(|name| name.range().overlaps(context));
        names.sort_by_key(|name| name.rank());
        for name in names {
            // A bucket keeps rounds for some minutes after their compaction.
            let has_it = |block: &OpenBlock| block.header.times.binary_search(&name.first).is_ok();
            let is_covered = || blocks.iter().take_while(|block| block.file.name.rounds > 1).any(has_it);
            if skipped.contains(&name) {
                unreadable.push(name.first);
            } else if name.rounds == 1 && (!name.range().overlaps(range) || is_covered()) {
                recorded.push(name.first);
            } else {
                let block = self.store.open(name)?;
                recorded.extend(&block.header.times[context.positions(&block.header.times)]);
                blocks.push(block);
            }
        }
        recorded.sort();
        recorded.dedup();
        unreadable.sort();
        let runs = gaps::runs(&recorded, &unreadable, context.end.min(self.now));
        let missing = Vec::from_iter(runs.iter().filter_map(|run| run.end));
        Ok((read(&Rounds::new(&blocks, range, &missing, windows))?, runs))
    }
}
