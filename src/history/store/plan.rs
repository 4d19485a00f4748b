//! Chooses the blocks of a stream to compact next, from their names and sizes. Touches no disk.

use std::time::{Duration, Instant};

use super::catalog::Block;
use crate::history::time::Timestamp;

/// Blocks are merged when together they have as many rounds as the next of these. So a sample is written five
/// times at most, and a stream has at most 44 blocks besides its full ones.
const LEVELS: [u32; 4] = [16, 256, 2048, MAX_ROUNDS];
const MAX_ROUNDS: u32 = 16_384;
const MAX_BYTES: u64 = 1 << 30;

/// A stream that has got no block for this long is compacted as far as it can be.
const IDLE: Duration = Duration::from_secs(60 * 60);

/// The most that a block may have.
#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: u64,
    span: Duration,
}

impl Limits {
    /// A block is deleted whole, so it must stay small beside `retention` and the room on disk.
    pub fn new(retention: Duration, size_limit: u64) -> Limits {
        Limits { bytes: MAX_BYTES.min(size_limit / 8), span: retention / 8 }
    }

    /// Whether no round from this time on can be merged with the block.
    pub fn is_finished(self, block: &Block, time: Timestamp) -> bool {
        self.is_full(block) || time.since(block.name.first) > self.span
    }

    /// A block that has half of what it may have is not worth writing again.
    fn is_full(self, block: &Block) -> bool {
        block.name.rounds > MAX_ROUNDS / 2
            || block.bytes > self.bytes / 2
            || block.name.span() > self.span / 2
    }
}

/// `blocks` are all of one stream, in order. With `is_forced`, it does not wait for more rounds.
pub fn next(blocks: &[Block], limits: Limits, now: Instant, is_forced: bool) -> Option<&[Block]> {
    let is_idle =
        is_forced || blocks.iter().all(|block| now.saturating_duration_since(block.listed_at) > IDLE);
    let may_compact = |block: &Block| block.compaction.is_due(now) && !limits.is_full(block);
    for level in LEVELS {
        let mut stretches =
            blocks.split(|block| block.name.rounds >= level || !may_compact(block)).peekable();
        while let Some(stretch) = stretches.next() {
            let may_grow = stretches.peek().is_none() && !is_idle;
            if let Some(inputs) = first_inputs(stretch, level, limits, may_grow) {
                return Some(inputs);
            }
        }
    }
    None
}

/// The first blocks that reach `level`, or that no more can be added to.
fn first_inputs(mut blocks: &[Block], level: u32, limits: Limits, may_grow: bool) -> Option<&[Block]> {
    while let [first, ..] = blocks {
        let mut count = 1;
        let mut rounds = first.name.rounds;
        let mut bytes = first.bytes;
        while let Some(next) = blocks.get(count)
            && rounds < level
            && rounds + next.name.rounds <= MAX_ROUNDS
            && bytes + next.bytes <= limits.bytes
            && next.name.last.since(first.name.first) <= limits.span
        {
            count += 1;
            rounds += next.name.rounds;
            bytes += next.bytes;
        }
        if may_grow && rounds < level && count == blocks.len() {
            return None;
        }
        if count > 1 {
            return Some(&blocks[..count]);
        }
        blocks = &blocks[1..];
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::layout::{BlockName, Stream};

    const MINUTE: Duration = Duration::from_secs(60);

    /// Adds a round a minute, and merges as planned. Gives the blocks, and how many rounds were written again.
    fn record(rounds: u32, bytes_per_round: u64, limits: Limits) -> (Vec<Block>, u32) {
        let mut blocks: Vec<Block> = Vec::new();
        let mut rewritten = 0;
        for round in 0..rounds {
            let name = BlockName::new(Stream::AllTargets, &[Timestamp(0) + MINUTE * round]);
            blocks.push(Block::new(name, bytes_per_round));
            while let Some(inputs) = next(&blocks, limits, Instant::now(), false) {
                let rounds = inputs.iter().map(|block| block.name.rounds).sum();
                let name = BlockName { last: inputs[inputs.len() - 1].name.last, rounds, ..inputs[0].name };
                let at = blocks.partition_point(|block| block.name.first < name.first);
                blocks.splice(at..at + inputs.len(), [Block::new(name, u64::from(rounds) * bytes_per_round)]);
                rewritten += rounds;
            }
        }
        (blocks, rewritten)
    }

    fn rounds_of(blocks: &[Block]) -> Vec<u32> {
        blocks.iter().map(|block| block.name.rounds).collect()
    }

    #[test]
    fn each_level_is_written_once() {
        let (blocks, rewritten) =
            record(16_384 + 2048 + 256 + 16 + 1, 1, Limits::new(Duration::MAX, u64::MAX));
        assert_eq!(rounds_of(&blocks), [16_384, 2048, 256, 16, 1]);
        assert_eq!(rewritten, 4 * 16_384 + 3 * 2048 + 2 * 256 + 16);
    }

    #[test]
    fn no_block_passes_the_limits_and_full_ones_are_left_alone() {
        let (large, rewritten) = record(2000, 5 << 20, Limits::new(Duration::MAX, u64::MAX));
        assert!(large.iter().all(|block| block.bytes <= MAX_BYTES));
        assert!(large.len() < 40 && rewritten <= 2 * 2000, "{:?} {rewritten}", rounds_of(&large));
        let (long, rewritten) = record(2000, 1, Limits::new(MINUTE * 360, u64::MAX));
        assert!(long.iter().all(|block| block.name.span() <= MINUTE * 45));
        assert!(long.len() < 70 && rewritten <= 2 * 2000, "{:?} {rewritten}", rounds_of(&long));
    }

    #[test]
    fn a_stream_that_has_stopped_waits_for_no_more_rounds() {
        let limits = Limits::new(Duration::MAX, u64::MAX);
        let (blocks, _) = record(19, 1, limits);
        assert!(next(&blocks, limits, Instant::now(), false).is_none());
        assert_eq!(next(&blocks, limits, Instant::now() + 2 * IDLE, false).map(rounds_of), Some(vec![1; 3]));
    }
}
