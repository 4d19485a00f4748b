//! gzip, with the settings that suit scrapes.

use std::io::{BufRead, BufReader, Write};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

/// Large enough to spread the cost of a call, small enough to stay in the processor's cache.
const BUFFER: usize = 256 * 1024;

/// Inflates every member of a gzip stream. A stream that is cut short is an error.
pub fn gunzip(input: impl BufRead) -> impl BufRead {
    BufReader::with_capacity(BUFFER, MultiGzDecoder::new(input))
}

/// Compresses for speed: the result crosses the network once and is never stored.
pub fn gzip<W: Write>(out: W) -> GzEncoder<W> {
    GzEncoder::new(out, Compression::fast())
}

/// Inflates a stored scrape if it starts as gzip does.
pub fn gunzip_if_needed(mut input: impl BufRead + 'static) -> std::io::Result<Box<dyn BufRead>> {
    Ok(if input.fill_buf()?.starts_with(&[0x1f, 0x8b]) { Box::new(gunzip(input)) } else { Box::new(input) })
}
