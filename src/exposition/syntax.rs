//! The smallest pieces of a line, and what can be wrong with one.

/// Why a line cannot be read. The messages never quote the line, which may hold anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("the line is not valid UTF-8")]
    NotUtf8,
    #[error("expected a metric name")]
    BadName,
    #[error("expected a label such as name=\"value\" (is there an unescaped quote in a value?)")]
    BadLabel,
    #[error("a label value has no closing quote")]
    UnclosedQuote,
    #[error("a label stands twice")]
    RepeatedLabel,
    #[error("the sample has no value")]
    NoValue,
    #[error("the value is not a number")]
    BadValue,
    #[error("the timestamp is not a number")]
    BadTimestamp,
    #[error("unexpected text at the end of the line")]
    TrailingText,
}

/// For each byte, whether it is a letter, a digit or `_`.
static IN_IDENTIFIER: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0_u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
        byte += 1;
    }
    table
};

/// The length of the unquoted metric name at the start of `text`.
#[inline]
pub fn name_length(text: &[u8]) -> usize {
    identifier_length(text, true)
}

#[inline]
pub(super) fn identifier_length(text: &[u8], colons: bool) -> usize {
    if text.first().is_some_and(u8::is_ascii_digit) {
        return 0;
    }
    let fits = |byte: u8| IN_IDENTIFIER[usize::from(byte)] || (colons && byte == b':');
    text.iter().position(|&byte| !fits(byte)).unwrap_or(text.len())
}

pub(super) fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

pub(super) fn skip_blanks(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_blank(byte)).count()..]
}

pub(super) fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = skip_blanks(text);
    text.split_at(text.iter().position(|&byte| is_blank(byte)).unwrap_or(text.len()))
}
