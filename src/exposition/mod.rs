//! The Prometheus text format, in and out. Knows no rules.
//!
//! The reader takes Prometheus text and OpenMetrics text, as untidy as brokers print them. The writer
//! gives text that every Prometheus from 2.0 on accepts.

mod blocks;
mod families;
mod gzip;
mod labels;
mod parse;
mod value;
mod write;

pub use blocks::{Blocks, BlocksError};
pub use families::{Declarations, Kind, Part, Role};
pub use gzip::{gunzip, gzip};
pub use labels::{Labels, NAME_LABEL};
pub use parse::{Line, Sample, SyntaxError, name_length, parse_labels, parse_line, parse_series};
pub use value::{Value, parse_number, parse_value, split_value};
pub use write::{CONTENT_TYPE, legacy_name, write_header, write_labels, write_number, write_sample};
