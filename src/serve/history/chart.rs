//! The series of one name as lines of a small SVG chart. Knows no rules.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::history::export::number_text;
use crate::history::{Sample, Series, Timestamp};
use crate::rules::PartitionNaming;
use crate::text::printable;

/// The size of the SVG's `viewBox`.
const WIDTH: f64 = 300.0;
const HEIGHT: f64 = 100.0;

/// As many as the style sheet has colours. The lines that reach furthest from 0 are drawn.
const MAX_LINES: usize = 8;

pub struct Chart {
    pub name: String,
    pub is_rate: bool,
    pub promql: String,
    pub lines: Vec<Line>,
    /// Series that are 0 throughout, and others for which there was no room.
    pub zero_series: usize,
    pub lower_series: usize,
    /// The ends of the two axes.
    pub top: String,
    pub bottom: String,
    pub start: String,
    pub end: String,
}

pub struct Line {
    /// What tells the series from the others of its chart.
    pub legend: String,
    pub series: String,
    pub path: String,
    pub last: String,
    pub peak: String,
}

/// `None` is a gap in the line.
type Point = Option<(Timestamp, f64)>;

impl Chart {
    /// `all` have one name, and `span` holds all of their values.
    pub fn new(all: &[Series], is_rate: bool, span: (Timestamp, Timestamp), promql: String) -> Chart {
        let points = |series: &Series| if is_rate { rates(&series.samples) } else { levels(&series.samples) };
        let reach =
            |series: &Series| finite(&points(series)).fold(0.0, |reach, value| value.abs().max(reach));
        let moving = all.iter().filter(|series| series.values().any(|(_, value)| value != 0.0));
        let mut ranked: Vec<_> = moving.map(|series| (reach(series), series)).collect();
        let zero_series = all.len() - ranked.len();
        let lower_series = ranked.len().saturating_sub(MAX_LINES);
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.truncate(MAX_LINES);
        // In the order of the partitions, so that one keeps its colour from chart to chart.
        let naming = PartitionNaming::built_in();
        ranked.sort_by_cached_key(|(_, series)| (naming.number(&series.labels()), series.label_text.clone()));

        let drawn: Vec<_> = ranked.iter().map(|&(_, series)| (series, points(series))).collect();
        let values = drawn.iter().flat_map(|(_, points)| finite(points));
        let [bottom, top] = [f64::min, f64::max].map(|pick| values.clone().fold(0.0, pick));
        let legend = Legend::new(all);
        let line = |(series, points): &(&Series, Vec<Point>)| Line {
            legend: legend.of(series),
            series: printable(&format!("{}{}", series.metric.name, series.label_text)).into_owned(),
            path: path(points, span, (bottom, top)),
            last: points.last().copied().flatten().map_or_else(|| "–".to_owned(), |(_, value)| short(value)),
            peak: finite(points).reduce(f64::max).map_or_else(|| "–".to_owned(), short),
        };
        let clock = |time: Timestamp| time.to_string().chars().skip("2027-03-01T".len()).take(8).collect();
        Chart {
            name: printable(&all[0].metric.name).into_owned(),
            is_rate,
            promql,
            lines: drawn.iter().map(line).collect(),
            zero_series,
            lower_series,
            top: short(top),
            bottom: short(bottom),
            start: clock(span.0),
            end: clock(span.1),
        }
    }
}

fn levels(samples: &[Sample]) -> Vec<Point> {
    samples.iter().map(|sample| Some((sample.time, sample.value()?))).collect()
}

/// The increase a second from each sample to the next. A counter that falls has started again at 0.
fn rates(samples: &[Sample]) -> Vec<Point> {
    let rate = |pair: &[Sample]| {
        let before = pair[0].value()?;
        let after = pair[1].value()?;
        let increase = if after < before { after } else { after - before };
        Some((pair[1].time, increase / pair[1].time.since(pair[0].time).as_secs_f64()))
    };
    samples.windows(2).map(rate).collect()
}

fn finite(points: &[Point]) -> impl Iterator<Item = f64> + Clone {
    points.iter().flatten().map(|&(_, value)| value).filter(|value| value.is_finite())
}

/// Of the points that share a column, the lowest and the highest are drawn, so that no spike is lost.
fn path(points: &[Point], (start, end): (Timestamp, Timestamp), (bottom, top): (f64, f64)) -> String {
    let place = |point: &Point| {
        let (time, value) = point.filter(|(_, value)| value.is_finite())?;
        let x = if end > start { (time.0 - start.0) as f64 / (end.0 - start.0) as f64 } else { 0.5 };
        let y = if top > bottom { (top - value) / (top - bottom) } else { 1.0 };
        Some(((x * WIDTH).round() as i32, (y * HEIGHT).round() as i32))
    };
    let places: Vec<_> = points.iter().map(place).collect();
    let mut path = String::new();
    for run in places.split(Option::is_none) {
        let run: Vec<(i32, i32)> = run.iter().flatten().copied().collect();
        // A run of one point shows as the dot that this draws.
        if let Some((x, y)) = run.first() {
            write!(path, "M{x} {y}h0").ok();
        }
        for column in run.chunk_by(|a, b| a.0 == b.0) {
            let heights = column.iter().map(|&(_, y)| y);
            let (x, last) = column[column.len() - 1];
            write!(path, "L{x} {}", column[0].1).ok();
            if let (Some(min), Some(max), true) = (heights.clone().min(), heights.max(), column.len() > 1) {
                write!(path, "V{min}V{max}V{last}").ok();
            }
        }
    }
    path
}

/// Three digits, with a unit prefix for a large number.
fn short(value: f64) -> String {
    const PREFIXES: [(f64, &str); 5] = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    if !value.is_finite() || value == 0.0 {
        return number_text(value);
    }
    if !(1e-3..1e18).contains(&value.abs()) {
        return format!("{value:.2e}");
    }
    let (unit, prefix) = PREFIXES.into_iter().find(|&(unit, _)| value.abs() >= unit).unwrap_or((1.0, ""));
    let rounded: f64 = format!("{:.2e}", value / unit).parse().unwrap_or(value);
    format!("{rounded}{prefix}")
}

/// Names the series of a chart by the labels in which they differ.
struct Legend {
    differing: BTreeSet<String>,
    /// All series are of one topic, so its partitions go by their numbers.
    is_one_topic: bool,
}

impl Legend {
    fn new(all: &[Series]) -> Legend {
        let naming = PartitionNaming::built_in();
        let first = all[0].labels();
        let mut legend = Legend { differing: BTreeSet::new(), is_one_topic: true };
        for labels in all.iter().map(Series::labels) {
            let names = labels.iter().chain(first.iter()).map(|(name, _)| name);
            legend
                .differing
                .extend(names.filter(|name| labels.get(name) != first.get(name)).map(str::to_owned));
            legend.is_one_topic &= naming.topic(&labels) == naming.topic(&first);
        }
        legend
    }

    fn of(&self, series: &Series) -> String {
        let labels = series.labels();
        let mut differing: Vec<_> =
            labels.iter().filter(|(name, _)| self.differing.contains(*name)).collect();
        let naming = PartitionNaming::built_in();
        differing.sort_by_key(|&(name, _)| (name == "instance", name != naming.topic_label));
        let part = |(name, value): (&str, &str)| match naming.split(value) {
            Some((_, number)) if name == naming.topic_label && self.is_one_topic => {
                format!("{} {number}", naming.number_label)
            }
            _ if name == naming.topic_label || name == "instance" => value.to_owned(),
            _ => format!("{name}={value}"),
        };
        printable(&differing.into_iter().map(part).collect::<Vec<_>>().join(" · ")).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_survives_a_reset_and_stops_at_a_stale_marker() {
        let at = |second: i64| Timestamp(second * 1000);
        let samples =
            [(0, 100.0), (10, 150.0), (20, 20.0)].map(|(second, value)| Sample::new(at(second), value));
        let samples = [&samples[..], &[Sample::stale(at(30)), Sample::new(at(40), 9e9)]].concat();
        assert_eq!(rates(&samples), [Some((at(10), 5.0)), Some((at(20), 2.0)), None, None]);
    }

    #[test]
    fn a_spike_within_one_column_is_drawn_and_a_gap_is_not() {
        let points = [Some((0, 1.0)), Some((1, 10.0)), Some((2, 1.0)), None, Some((30_000, 5.0))];
        let points = points.map(|point| point.map(|(time, value)| (Timestamp(time), value)));
        let drawn = path(&points, (Timestamp(0), Timestamp(30_000)), (0.0, 10.0));
        assert_eq!(drawn, "M0 90h0L0 90V0V90V90M300 50h0L300 50");
    }

    #[test]
    fn numbers_are_short() {
        let shown = [0.0, -1.0, 0.012345, 12.345, 1_234_567.0, 1e-9, f64::NAN].map(short);
        assert_eq!(shown, ["0", "-1", "0.0123", "12.3", "1.23M", "1.00e-9", "NaN"]);
    }
}
