//! Finds the parts of a line without checking them. What the fast path finds this way, it compares with text
//! that has been parsed before.

use memchr::{memchr, memchr3, memrchr};

/// The name that a sample line starts with.
#[inline]
pub fn name_of(lines: &[u8]) -> &[u8] {
    &lines[..memchr3(b'{', b' ', b'\n', lines).unwrap_or(0)]
}

/// A line with its newline, and what follows.
#[inline(always)]
pub fn split_line(lines: &[u8]) -> (&[u8], &[u8]) {
    lines.split_at(memchr(b'\n', lines).map_or(lines.len(), |end| end + 1))
}

/// From the `{` that follows a line's name to its last `}`: the raw labels, unless there is an exemplar.
#[inline]
pub fn raw_labels_of(after_name: &[u8]) -> &[u8] {
    match memrchr(b'}', after_name) {
        Some(close) if after_name[0] == b'{' => &after_name[..=close],
        _ => &after_name[..0],
    }
}

/// As `starts_with`, but inline: for texts this short, the call to `memcmp` costs more than the compare.
#[inline(always)]
pub fn starts_with(text: &[u8], prefix: &[u8]) -> bool {
    let Some(text) = text.get(..prefix.len()) else { return false };
    let ((own, _), (other, _)) = (text.as_chunks::<16>(), prefix.as_chunks::<16>());
    match (text.last_chunk::<16>(), prefix.last_chunk::<16>()) {
        (Some(own_end), Some(other_end)) => {
            own_end == other_end && own.iter().zip(other).all(|(a, b)| a == b)
        }
        _ => text == prefix,
    }
}

pub fn common_prefix_length(a: &[u8], b: &[u8]) -> usize {
    let chunks = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0).take_while(|(a, b)| a == b).count();
    let same = 8 * chunks;
    same + a[same..].iter().zip(&b[same..]).take_while(|(a, b)| a == b).count()
}
