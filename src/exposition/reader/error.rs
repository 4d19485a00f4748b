//! Why a scrape is refused. No message quotes the body.

use std::io;

use bytesize::ByteSize;

use crate::exposition::SyntaxError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {error}")]
pub struct InvalidLine {
    pub line: u64,
    pub error: SyntaxError,
}

/// Why the consumer takes no more samples, as the end of a sentence that starts with "at line 7".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(io::Error),
    #[error("the body is cut short: it ends inside line {0}")]
    CutInsideLine(u64),
    #[error("the body is cut short: it is OpenMetrics text with no \"# EOF\"")]
    NoEof,
    #[error("the body's lines end in a carriage return alone: save it with LF or CRLF line ends")]
    CarriageReturns,
    #[error("the body is not Prometheus text: it has no valid sample ({0})")]
    NotMetrics(InvalidLine),
    #[error("{0} (on_invalid_line is \"fail\")")]
    InvalidLine(InvalidLine),
    #[error("the body is over the limit of {} (limits.body_size)", ByteSize(*.0))]
    BodyLimit(u64),
    #[error("line {line} is over the limit of {} (limits.line_size)", ByteSize(*.limit as u64))]
    LineLimit { line: u64, limit: usize },
    #[error("line {line} is over the limit of {limit} labels (limits.labels)")]
    LabelLimit { line: u64, limit: usize },
    #[error("at line {line} {refusal}")]
    Refused { line: u64, refusal: Refusal },
}

impl ReadError {
    /// The body stopped early, as at a time-out, and nothing was wrong with what came.
    pub fn is_interruption(&self) -> bool {
        matches!(self, ReadError::Io(_) | ReadError::CutInsideLine(_) | ReadError::NoEof)
    }
}
