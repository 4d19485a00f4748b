//! Reads several blocks of one stream as if they were one. Queries and compaction both do that.
//!
//! - [`Rounds`] puts the blocks' times together. Each time is a *column*.
//! - A [`Union`] puts their label tables together. Each label set is a *row*.
//! - A [`Scan`] then gives, for one name after the other, the value of each row in each column.
//!
//! It does not know where a block lies, or which blocks there are.

mod allowance;
mod cache;
mod cursor;
mod error;
mod index;
mod open;
mod rounds;
mod series;
mod union;

pub use allowance::{Allowance, Charge};
pub use cache::{Cache, Key};
pub use error::{Damage, ReadError};
pub use index::{NameFilter, used_tables};
pub use open::{BlockFile, OpenBlock};
pub use rounds::Rounds;
pub use series::Scan;
pub use union::{Rows, Union, UnionBuilder};
