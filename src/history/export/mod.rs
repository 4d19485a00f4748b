//! Selected series in the forms that people and other programs take. Only Prometheus's blocks keep stale markers.

mod evaluated;
mod text;
mod tsdb;

pub use evaluated::{Answer, Evaluated};
pub use text::{
    first_stale_marker, lookback_in_place_of_markers, number_text, short_number, time_span, write_json,
    write_openmetrics, write_ranking, write_table,
};
pub use tsdb::write_tsdb_block;
