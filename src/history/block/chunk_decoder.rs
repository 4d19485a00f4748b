//! Gives back the series of a chunk.

use anyhow::{Result, ensure};

use super::chunk_encoder::{CHUNK_VALUES, Form, PRESENT, SAME_LIST};
use super::delta::{from_zigzag, take};
use super::index::Chunk;
use super::page::{Levels, decompress};
use super::{BlockError, MAX_ROUNDS, damage_in, differences};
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
        // A chunk may have a step for each series besides its values.
        let max_values = 2 * CHUNK_VALUES + rounds.min(MAX_ROUNDS);
        let body = decompress(bytes, 16 * max_values)?;
        let mut input = &body[..];

        let series = chunk.series as usize;
        let mut end = 0;
        self.starts.reserve_exact(series + 2);
        for run in Levels::read(&mut input, max_values)?.0 {
            let start = end;
            end += run.count as u32;
            if run.level != SAME_LIST {
                self.starts.extend(start..end);
            }
        }
        self.starts.push(end);
        let has_steps = self.starts.len() == series + 2 && (end - self.starts[series]) as usize == series;
        ensure!(has_steps || self.starts.len() == series + 1, "it has a wrong count of series");
        ensure!(self.starts[0] == 0, "it starts within a series");
        self.starts.truncate(series + 1);

        let definition = Levels::read(&mut input, max_values)?;
        ensure!(definition.count() == end as usize, "its levels differ in length");
        let present = definition.0.iter().filter(|run| run.level == PRESENT).map(|run| run.count).sum();
        self.values.reserve_exact(end as usize);
        match chunk.stored.form {
            Form::Integers { divisor } => {
                let numbers = with_zeros(differences::read(&mut input, present)?, &definition);
                match divisor as f64 {
                    1.0 => self.add_up(&numbers, |integer| integer as f64),
                    divisor => self.add_up(&numbers, |integer| integer as f64 / divisor),
                }
            }
            Form::Floats => {
                let floats = take(&mut input, 8 * present)?.as_chunks().0.iter();
                let bits = with_zeros(floats.map(|&bytes| u64::from_le_bytes(bytes)).collect(), &definition);
                self.values.extend(bits.into_iter().map(f64::from_bits));
            }
        }
        self.values.resize(end as usize, STALE);
        let mut start = 0;
        for run in definition.0 {
            if run.level != PRESENT {
                self.values[start..][..run.count].fill(STALE);
            }
            start += run.count;
        }
        Ok(())
    }

    fn add_up(&mut self, numbers: &[u64], to_value: impl Fn(i64) -> f64) {
        let series = self.starts.len() - 1;
        if numbers.len() == series {
            return self.values.extend(numbers.iter().map(|&number| to_value(from_zigzag(number))));
        }
        let steps = &numbers[self.starts[series] as usize..];
        for (position, &[start, end]) in self.starts.array_windows().enumerate() {
            let step = steps.get(position).copied().unwrap_or(1);
            self.values
                .extend(differences::integers(&numbers[start as usize..end as usize], step).map(&to_value));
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

/// Puts a 0 in the place of each null.
fn with_zeros(present: Vec<u64>, definition: &Levels) -> Vec<u64> {
    if present.len() == definition.count() {
        return present;
    }
    let mut all = Vec::with_capacity(definition.count());
    let mut present = present.into_iter();
    for run in &definition.0 {
        match run.level {
            PRESENT => all.extend(present.by_ref().take(run.count)),
            _ => all.resize(all.len() + run.count, 0),
        }
    }
    all
}
