//! Gives back the series of a chunk.

use anyhow::{Result, ensure};

use super::chunk_encoder::{CHUNK_VALUES, Form, PRESENT, SAME_SERIES};
use super::index::Chunk;
use super::page::{Levels, decompress};
use super::{BlockError, MAX_ROUNDS, damage_in, delta};
use crate::promql::STALE;

/// Holds one decoded chunk at a time.
#[derive(Default)]
pub struct ChunkDecoder {
    sets: Vec<u32>,
    /// Where each series starts in `values`, and then the end.
    starts: Vec<u32>,
    values: Vec<f64>,
}

impl ChunkDecoder {
    /// `bytes` are those at the chunk's place. After an error it has no series.
    pub fn decode(&mut self, chunk: &Chunk, bytes: &[u8], rounds: usize) -> Result<(), BlockError> {
        self.sets.clear();
        self.starts.clear();
        self.values.clear();
        self.decode_page(chunk, bytes, rounds).map_err(damage_in("a chunk of samples"))?;
        self.sets.reserve_exact(chunk.series as usize);
        chunk.sets().for_each(|set| self.sets.push(set));
        Ok(())
    }

    fn decode_page(&mut self, chunk: &Chunk, bytes: &[u8], rounds: usize) -> Result<()> {
        chunk.stored.extent.check(bytes)?;
        let max_values = CHUNK_VALUES + rounds.min(MAX_ROUNDS);
        let body = decompress(bytes, 16 * max_values)?;
        let mut input = &body[..];

        let mut end = 0;
        self.starts.reserve_exact(chunk.series as usize + 1);
        for run in Levels::read(&mut input, max_values)?.0 {
            let start = end;
            end += run.count as u32;
            if run.level != SAME_SERIES {
                self.starts.extend(start..end);
            }
        }
        ensure!(self.starts.len() == chunk.series as usize, "it has a wrong count of series");
        self.starts.push(end);

        let definition = Levels::read(&mut input, max_values)?;
        ensure!(definition.count() == end as usize, "its levels differ in length");
        let present = definition.0.iter().filter(|run| run.level == PRESENT).map(|run| run.count).sum();
        match chunk.stored.form {
            Form::Integers { divisor: 1 } => {
                self.fill(&definition, &delta::read(&mut input, present)?, |integer| integer as f64);
            }
            Form::Integers { divisor } => {
                let divisor = divisor as f64;
                self.fill(&definition, &delta::read(&mut input, present)?, |integer| {
                    integer as f64 / divisor
                });
            }
            Form::Floats => {
                self.fill(
                    &definition,
                    delta::take(&mut input, 8 * present)?.as_chunks().0,
                    f64::from_le_bytes,
                );
            }
        }
        Ok(())
    }

    fn fill<T: Copy>(&mut self, definition: &Levels, mut stored: &[T], to_value: impl Fn(T) -> f64) {
        self.values.reserve_exact(definition.count());
        for run in &definition.0 {
            if run.level == PRESENT {
                self.values.extend(stored[..run.count].iter().map(|&stored| to_value(stored)));
                stored = &stored[run.count..];
            } else {
                self.values.resize(self.values.len() + run.count, STALE);
            }
        }
    }

    /// Ascending.
    pub fn sets(&self) -> &[u32] {
        &self.sets
    }

    /// Fills `out` with the values from `first_round` on, and with `STALE` where a round lacks the series.
    /// `series` is a position in [`sets`](Self::sets).
    #[inline]
    pub fn read(&self, series: usize, first_round: usize, out: &mut [f64]) {
        let values = &self.values[self.starts[series] as usize..self.starts[series + 1] as usize];
        let last = values.len() - 1;
        if first_round >= last {
            return out.fill(values[last]);
        }
        let (copied, repeated) = out.split_at_mut(out.len().min(values.len() - first_round));
        copied.copy_from_slice(&values[first_round..][..copied.len()]);
        repeated.fill(values[last]);
    }

    pub fn memory_bytes(&self) -> usize {
        4 * (self.sets.capacity() + self.starts.capacity()) + 8 * self.values.capacity()
    }
}
