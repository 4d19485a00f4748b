//! Passes over the lines of a name that nobody wants. In many jobs that is most of the body.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use super::lines::split_line;

/// Looking ahead pays only for a name with more lines than this.
const FEW_LINES: u64 = 16;
/// One look ahead ends after so many chunks of 64 bytes, or when it has found about so many lines.
const MAX_CHUNKS: usize = 256;
const MAX_LINES: usize = 256;

/// Skips lines while `is_skipped` accepts the text from their start on. Gives what is left, and how many they were.
#[inline(always)]
pub fn skip_while(mut lines: &[u8], is_skipped: impl Fn(&[u8]) -> bool) -> (&[u8], u64) {
    let mut count = 0;
    while !lines.is_empty() && is_skipped(lines) {
        lines = split_line(lines).1;
        count += 1;
        if count == FEW_LINES {
            let (rest, more) = skip_ahead(lines, &is_skipped);
            lines = rest;
            count += more;
        }
    }
    (lines, count)
}

/// The fast path: finds the ends of many lines at once, and then looks at their starts. It may stop early.
#[inline(never)]
fn skip_ahead(mut lines: &[u8], is_skipped: impl Fn(&[u8]) -> bool) -> (&[u8], u64) {
    let mut count = 0;
    let mut ends = [0; MAX_LINES + 64];
    loop {
        let found = dispatch!(Level::new(), simd => find_line_ends(simd, lines, &mut ends));
        let mut start = 0;
        for &end in &ends[..found] {
            if !is_skipped(&lines[start..]) {
                return (&lines[start..], count);
            }
            start = usize::from(end);
            count += 1;
        }
        lines = &lines[start..];
        if found == 0 {
            return (lines, count);
        }
    }
}

/// Notes where the first lines end, just past their newlines, and gives their number.
#[inline(always)]
fn find_line_ends<S: Simd>(simd: S, lines: &[u8], ends: &mut [u16; MAX_LINES + 64]) -> usize {
    let mut found = 0;
    for (position, chunk) in lines.as_chunks::<64>().0.iter().take(MAX_CHUNKS).enumerate() {
        if found >= MAX_LINES {
            break;
        }
        let mut newlines = u8x64::load_array_ref(simd, chunk).simd_eq(b'\n').to_bitmask();
        // The processor cannot predict whether a chunk has a newline. So an end is written in any case, and counts
        // only if there is one.
        loop {
            ends[found] = (64 * position) as u16 + newlines.trailing_zeros() as u16 + 1;
            found += usize::from(newlines != 0);
            newlines &= newlines.wrapping_sub(1);
            if newlines == 0 {
                break;
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stops_at_the_first_other_line_whatever_the_lengths() {
        let mut random = fastrand::Rng::with_seed(1);
        for longest in [0, 5, 63, 64, 200, 20_000] {
            for count in [0, 1, 15, 16, 17, 300, 1000] {
                let line = |_| format!("a{}\n", "x".repeat(random.usize(..=longest)));
                let skipped = String::from_iter((0..count).map(line));
                for rest in [String::new(), format!("b\n{skipped}"), "\n".repeat(700)] {
                    let body = format!("{skipped}{rest}");
                    let outcome = skip_while(body.as_bytes(), |line| line.starts_with(b"a"));
                    assert!(outcome == (rest.as_bytes(), count), "{count} lines of up to {longest} bytes");
                }
            }
        }
    }
}
