//! A checkpoint's bytes in memory. They are kept in small pieces, so that none is ever copied to make room for
//! more, and so that reading frees them as it goes.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use bytes::{Buf, Bytes};

use super::checkpoint_format::PIECE_BYTES;
use crate::memory::{Account, Charge};

pub(super) struct Pieces {
    list: VecDeque<Bytes>,
    bytes: usize,
    /// It is never refused: that would lose the totals.
    charge: Charge,
}

impl Pieces {
    pub fn new(memory: &Account) -> Pieces {
        Pieces { list: VecDeque::new(), bytes: 0, charge: memory.charge(0) }
    }

    pub fn prepend(&mut self, piece: Vec<u8>) {
        self.resize(self.bytes + piece.len());
        self.list.push_front(piece.into());
    }

    pub fn iter(&self) -> impl Iterator<Item = &Bytes> {
        self.list.iter()
    }

    fn resize(&mut self, bytes: usize) {
        self.bytes = bytes;
        self.charge.resize(bytes);
    }
}

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.list.extend(bytes.chunks(PIECE_BYTES).map(Bytes::copy_from_slice));
        self.resize(self.bytes + bytes.len());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(piece) = self.list.front_mut() else { return Ok(0) };
        let length = piece.len().min(buffer.len());
        piece.copy_to_slice(&mut buffer[..length]);
        self.list.pop_front_if(|piece| piece.is_empty());
        self.resize(self.bytes - length);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::MemoryLimit;

    #[test]
    fn the_bytes_are_charged_until_they_have_been_read() {
        let limit = MemoryLimit::default();
        let content: Vec<u8> = (0..200_000_u32).map(|number| number as u8).collect();
        let mut pieces = Pieces::new(&Account::new(&limit));
        pieces.write_all(&content[7..]).unwrap();
        pieces.prepend(content[..7].to_vec());
        assert_eq!(limit.charged(), 200_000);

        let mut read = vec![0; 150_000];
        pieces.read_exact(&mut read).unwrap();
        assert_eq!(limit.charged(), 50_000);
        pieces.read_to_end(&mut read).unwrap();
        assert!(read == content);
    }
}
