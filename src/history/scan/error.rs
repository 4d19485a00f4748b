//! Why blocks could not be read.

use std::io;

use crate::history::layout::BlockName;

/// A block that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place} is skipped: {cause}")]
pub struct Damage {
    pub block: BlockName,
    /// Its path or its URL.
    pub place: String,
    pub cause: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// It says nothing about the block's bytes, so the next read may work.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It has been deleted since it was listed.
    #[error("{0} has been deleted")]
    Gone(BlockName),
    /// Past the [`Allowance`](super::Allowance).
    #[error("it needs too much memory")]
    TooLarge,
    #[error("there is no room for it under {0}")]
    NoMemory(String),
    /// Another replica has rounds that are not here yet.
    #[error("{0}")]
    NotCopied(String),
    #[error("it was stopped")]
    Stopped,
}
