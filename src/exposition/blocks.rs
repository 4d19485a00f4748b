//! Cuts a byte stream into blocks of whole lines, without copying or holding the stream.

use std::io::{self, BufRead};

use memchr::{memchr, memrchr};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Why a stream gave no further block.
#[derive(Debug)]
pub enum BlocksError {
    Io(io::Error),
    BodyTooLong,
    LineTooLong,
}

/// Lends out the input's own buffer. Only a line that straddles two fills is copied.
pub struct Blocks<R> {
    input: R,
    body_limit: u64,
    line_limit: usize,
    /// The straddling line: its start while it is gathered, and all of it while it is lent out.
    straddler: Vec<u8>,
    /// How much of the input's buffer the last block lent out. It is consumed at the next call.
    lent: usize,
    bytes: u64,
    ends_in_newline: bool,
}

impl<R: BufRead> Blocks<R> {
    pub fn new(input: R, body_limit: u64, line_limit: usize) -> Self {
        Blocks {
            input,
            body_limit,
            line_limit,
            straddler: Vec::new(),
            lent: 0,
            bytes: 0,
            ends_in_newline: true,
        }
    }

    /// The next lines, each with its newline, or `None` at the end of the stream.
    pub fn next_block(&mut self) -> Result<Option<&[u8]>, BlocksError> {
        self.input.consume(std::mem::take(&mut self.lent));
        self.straddler.clear();
        let at_start = self.bytes == 0;
        loop {
            let filled = match self.input.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                other => other.map_err(BlocksError::Io)?,
            };
            if filled.is_empty() {
                if self.straddler.is_empty() {
                    return Ok(None);
                }
                self.ends_in_newline = false;
                self.straddler.push(b'\n');
                break;
            }
            // A line that is too long then fits in no block.
            let filled = &filled[..filled.len().min(self.line_limit.saturating_add(1))];
            let gathering = !self.straddler.is_empty();
            let newline = if gathering { memchr(b'\n', filled) } else { memrchr(b'\n', filled) };
            let length = newline.map_or(filled.len(), |at| at + 1);
            self.bytes += length as u64;
            if self.bytes > self.body_limit {
                return Err(BlocksError::BodyTooLong);
            }
            if newline.is_some() && !gathering {
                self.lent = length;
                break;
            }
            if self.straddler.len() + newline.unwrap_or(length) > self.line_limit {
                return Err(BlocksError::LineTooLong);
            }
            self.straddler.extend_from_slice(&filled[..length]);
            self.input.consume(length);
            if newline.is_some() {
                break;
            }
        }
        let block = match self.lent {
            0 => &self.straddler[..],
            // Nothing was consumed since the last fill, so this returns the same bytes without reading.
            length => &self.input.fill_buf().map_err(BlocksError::Io)?[..length],
        };
        Ok(Some(if at_start { block.strip_prefix(BYTE_ORDER_MARK).unwrap_or(block) } else { block }))
    }

    /// The bytes taken from the stream so far.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// False once the stream has ended inside a line.
    pub fn ends_in_newline(&self) -> bool {
        self.ends_in_newline
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    fn read(text: &str, buffer: usize, body: u64, line: usize) -> Result<(String, bool), BlocksError> {
        let mut blocks = Blocks::new(BufReader::with_capacity(buffer, text.as_bytes()), body, line);
        let mut all = Vec::new();
        while let Some(block) = blocks.next_block()? {
            assert_eq!(block.last(), Some(&b'\n'));
            all.extend_from_slice(block);
        }
        Ok((String::from_utf8(all).unwrap(), blocks.ends_in_newline()))
    }

    #[test]
    fn any_buffer_size_gives_the_same_lines() {
        for buffer in 1..30 {
            assert_eq!(
                read("\u{feff}one\n\nthree 3\n", buffer, 99, 9).unwrap(),
                ("one\n\nthree 3\n".into(), true)
            );
            assert_eq!(read("one\nlast", buffer, 8, 4).unwrap(), ("one\nlast\n".into(), false));
            assert_eq!(read("", buffer, 0, 0).unwrap(), (String::new(), true));
        }
    }

    #[test]
    fn one_byte_past_a_limit_is_refused() {
        for buffer in 1..30 {
            assert!(matches!(read("one\nlast", buffer, 7, 4), Err(BlocksError::BodyTooLong)));
            assert!(matches!(read("one\nlast", buffer, 8, 3), Err(BlocksError::LineTooLong)));
            assert!(matches!(read("a\nfour\nb\n", buffer, 99, 3), Err(BlocksError::LineTooLong)));
        }
    }
}
