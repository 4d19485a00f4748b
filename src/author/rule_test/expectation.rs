//! Compares the text that was served with what a test expects. Knows no rules and no YAML.

use std::collections::BTreeMap;

use crate::exposition::{self, Declarations, Line, SyntaxError};
use crate::model::{Labels, MetricType};
use crate::rules::Selector;

/// Sums of decimal fractions are not exact.
const RELATIVE_TOLERANCE: f64 = 1e-9;
/// How many lines that were served are shown for each cause.
const MAX_SHOWN: usize = 10;

type SeriesKey = (String, Labels<'static>);

/// The series and TYPE lines of a small scrape.
#[derive(Default)]
pub struct Lines {
    samples: BTreeMap<SeriesKey, f64>,
    types: BTreeMap<String, MetricType>,
    declarations: Declarations,
}

/// A line of [`Lines`] that cannot be used, counted from 0.
pub struct BadLine {
    pub index: usize,
    pub why: String,
}

impl Lines {
    pub fn parse(text: &str) -> Result<Lines, BadLine> {
        let mut lines = Lines::default();
        for (index, line) in text.lines().enumerate() {
            let unreadable = |error: SyntaxError| BadLine { index, why: error.to_string() };
            match exposition::parse_line(line.as_bytes()).map_err(unreadable)? {
                Line::Sample(sample) => {
                    let series = (sample.name.to_string(), sample.labels.to_static());
                    if lines.samples.insert(series, sample.value).is_some() {
                        return Err(BadLine { index, why: "this series stands twice".to_owned() });
                    }
                }
                Line::Type { name, kind } => {
                    lines.types.insert(name.to_string(), kind);
                    lines.declarations.declare(&Line::Type { name, kind });
                }
                _ => {}
            }
        }
        Ok(lines)
    }

    /// As in rules, the name of a histogram or summary selects all of its series.
    fn selects(&self, selector: &Selector, (name, labels): &SeriesKey) -> bool {
        let family = self.declarations.describe(name).0.family(name);
        (selector.matches_name(name) || selector.matches_name(family)) && selector.matches_labels(labels)
    }
}

/// What one scrape must and must not serve.
pub struct Expectation {
    pub present: Lines,
    pub absent: Vec<Selector>,
    pub exactly: bool,
}

impl Expectation {
    pub fn checks_nothing(&self) -> bool {
        self.present.samples.is_empty()
            && self.present.types.is_empty()
            && self.absent.is_empty()
            && !self.exactly
    }

    /// Empty if all is as expected. Otherwise `-` marks what was expected and `+` what was served.
    pub fn diff(&self, served: &Lines) -> Vec<String> {
        let mut diff = Vec::new();
        for (name, expected) in &self.present.types {
            let found = served.types.get(name);
            if found != Some(expected) {
                diff.push(format!("- # TYPE {name} {}", expected.as_str()));
                diff.extend(found.map(|found| format!("+ # TYPE {name} {}", found.as_str())));
            }
        }
        let mut missing_names = Vec::new();
        for (series, &value) in &self.present.samples {
            match served.samples.get(series) {
                Some(&found) if close(found, value) => {}
                Some(&found) => diff.extend([line('-', series, value), line('+', series, found)]),
                None => {
                    diff.push(line('-', series, value));
                    missing_names.push(&series.0);
                }
            }
        }
        // A missing series was most likely served with other labels.
        let is_suspect = |series: &SeriesKey| self.exactly || missing_names.contains(&&series.0);
        diff.extend(listed(served, |series| {
            is_suspect(series) && !self.present.samples.contains_key(series)
        }));
        for selector in &self.absent {
            let found = listed(served, |series| served.selects(selector, series));
            if !found.is_empty() {
                diff.push(format!("  {selector} should be absent:"));
                diff.extend(found);
            }
        }
        diff
    }
}

fn close(a: f64, b: f64) -> bool {
    let gap = (a - b).abs();
    // However large a counter is, one that is off by one is wrong.
    a == b || (a.is_nan() && b.is_nan()) || gap < (RELATIVE_TOLERANCE * a.abs().max(b.abs())).min(1.0)
}

fn listed(served: &Lines, wanted: impl Fn(&SeriesKey) -> bool) -> Vec<String> {
    let mut found = served.samples.iter().filter(|(series, _)| wanted(series));
    let mut lines: Vec<_> =
        found.by_ref().take(MAX_SHOWN).map(|(series, &value)| line('+', series, value)).collect();
    match found.count() {
        0 => {}
        more => lines.push(format!("+ … and {more} more")),
    }
    lines
}

fn line(sign: char, (name, labels): &SeriesKey, value: f64) -> String {
    let mut text = Vec::new();
    exposition::write_sample(&mut text, name, labels, value);
    format!("{sign} {}", String::from_utf8_lossy(&text).trim_end())
}

#[cfg(test)]
mod tests {
    use super::close;

    #[test]
    fn only_rounding_is_forgiven() {
        for (a, b) in [(0.1 + 0.2, 0.3), (f64::NAN, f64::NAN), (f64::INFINITY, f64::INFINITY), (0.0, -0.0)] {
            assert!(close(a, b), "{a} {b}");
        }
        for (a, b) in
            [(1.0, 1.000001), (0.0, 1e-300), (f64::NAN, 0.0), (f64::INFINITY, 1.0), (1e12, 1e12 + 1.0)]
        {
            assert!(!close(a, b), "{a} {b}");
        }
    }
}
