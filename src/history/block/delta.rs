//! Parquet's DELTA_BINARY_PACKED, and the varints that it shares with the levels.
//!
//! The differences between successive numbers are cut into groups of 128. A group has its least difference, and
//! then four quarters, each with as many bits a number as its greatest excess over that needs.

use anyhow::{Context, Result, bail, ensure};

const GROUP: usize = 128;
const QUARTER: usize = GROUP / 4;

pub fn write_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn read_varint(input: &mut &[u8]) -> Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = take(input, 1)?[0];
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    bail!("a number is too long")
}

pub fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    input.split_off(..length).context("a page is cut short")
}

/// Moves the sign to the lowest bit, so that a number near 0 has few bits.
#[inline]
pub fn to_zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

#[inline]
pub fn from_zigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

fn write_signed(out: &mut Vec<u8>, number: i64) {
    write_varint(out, to_zigzag(number));
}

fn read_signed(input: &mut &[u8]) -> Result<i64> {
    read_varint(input).map(from_zigzag)
}

pub fn write<T: Copy + Into<i64>>(out: &mut Vec<u8>, numbers: &[T]) {
    for count in [GROUP, GROUP / QUARTER, numbers.len()] {
        write_varint(out, count as u64);
    }
    write_signed(out, numbers.first().map_or(0, |&first| first.into()));
    for start in (1..numbers.len()).step_by(GROUP) {
        let group = &numbers[start..numbers.len().min(start + GROUP)];
        let mut differences = [0; GROUP];
        for ((difference, &number), &previous) in differences.iter_mut().zip(group).zip(&numbers[start - 1..])
        {
            *difference = number.into().wrapping_sub(previous.into());
        }
        write_group(out, &mut differences, group.len());
    }
}

fn write_group(out: &mut Vec<u8>, differences: &mut [i64; GROUP], count: usize) {
    let first = differences[0];
    differences[count..].fill(first);
    if differences.iter().fold(0, |bits, difference| bits | (difference ^ first)) == 0 {
        write_signed(out, first);
        return out.extend([0; GROUP / QUARTER]);
    }
    let least = differences.iter().copied().fold(first, i64::min);
    differences[count..].fill(least);
    write_signed(out, least);
    let widths_at = out.len();
    out.extend([0; GROUP / QUARTER]);
    for (position, quarter) in differences.as_chunks::<QUARTER>().0.iter().enumerate() {
        let excesses = quarter.map(|difference| difference.wrapping_sub(least) as u64);
        let width = u64::BITS - excesses.iter().fold(0, |bits, excess| bits | excess).leading_zeros();
        out[widths_at + position] = width as u8;
        if width > 0 {
            pack(out, &excesses, width);
        }
    }
}

fn pack(out: &mut Vec<u8>, excesses: &[u64; QUARTER], width: u32) {
    let mut word = 0;
    let mut used = 0;
    for &excess in excesses {
        word |= excess << used;
        used += width;
        if used >= u64::BITS {
            out.extend(word.to_le_bytes());
            used -= u64::BITS;
            word = excess.unbounded_shr(width - used);
        }
    }
    out.extend(&word.to_le_bytes()[..used as usize / 8]);
}

/// Reads what [`write`] wrote, which must be `count` numbers.
pub fn read(input: &mut &[u8], count: usize) -> Result<Vec<i64>> {
    for expected in [GROUP, GROUP / QUARTER, count] {
        ensure!(read_varint(input)? == expected as u64, "a page has a wrong count of numbers");
    }
    let mut number = read_signed(input)?;
    ensure!(count / GROUP <= input.len(), "a page is cut short");
    let mut numbers = Vec::with_capacity(count + QUARTER);
    numbers.push(number);
    // With room to load 16 bytes at the last number.
    let mut padded = [0; QUARTER * 8 + 16];
    while numbers.len() < count {
        let least = read_signed(input)?;
        for &width in take(input, GROUP / QUARTER)? {
            if numbers.len() >= count {
                break;
            }
            let width = usize::from(width);
            ensure!(width <= 64, "a page has numbers of {width} bits");
            let packed = take(input, width * QUARTER / 8)?;
            padded[..packed.len()].copy_from_slice(packed);
            let mask = u64::MAX.unbounded_shr(64 - width as u32);
            numbers.extend((0..QUARTER).map(|position| {
                let bit = position * width;
                let bytes = padded[bit / 8 % 256..].first_chunk().expect("it is padded");
                let excess = (u128::from_le_bytes(*bytes) >> (bit % 8)) as u64 & mask;
                number = number.wrapping_add(least).wrapping_add(excess as i64);
                number
            }));
        }
    }
    numbers.truncate(count);
    Ok(numbers)
}
