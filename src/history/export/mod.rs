//! Selected series in the forms that people and other programs take. Only Prometheus's blocks keep stale markers.

mod text;
mod tsdb;

pub use text::{
    first_stale_marker, lookback_in_place_of_markers, number_text, time_span, write_json, write_openmetrics,
    write_table,
};
pub use tsdb::write_tsdb_block;
