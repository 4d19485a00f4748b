//! Makes a page of some series. Each series is a list of its values, without the repeats at its end.

use serde::{Deserialize, Serialize};

use super::delta::to_zigzag;
use super::differences;
use super::envelope::Column;
use super::page::{Body, Levels};
use crate::promql::is_stale;

/// A chunk ends with the series that brings it to so many values. Larger chunks compress a little better, and
/// smaller ones make a query for one series cheaper.
pub const CHUNK_VALUES: usize = 8192;

/// The repetition levels of the value that starts a chunk, that starts another list, and of any other.
const NEW_CHUNK: u8 = 0;
const NEW_LIST: u8 = 1;
pub const SAME_LIST: u8 = 2;

/// The definition levels of a round that lacks the series, and of one that has it.
const ABSENT: u8 = 3;
pub const PRESENT: u8 = 4;

const MAX_DIVISOR: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Form {
    /// Each value is exactly the quotient of an integer and this power of ten.
    Integers {
        divisor: u64,
    },
    Floats,
}

impl Form {
    pub fn column(self) -> Column {
        match self {
            Form::Integers { .. } => Column::Differences,
            Form::Floats => Column::Floats,
        }
    }

    pub fn divisor(self) -> u64 {
        match self {
            Form::Integers { divisor } => divisor,
            Form::Floats => 1,
        }
    }
}

#[derive(Default)]
pub struct ChunkEncoder {
    pub sets: Vec<u32>,
    values: Vec<f64>,
    repetition: Levels,
    /// How many values each series has. It stays empty in a block of one round.
    lengths: Vec<usize>,
    integers: Vec<i64>,
    numbers: Vec<u64>,
}

impl ChunkEncoder {
    pub fn is_full(&self) -> bool {
        self.values.len() >= CHUNK_VALUES
    }

    /// Takes series until it is full, and tells how many. It must not be full yet.
    pub fn add(&mut self, sets: &[u32], values: &[f64], rounds: usize) -> usize {
        if self.sets.is_empty() {
            self.repetition.push(NEW_CHUNK, 1);
        }
        let mut taken = 0;
        if rounds == 1 {
            taken = sets.len().min(CHUNK_VALUES - self.values.len());
            self.repetition.push(NEW_LIST, taken - usize::from(self.values.is_empty()));
            self.values.extend_from_slice(&values[..taken]);
        } else {
            while taken < sets.len() && !self.is_full() {
                let series = without_last_repeats(&values[taken * rounds..][..rounds]);
                self.repetition.push(NEW_LIST, usize::from(!self.values.is_empty()));
                self.repetition.push(SAME_LIST, series.len() - 1);
                self.values.extend_from_slice(series);
                self.lengths.push(series.len());
                taken += 1;
            }
        }
        self.sets.extend_from_slice(&sets[..taken]);
        taken
    }

    pub fn encode(&mut self) -> (Form, Body) {
        let has_changes = self.values.len() > self.sets.len();
        let mut definition = self.remove_absent();
        if let Some(divisor) = to_integers(&self.values, &mut self.integers) {
            self.numbers.clear();
            let mut steps = Vec::new();
            if has_changes {
                let mut rest = &mut self.integers[..];
                for &length in &self.lengths {
                    let series;
                    (series, rest) = rest.split_at_mut(length);
                    steps.push(differences::push_series(&mut self.numbers, series));
                }
            } else {
                self.numbers.extend(self.integers.iter().map(|&integer| to_zigzag(integer)));
            }
            if self.numbers.iter().fold(0, |bits, number| bits | number) < differences::LIMIT {
                if steps.iter().any(|&step| step > 1) {
                    self.repetition.push(NEW_LIST, 1);
                    self.repetition.push(SAME_LIST, steps.len() - 1);
                    definition.push(PRESENT, steps.len());
                    self.numbers.extend(steps);
                }
                let mut body = Body::new(&self.repetition, &definition);
                body.cuts = differences::write(&mut body.bytes, &self.numbers);
                return (Form::Integers { divisor }, body);
            }
        }
        let mut body = Body::new(&self.repetition, &definition);
        body.bytes.extend(self.values.iter().flat_map(|value| value.to_le_bytes()));
        (Form::Floats, body)
    }

    /// Takes the stale markers out of `values` and `lengths`, and gives the definition levels, which keep their places.
    fn remove_absent(&mut self) -> Levels {
        let mut definition = Levels::default();
        if !self.values.iter().fold(false, |is_any, value| is_any | value.is_nan()) {
            definition.push(PRESENT, self.values.len());
            return definition;
        }
        for run in self.values.chunk_by(|&a, &b| is_stale(a) == is_stale(b)) {
            definition.push(if is_stale(run[0]) { ABSENT } else { PRESENT }, run.len());
        }
        let mut values = self.values.iter();
        for length in &mut self.lengths {
            *length = values.by_ref().take(*length).filter(|&&value| !is_stale(value)).count();
        }
        self.values.retain(|&value| !is_stale(value));
        definition
    }

    pub fn clear(&mut self) {
        self.sets.clear();
        self.values.clear();
        self.repetition.0.clear();
        self.lengths.clear();
    }

    pub fn memory_bytes(&self) -> usize {
        4 * self.sets.capacity()
            + 8 * (self.values.capacity()
                + self.lengths.capacity()
                + self.integers.capacity()
                + self.numbers.capacity())
            + 16 * self.repetition.0.capacity()
    }
}

fn without_last_repeats(series: &[f64]) -> &[f64] {
    let last = series[series.len() - 1].to_bits();
    let is_repeat =
        |values: &&[f64; 8]| values.iter().fold(0, |bits, value| bits | (value.to_bits() ^ last)) == 0;
    let skipped = 8 * series.as_rchunks().1.iter().rev().take_while(is_repeat).count();
    let last_other = series[..series.len() - skipped].iter().rposition(|value| value.to_bits() != last);
    &series[..last_other.map_or(1, |position| position + 2)]
}

/// Finds the least divisor with which every value comes back to the bit, and fills `integers` for it.
fn to_integers(values: &[f64], integers: &mut Vec<i64>) -> Option<u64> {
    let mut divisor = 1;
    integers.clear();
    while integers.len() < values.len() {
        let batch = &values[integers.len()..values.len().min(integers.len() + 64)];
        let is_exact = match divisor as f64 {
            1.0 => scale(batch, integers, |value| value, |integer| integer),
            factor => scale(batch, integers, |value| value * factor, |integer| integer / factor),
        };
        if !is_exact {
            if divisor == MAX_DIVISOR {
                return None;
            }
            divisor *= 10;
            integers.clear();
        }
    }
    Some(divisor)
}

/// Appends the nearest integers to `up` of the values, and tells whether `down` of those gives the values again.
fn scale(
    values: &[f64],
    integers: &mut Vec<i64>,
    up: impl Fn(f64) -> f64,
    down: impl Fn(f64) -> f64,
) -> bool {
    // Adding this rounds a number below 2^51, and leaves it in the low bits. That is far faster than a cast.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let mut wrong_bits = 0;
    integers.extend(values.iter().map(|&value| {
        let sum = up(value) + ROUNDER;
        wrong_bits |= down(sum - ROUNDER).to_bits() ^ value.to_bits();
        wrong_bits |= (sum.to_bits() ^ ROUNDER.to_bits()) >> 52;
        sum.to_bits().wrapping_sub(ROUNDER.to_bits()) as i64
    }));
    wrong_bits == 0
}
