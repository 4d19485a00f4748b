//! The integers of a series as small numbers, in a page that zstd packs well.
//!
//! A series is divided by its *step*, the greatest common divisor of its integers. Each number is then the
//! difference from the one before, with the sign in the lowest bit. Parquet's BYTE_STREAM_SPLIT puts the first
//! bytes of all numbers together, then the second bytes and so on, and most of those streams never change.
//!
//! DuckDB reads that encoding only for floats. So 2^52 is added to each number, which makes it a float that has the
//! number in its low 52 bits.

use anyhow::Result;

use super::delta::{from_zigzag, take, to_zigzag};

/// Each number must be below this.
pub const LIMIT: u64 = 1 << 52;
const ADDED: [u8; 8] = (LIMIT as f64).to_le_bytes();

/// A shorter series saves less by a step than the step takes.
const MIN_VALUES_FOR_STEP: usize = 4;

/// Appends a number for each integer, and gives the step.
pub fn push_series(numbers: &mut Vec<u64>, integers: &mut [i64]) -> u64 {
    let step = if integers.len() < MIN_VALUES_FOR_STEP { 1 } else { step_of(integers) };
    if step > 1 {
        integers.iter_mut().for_each(|integer| *integer /= step as i64);
    }
    numbers.extend(integers.first().map(|&first| to_zigzag(first)));
    numbers.extend(integers.array_windows().map(|[previous, integer]| to_zigzag(integer - previous)));
    step
}

fn step_of(integers: &[i64]) -> u64 {
    let mut step = 0;
    for integer in integers {
        let mut other = integer.unsigned_abs();
        while step > 0 && other % step > 0 {
            (step, other) = (other % step, step);
        }
        match step {
            0 => step = other,
            1 => break,
            _ => {}
        }
    }
    step.max(1)
}

/// The integers that [`push_series`] was given.
#[inline]
pub fn integers(numbers: &[u64], step: u64) -> impl Iterator<Item = i64> {
    let mut sum = 0i64;
    numbers.iter().map(move |&number| {
        sum = sum.wrapping_add(from_zigzag(number));
        sum.wrapping_mul(step as i64)
    })
}

/// Also tells where each stream starts whose bytes differ from those before it.
pub fn write(out: &mut Vec<u8>, numbers: &[u64]) -> Vec<usize> {
    let used_bits = numbers.iter().fold(0, |bits, number| bits | number);
    let mut starts = Vec::new();
    out.reserve(8 * numbers.len());
    for (shift, added) in (0..64).step_by(8).zip(ADDED) {
        if used_bits >> shift == 0 {
            out.resize(out.len() + numbers.len(), added);
        } else {
            out.extend(numbers.iter().map(|number| (number >> shift) as u8 | added));
            starts.push(out.len());
        }
    }
    starts
}

/// Reads what [`write`] wrote.
pub fn read(input: &mut &[u8], count: usize) -> Result<Vec<u64>> {
    let mut numbers = vec![0; count];
    for (shift, added) in (0..64).step_by(8).zip(ADDED) {
        let stream = take(input, count)?;
        if stream.first() != Some(&added) || stream[1..] != stream[..count - 1] {
            numbers
                .iter_mut()
                .zip(stream)
                .for_each(|(number, byte)| *number |= u64::from(byte ^ added) << shift);
        }
    }
    Ok(numbers)
}
