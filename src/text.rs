//! Text as people save it, and as a terminal can safely show it. Knows no format.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Removes a byte-order mark and turns UTF-16 into UTF-8. Other bytes pass unchanged, valid or not.
pub fn decode(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// Reads a text file. Invalid UTF-8 is an error that names the line.
pub fn read(path: impl AsRef<Path>) -> io::Result<String> {
    read_at_most(path, u64::MAX)
}

/// As [`read`], but stops with an error once the text is longer than `limit` bytes.
pub fn read_at_most(path: impl AsRef<Path>, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    decode(File::open(path)?).take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        let message = format!("it is over the limit of {}", ByteSize(limit));
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        let message = format!("line {line} is not valid UTF-8: save the file as UTF-8");
        io::Error::new(io::ErrorKind::InvalidData, message)
    })
}

/// Escapes the characters with which text could move a cursor, start a line or reorder one.
pub fn printable(text: &str) -> Cow<'_, str> {
    let hidden = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(hidden) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

/// A path for a message.
pub fn printable_path(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// A number with commas between its thousands.
pub fn grouped(number: impl Into<i128>) -> String {
    let number = number.into();
    format!("{}{}", if number < 0 { "-" } else { "" }, indicatif::HumanCount(number.unsigned_abs() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_bytes(bytes: &[u8], limit: u64) -> io::Result<String> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, bytes)?;
        read_at_most(&file, limit)
    }

    #[test]
    fn marks_and_utf16_give_the_same_text() {
        let units = || "\u{feff}订单\n".encode_utf16();
        let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
        for saved in ["订单\n".as_bytes(), "\u{feff}订单\n".as_bytes(), &little, &big] {
            assert_eq!(read_bytes(saved, 7).unwrap(), "订单\n");
        }
    }

    #[test]
    fn invalid_utf8_passes_decode_and_fails_read() {
        let mut decoded = Vec::new();
        decode(&b"a\n\xff"[..]).read_to_end(&mut decoded).unwrap();
        assert_eq!(decoded, b"a\n\xff");
        assert!(read_bytes(b"a\n\xff", 9).unwrap_err().to_string().starts_with("line 2 is not valid UTF-8"));
    }

    #[test]
    fn the_limit_is_named() {
        assert_eq!(read_bytes(b"abcd", 3).unwrap_err().to_string(), "it is over the limit of 3 B");
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("é\u{1b}[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
    }
}
