//! Why an evaluation fails.

use bytesize::ByteSize;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    /// Prometheus refuses the query too, in the same words.
    #[error("{0}")]
    Invalid(String),
    /// An experimental function, or one for native histograms.
    #[error("{0}")]
    Unsupported(String),
    #[error(
        "the query needs more than {} of memory, which is a quarter of memory_limit, and 1 GiB at most. \
         Select fewer series, or use a shorter range or a longer step",
        ByteSize(*limit as u64)
    )]
    TooLarge { limit: usize },
    #[error("there is no room for the query under {0}. Try again, or select fewer series or a shorter time")]
    NoMemory(String),
    #[error("query was canceled in expression evaluation")]
    Canceled,
    /// The [`Source`](super::Source) could not give the series.
    #[error("{0}")]
    Source(String),
    /// Makes [`evaluate`](super::evaluate) try again with fewer steps at a time. It never returns this.
    #[error("too many steps are evaluated at a time")]
    SliceTooLarge,
}

impl EvalError {
    pub(super) fn invalid<T>(message: impl Into<String>) -> Evaluated<T> {
        Err(EvalError::Invalid(message.into()))
    }
}

pub(super) type Evaluated<T = ()> = Result<T, EvalError>;
