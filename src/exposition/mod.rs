//! The Prometheus text format, in and out. Knows no rules.
//!
//! The reader takes Prometheus text and OpenMetrics text, as untidy as brokers print them. The writer
//! gives text that every Prometheus from 2.0 on accepts.

mod blocks;
mod families;
mod gzip;
mod parse;
mod value;
mod write;

pub use blocks::{Blocks, BlocksError};
pub use families::Declarations;
pub use gzip::{gunzip, gzip};
pub use parse::{Line, Sample, SyntaxError, name_length, parse_labels, parse_line, parse_series};
pub use value::{Value, parse_number, parse_value, split_value};
pub use write::{
    CONTENT_TYPE, NameEscaping, legacy_name, write_header, write_labels, write_number, write_sample,
};
