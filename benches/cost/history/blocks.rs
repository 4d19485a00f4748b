//! Makes blocks of any length from a recorded one, in the layout that compaction's own plan gives.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use promprune::history::block::{BlockWriter, ChunkDecoder, Header, ReadAt};
use promprune::history::{Block, BlockName, TimeRange, Timestamp, plan};

use crate::upstream::STEP;

/// In the order of their names.
pub fn list(directory: &Path) -> Result<Vec<Block>> {
    let mut blocks = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten() {
        let entry = entry?;
        // Compaction may just have deleted it.
        if let (Some(name), Ok(file)) =
            (entry.file_name().to_str().and_then(BlockName::parse), entry.metadata())
        {
            blocks.push(Block::new(name, file.len()));
        }
    }
    blocks.sort_by_key(|block| block.name);
    Ok(blocks)
}

/// The blocks that the exporter would merge next.
pub fn next_inputs(blocks: &[Block], retention: Duration) -> Option<&[Block]> {
    plan::next(blocks, plan::Limits::new(retention, u64::MAX), Instant::now(), false)
}

/// A block with the stream of `block` and its size for each round, but with so many rounds from `first` on.
pub fn resized(block: Block, first: Timestamp, rounds: u32) -> Block {
    let name = BlockName { first, last: first + STEP * (rounds - 1), rounds, ..block.name };
    Block::new(name, block.bytes * u64::from(rounds) / u64::from(block.name.rounds))
}

/// The blocks of a job that has run for longer than `retention`, at the moment when they are most. That is just
/// before every level is compacted, and is the worst case for a query. The last round is a minute ago.
pub fn layout(recorded: Block, retention: Duration) -> Vec<Block> {
    let kept_rounds = retention.div_duration_f64(STEP) as u32;
    // No block may expire during the run.
    let max_age = retention - (retention / 2).min(10 * STEP);
    let mut blocks = Vec::new();
    let mut most = Vec::new();
    for round in 0..2 * kept_rounds {
        let now = Timestamp(0) + STEP * round;
        blocks.push(resized(recorded, now, 1));
        while let Some(inputs) = next_inputs(&blocks, retention) {
            let first = inputs[0].name.first;
            let merged = resized(recorded, first, inputs.iter().map(|input| input.name.rounds).sum());
            let at = blocks.partition_point(|block| block.name.first < first);
            blocks.splice(at..at + inputs.len(), [merged]);
        }
        blocks.retain(|block| now.since(block.name.last) < max_age);
        if round >= kept_rounds && blocks.len() >= most.len() {
            most.clone_from(&blocks);
        }
    }
    let shift = Timestamp::now().since(most[most.len() - 1].name.last) - STEP;
    most.iter().map(|block| resized(recorded, block.name.first + shift, block.name.rounds)).collect()
}

/// How many rounds the layout has in so much time.
pub fn rounds_in(layout: &[Block], time: Duration) -> u32 {
    (time.div_duration_f64(STEP) as u32).min(layout.iter().map(|block| block.name.rounds).sum())
}

/// The range that has so many of the layout's last rounds.
pub fn last_rounds(layout: &[Block], count: u32) -> TimeRange {
    let end = layout[layout.len() - 1].name.last;
    TimeRange { start: end - STEP * (count - 1), end }
}

/// A block that the exporter has written.
pub struct Recorded {
    pub block: Block,
    file: Bytes,
    header: Header,
}

impl Recorded {
    /// Takes the block out of the directory.
    pub fn take(directory: &Path, block: Block) -> Result<Recorded> {
        let path = directory.join(block.name.to_string());
        let file = Bytes::from(fs::read(&path)?);
        fs::remove_file(path)?;
        Ok(Recorded { block, header: Header::read(&file, block.bytes)?, file })
    }

    /// Writes a block with the same series, at the times of `planned`.
    pub fn write(&self, directory: &Path, planned: Block) -> Result<Block> {
        let times = Vec::from_iter((0..planned.name.rounds).map(|round| planned.name.first + STEP * round));
        let name = BlockName::new(self.block.name.stream, &times);
        let path = directory.join(name.to_string());
        let mut writer = BlockWriter::new(BufWriter::new(File::create(&path)?), &times, &[])?;
        for table in 0..self.header.tables.len() {
            writer.add_table(self.header.read_table(&self.file, table)?.into())?;
        }

        let mut recorded = vec![0.0; self.header.times.len()];
        let mut values = vec![0.0; times.len()];
        let mut dice = fastrand::Rng::with_seed(name.first.0 as u64);
        let picks = Vec::from_iter(times.iter().map(|_| dice.usize(..recorded.len())));
        // Counters go on from one block to the next.
        let first_round = name.first.seconds() / STEP.as_secs_f64() % 100_000.0;
        let mut decoder = ChunkDecoder::default();
        for piece in self.header.index_pieces("", false) {
            for chunk in self.header.read_index(&self.file, piece)? {
                decoder.decode(&chunk, &self.file.read_at(chunk.place.clone())?, recorded.len())?;
                for (series, &set) in decoder.sets().iter().enumerate() {
                    decoder.read(series, 0, &mut recorded);
                    imitate(&recorded, &picks, first_round.floor(), &mut values);
                    writer.add_series(&chunk.metric, chunk.table as usize, &[set], &values)?;
                }
            }
        }
        writer.finish()?.flush()?;
        Ok(Block::new(name, path.metadata()?.len()))
    }
}

/// Each round gets the recorded value at its pick, so that nothing repeats. A series that rose goes on rising at
/// its rate.
fn imitate(recorded: &[f64], picks: &[usize], first_round: f64, values: &mut [f64]) {
    let first = recorded[0];
    if recorded.iter().all(|value| value.to_bits() == first.to_bits()) {
        return values.fill(first);
    }
    let steps = recorded.len() - 1;
    if !recorded.is_sorted() {
        return values.iter_mut().zip(picks).for_each(|(value, &pick)| *value = recorded[pick]);
    }
    let rate = ((recorded[steps] - first) / steps as f64).round();
    // A counter must not fall, since stores differ in what they take for a reset.
    let most_noise = (rate / 2.0).floor();
    for (round, (value, &pick)) in values.iter_mut().zip(picks).enumerate() {
        let noise = recorded[pick] - first - rate * pick as f64;
        *value = first + rate * (first_round + round as f64) + noise.clamp(-most_noise, most_noise);
    }
}
