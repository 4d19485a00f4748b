//! For bodies with no order to guess from: reads ahead what the next lines will need from memory.
//!
//! One look-up waits for memory several times in a row. A batch, taken step by step, waits for all of its
//! lines at once. Nothing here changes a result.

use memchr::{memchr, memchr3, memrchr};

use super::Source;
use super::sets::GONE;
use super::ways::Cursor;

/// Lines in a batch.
pub const BATCH: usize = 64;

/// The name that a sample line starts with.
#[inline]
pub fn name_of(lines: &[u8]) -> &[u8] {
    &lines[..memchr3(b'{', b' ', b'\n', lines).unwrap_or(0)]
}

/// From the `{` that `after_name` starts with to the line's last `}`: the label text, unless there is an
/// exemplar. Then what follows the line.
#[inline]
pub fn split_label_text(after_name: &[u8]) -> (&[u8], &[u8]) {
    let (line, rest) = after_name.split_at(memchr(b'\n', after_name).map_or(0, |end| end + 1));
    (&line[..memrchr(b'}', line).filter(|_| line[0] == b'{').map_or(0, |close| close + 1)], rest)
}

impl Source {
    #[inline(never)]
    pub(super) fn look_ahead(&self, mut lines: &[u8]) {
        let mut wanted = Vec::with_capacity(BATCH);
        for _ in 0..BATCH {
            let name = name_of(lines);
            let (text, rest) = split_label_text(&lines[name.len()..]);
            lines = rest;
            let column = self.column_numbers.get(name).map(|&number| &self.columns[number as usize]);
            let ways = column
                .filter(|it| it.dropped_by.is_none())
                .and_then(|it| self.classes.get(it.class as usize));
            wanted.extend(ways.map(|ways| (ways, self.sets.hash(text))));
        }
        wanted.retain_mut(|(_, text)| self.sets.probable(*text).map(|number| *text = number).is_some());
        let ways: Vec<u32> =
            wanted.iter().map(|&(ways, text)| ways.find(text, &mut Cursor::default())).collect();
        let texts: Vec<_> = wanted.iter().map(|&(_, text)| self.sets.texts[text as usize]).collect();
        let pieces: Vec<_> = texts.iter().map(|text| self.sets.pieces(text)).collect();
        let mut all = 0;
        for piece in pieces.iter().flat_map(|&(head, tail)| [head, tail]) {
            all ^= [piece.first(), piece.get(piece.len() / 2), piece.last()]
                .into_iter()
                .flatten()
                .fold(0, |all, byte| all ^ byte);
        }
        let routes = wanted.iter().zip(ways).filter(|&(_, way)| way != GONE);
        std::hint::black_box((all, routes.fold(0, |all, ((ways, _), way)| all ^ ways.route_number(way))));
    }
}
