//! Puts the times of several blocks in one order, and says which block each is read from.

use super::open::OpenBlock;
use crate::history::time::{TimeRange, Timestamp};
use crate::promql::Windows;

pub struct Rounds<'a> {
    /// The time of each column. They ascend.
    pub times: Vec<Timestamp>,
    /// The blocks that some column is read from, in the order of time.
    pub inputs: Vec<Input<'a>>,
}

pub struct Input<'a> {
    pub block: &'a OpenBlock<'a>,
    /// There is only one, unless the block overlaps another or has a gap in it.
    pub(super) stretches: Vec<Stretch>,
}

/// Successive rounds of a block that are successive columns.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub first_round: usize,
    pub first_column: usize,
    pub count: usize,
}

struct Column {
    time: Timestamp,
    /// Positions in the list of blocks, and in that block's times.
    block: usize,
    round: usize,
}

impl<'a> Rounds<'a> {
    /// The rounds that lie in `range`. Each of `missing` is a time without a round, and gets a column in which
    /// every series is stale.
    /// With `windows`, only the columns that those need.
    pub fn new(
        blocks: &'a [OpenBlock<'a>],
        range: TimeRange,
        missing: &[Timestamp],
        windows: Option<Windows>,
    ) -> Rounds<'a> {
        const NO_BLOCK: usize = usize::MAX;
        let mut ranked = Vec::from_iter(blocks);
        ranked.sort_by_key(|block| block.file.name.rank());
        let mut columns = Vec::new();
        for (at, block) in ranked.iter().enumerate() {
            let times = &block.header.times;
            let rounds = range.positions(times);
            columns.extend(rounds.map(|round| Column { time: times[round], block: at, round }));
        }
        let missing = missing.iter().filter(|time| (range.start..=range.end).contains(time));
        columns.extend(missing.map(|&time| Column { time, block: NO_BLOCK, round: 0 }));
        // The sort is stable, so the block of the least rank keeps a time that several have.
        columns.sort_by_key(|column| column.time);
        columns.dedup_by_key(|column| column.time);
        if let Some(windows) = windows {
            keep_needed(&mut columns, windows);
        }

        let mut inputs =
            Vec::from_iter(ranked.into_iter().map(|block| Input { block, stretches: Vec::new() }));
        let mut first_column = 0;
        for stretch in columns.chunk_by(|a, b| a.block == b.block && a.round + 1 == b.round) {
            let Column { block, round: first_round, .. } = stretch[0];
            if block != NO_BLOCK {
                inputs[block].stretches.push(Stretch { first_round, first_column, count: stretch.len() });
            }
            first_column += stretch.len();
        }
        inputs.retain(|input| !input.stretches.is_empty());
        inputs.sort_by_key(|input| input.stretches[0].first_column);
        Rounds { times: columns.iter().map(|column| column.time).collect(), inputs }
    }
}

/// A round has every series or its end, so the last round of a window has the last sample of each.
fn keep_needed(columns: &mut Vec<Column>, windows: Windows) {
    let times = Vec::from_iter(columns.iter().map(|column| column.time.0));
    let mut is_needed = vec![false; times.len()];
    let mut done = 0;
    for inside in windows.positions(&times).filter(|inside| !inside.is_empty()) {
        let first = if windows.needs_only_last { inside.end - 1 } else { inside.start.max(done) };
        is_needed[first..inside.end].fill(true);
        done = inside.end;
    }
    let mut is_needed = is_needed.into_iter();
    columns.retain(|_| is_needed.next() == Some(true));
}
