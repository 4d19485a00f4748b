//! Reads values in postcard's encoding from a stream, one at a time.

use std::io::{self, Read};

use serde::de::DeserializeOwned;

const READ_BYTES: usize = 64 << 10;
/// No value is this large, so a damaged length cannot fill the memory.
const MAX_VALUE_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("it is cut short or damaged")]
    Damaged,
    #[error("it does not fit in memory_limit")]
    TooLarge,
}

pub struct Decoder<R> {
    input: R,
    buffer: Vec<u8>,
    /// How much of the buffer has been decoded.
    position: usize,
}

impl<R: Read> Decoder<R> {
    pub fn new(input: R) -> Decoder<R> {
        Decoder { input, buffer: Vec::new(), position: 0 }
    }

    /// It may have been read beyond the last value.
    pub fn into_input(self) -> R {
        self.input
    }

    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T, DecodeError> {
        loop {
            match postcard::take_from_bytes(&self.buffer[self.position..]) {
                Ok((value, rest)) => {
                    self.position = self.buffer.len() - rest.len();
                    return Ok(value);
                }
                Err(postcard::Error::DeserializeUnexpectedEnd) => self.read_more()?,
                Err(_) => return Err(DecodeError::Damaged),
            }
        }
    }

    /// Reads the length of a list or a map, and calls `take_item` so many times.
    pub fn for_each(
        &mut self,
        mut take_item: impl FnMut(&mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        (0..self.take::<u64>()?).try_for_each(|_| take_item(self))
    }

    fn read_more(&mut self) -> Result<(), DecodeError> {
        self.buffer.drain(..std::mem::take(&mut self.position));
        // Doubling keeps the time for a large value linear.
        let wanted = READ_BYTES.max(self.buffer.len()) as u64;
        if self.buffer.len() >= MAX_VALUE_BYTES
            || (&mut self.input).take(wanted).read_to_end(&mut self.buffer)? == 0
        {
            return Err(DecodeError::Damaged);
        }
        Ok(())
    }
}
