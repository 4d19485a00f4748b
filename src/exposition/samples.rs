//! Reads a body line by line, for those who want some samples and no rules.

use std::io::{self, BufRead};

use super::families::Declarations;
use super::parse::{Line, SampleLine, parse_line};
use crate::model::MetricType;

const MAX_LINE_BYTES: u64 = 1 << 20;
/// Past this, families count as untyped.
const MAX_DECLARATIONS: usize = 10_000;

/// Gives `take` each sample whose line `is_wanted`, with the TYPE of its family. It skips lines that it cannot read.
pub fn for_each_sample(
    body: impl BufRead,
    is_wanted: impl Fn(&[u8]) -> bool,
    mut take: impl FnMut(SampleLine, MetricType),
) -> io::Result<()> {
    let mut declarations = Declarations::default();
    let mut body = body.take(MAX_LINE_BYTES);
    let mut line = Vec::new();
    while body.read_until(b'\n', &mut line)? > 0 {
        if line.starts_with(b"#") || is_wanted(&line) {
            match parse_line(line.trim_ascii_end()) {
                Ok(Line::Sample(sample)) => {
                    let metric_type = declarations.describe(&sample.name).0.kind;
                    take(sample, metric_type);
                }
                Ok(header) if declarations.count() < MAX_DECLARATIONS => drop(declarations.declare(&header)),
                _ => {}
            }
        }
        line.clear();
        body.set_limit(MAX_LINE_BYTES);
    }
    Ok(())
}
