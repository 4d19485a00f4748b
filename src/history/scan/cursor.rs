//! Gives the wanted series of one name and one label table of one block, in the order of their rows.

use std::collections::VecDeque;

use bytes::Bytes;

use super::allowance::{Allowance, Charge};
use super::error::ReadError;
use super::rounds::Input;
use super::union::Row;
use crate::history::block::{Chunk, ChunkDecoder};

pub(super) struct Cursor<'a> {
    pub input: &'a Input<'a>,
    pub table: u32,
    /// Those that have not been passed.
    wanted: &'a [Row],
    /// Those that have not been decoded. Each may have a wanted label set.
    chunks: VecDeque<Chunk>,
    /// A part of the file, and where it starts.
    read: Bytes,
    read_start: u64,
    decoder: ChunkDecoder,
    /// The position in the decoded chunk of the first series that has not been passed.
    next_series: usize,
    charge: Charge<'a>,
}

/// One series of one block.
#[derive(Clone, Copy)]
pub(super) struct BlockSeries<'a> {
    input: &'a Input<'a>,
    decoder: &'a ChunkDecoder,
    position: usize,
}

impl BlockSeries<'_> {
    /// Sets the columns that are read from its block.
    #[inline]
    pub fn read(self, columns: &mut [f64]) {
        for stretch in &self.input.stretches {
            let out = &mut columns[stretch.first_column..][..stretch.count];
            self.decoder.read(self.position, stretch.first_round, out);
        }
    }
}

impl<'a> Cursor<'a> {
    pub fn new(input: &'a Input<'a>, table: u32, wanted: &'a [Row], allowance: &'a Allowance) -> Cursor<'a> {
        Cursor {
            input,
            table,
            wanted,
            chunks: VecDeque::new(),
            read: Bytes::new(),
            read_start: 0,
            decoder: ChunkDecoder::default(),
            next_series: 0,
            charge: allowance.charge(),
        }
    }

    pub fn add_chunk(&mut self, chunk: &Chunk) -> Result<(), ReadError> {
        if self.most_series_of(chunk) > 0 {
            self.chunks.push_back(chunk.clone());
            self.charge_again()?;
        }
        Ok(())
    }

    /// As many samples as it gives if no series lacks a round. It reads nothing.
    pub fn most_samples(&self) -> u64 {
        let columns: usize = self.input.stretches.iter().map(|stretch| stretch.count).sum();
        self.chunks.iter().map(|chunk| (self.most_series_of(chunk) * columns) as u64).sum()
    }

    fn most_series_of(&self, chunk: &Chunk) -> usize {
        let from_first = skip_to(self.wanted, chunk.first_set);
        from_first.partition_point(|wanted| wanted.set <= chunk.last_set).min(chunk.series as usize)
    }

    /// It gives no row before this one. `None` at its end.
    pub fn next_row(&mut self) -> Option<u32> {
        let decoded = self.decoder.sets().get(self.next_series).copied();
        let set = decoded.or_else(|| Some(self.chunks.front()?.first_set))?;
        self.wanted = skip_to(self.wanted, set);
        self.wanted.first().map(|wanted| wanted.row)
    }

    /// Gives each series whose row is less than `end`.
    pub fn take_until(&mut self, end: u32, mut take: impl FnMut(u32, BlockSeries)) -> Result<(), ReadError> {
        while self.next_row().is_some_and(|row| row < end) {
            if self.next_series == self.decoder.sets().len() {
                self.decode_next()?;
            }
            let sets = self.decoder.sets();
            while let Some(&set) = sets.get(self.next_series)
                && let Some(wanted) = self.wanted.first().filter(|wanted| wanted.row < end)
            {
                if set == wanted.set {
                    let position = self.next_series;
                    take(wanted.row, BlockSeries { input: self.input, decoder: &self.decoder, position });
                    self.next_series += 1;
                    self.wanted = &self.wanted[1..];
                } else if set < wanted.set {
                    self.next_series += count_while(&sets[self.next_series..], |&set| set < wanted.set);
                } else {
                    self.wanted = skip_to(self.wanted, set);
                }
            }
            self.pass_unwanted_series();
        }
        if self.next_row().is_none() {
            self.wanted = &[];
            self.decoder = ChunkDecoder::default();
            self.read = Bytes::new();
            self.charge.set(0)?;
        }
        Ok(())
    }

    /// So that a chunk with nothing more to give is let go of at once.
    fn pass_unwanted_series(&mut self) {
        let sets = self.decoder.sets();
        if self.wanted.first().zip(sets.last()).is_some_and(|(wanted, &last)| wanted.set > last) {
            self.next_series = sets.len();
        }
    }

    fn decode_next(&mut self) -> Result<(), ReadError> {
        let Some(chunk) = self.chunks.pop_front() else { return Ok(()) };
        let block = self.input.block;
        let place = chunk.place.clone();
        if place.start < self.read_start || place.end > self.read_start + self.read.len() as u64 {
            let ends = self.chunks.iter().map(|next| next.place.end);
            let near = ends.take_while(|end| (place.end..place.start + block.file.read_size).contains(end));
            let end = near.last().unwrap_or(place.end);
            self.charge.add((end - place.start) as usize)?;
            self.read = block.file.read(place.start..end)?;
            self.read_start = place.start;
        }
        let bytes =
            &self.read[(place.start - self.read_start) as usize..(place.end - self.read_start) as usize];
        self.decoder
            .decode(&chunk, bytes, block.header.times.len())
            .map_err(|error| block.file.error(error))?;
        self.next_series = 0;
        self.charge_again()
    }

    fn charge_again(&mut self) -> Result<(), ReadError> {
        let chunks = self.chunks.capacity() * size_of::<Chunk>();
        self.charge.set(chunks + self.read.len() + self.decoder.memory_bytes())
    }
}

#[inline]
fn skip_to(wanted: &[Row], set: u32) -> &[Row] {
    &wanted[count_while(wanted, |wanted| wanted.set < set)..]
}

/// As `partition_point`, but its time follows the answer, which is mostly 0 or 1.
#[inline]
fn count_while<T>(items: &[T], is_before: impl Fn(&T) -> bool) -> usize {
    let mut end = 1;
    while items.get(end - 1).is_some_and(&is_before) {
        end *= 2;
    }
    end / 2 + items[end / 2..items.len().min(end - 1)].partition_point(is_before)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn count_while_agrees_with_partition_point() {
        for length in 0..20 {
            let items = Vec::from_iter(0..length);
            for bound in 0..22 {
                assert_eq!(count_while(&items, |&item| item < bound), bound.min(length));
            }
        }
    }
}
