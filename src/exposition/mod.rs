//! The Prometheus text format, in and out. Knows no rules.
//!
//! The reader takes Prometheus text and OpenMetrics text, as untidy as brokers print them. The writer
//! gives text that every Prometheus from 2.0 on accepts, unless it is given UTF-8 names.

mod blocks;
mod families;
mod gzip;
mod parse;
pub mod reader;
mod samples;
mod syntax;
mod value;
mod write;

pub use blocks::{Blocks, BlocksError};
pub use families::Declarations;
pub use gzip::{gunzip, gunzip_if_needed, gzip};
pub use parse::{Line, SampleLine, parse_labels, parse_line, parse_series};
pub use samples::for_each_sample;
pub use syntax::{SyntaxError, name_length};
pub use value::{Value, parse_number, parse_value, split_value};
pub use write::{
    CONTENT_TYPE, NameEscaping, legacy_name, quoted_if_needed, write_header, write_labels, write_number,
    write_sample, write_series,
};
