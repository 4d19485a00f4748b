//! Series as lines of a small SVG chart. Knows no rules.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::{Value, json};

use super::time_axis::{TimeAxis, clock, share_of_span};
use crate::history::export::short_number;
use crate::history::{Series, Timestamp};
use crate::rules::PartitionNaming;
use crate::text::printable;

/// The size of the SVG's `viewBox`.
const WIDTH: f64 = 300.0;
const HEIGHT: f64 = 100.0;

/// The lines that move furthest are drawn.
const MAX_LINES: usize = 12;
/// Steps of this many degrees keep any few hues apart.
const HUE_STEP: u64 = 137;

pub struct Chart {
    pub name: String,
    pub is_rate: bool,
    pub promql: String,
    pub lines: Vec<Line>,
    /// Series that are 0 throughout, and others for which there was no room.
    pub zero_series: usize,
    pub calmer_series: usize,
    /// The ends of the axis of values.
    pub top: String,
    pub bottom: String,
    pub time_axis: TimeAxis,
}

pub struct Line {
    /// What tells the series from the others of its chart.
    pub legend: String,
    pub series: String,
    pub hue: u64,
    pub path: String,
    /// For the pointer, as JSON: the place, the time and the value of the highest point in each column.
    pub points: String,
    pub last: String,
    pub peak: String,
    pub peak_time: String,
}

/// `None` is a gap in the line.
type Point = Option<(Timestamp, f64)>;

impl Chart {
    /// `span` holds all values of the series.
    pub fn new(name: &str, all: &[Series], span: (Timestamp, Timestamp), promql: String) -> Chart {
        let points = |series: &Series| {
            Vec::from_iter(series.samples.iter().map(|sample| Some((sample.time, sample.value()?))))
        };
        let movement_and_reach = |series: &Series| {
            let points = points(series);
            let [least, most] = [f64::min, f64::max].map(|pick| finite(&points).reduce(pick).unwrap_or(0.0));
            [most - least, most.abs().max(least.abs())]
        };
        let not_zero = all.iter().filter(|series| series.values().any(|(_, value)| value != 0.0));
        let mut ranked: Vec<_> = not_zero.map(|series| (movement_and_reach(series), series)).collect();
        let zero_series = all.len() - ranked.len();
        let calmer_series = ranked.len().saturating_sub(MAX_LINES);
        ranked.sort_by(|(a, _), (b, _)| b[0].total_cmp(&a[0]).then(b[1].total_cmp(&a[1])));
        ranked.truncate(MAX_LINES);
        let partition = |series: &Series| PartitionNaming::built_in().number(&series.labels());
        ranked.sort_by_cached_key(|(_, series)| (partition(series), series.label_text.clone()));

        let drawn: Vec<_> = ranked.iter().map(|&(_, series)| (series, points(series))).collect();
        let values = drawn.iter().flat_map(|(_, points)| finite(points));
        let [bottom, top] = [f64::min, f64::max].map(|pick| values.clone().fold(0.0, pick));
        let frame = Frame { span, bottom, top };
        let legend = Legend::new(all);
        let line = |(position, (series, points)): (u64, &(&Series, Vec<Point>))| {
            let values = points.iter().flatten().copied().filter(|(_, value)| value.is_finite());
            let peak = values.reduce(higher);
            // A partition keeps its colour from chart to chart.
            let number = partition(series).filter(|_| legend.is_one_topic).unwrap_or(position);
            Line {
                legend: legend.of(series),
                series: printable(&format!("{}{}", series.metric.name, series.label_text)).into_owned(),
                hue: (160 + number % 360 * HUE_STEP) % 360,
                path: frame.path(points),
                points: frame.points_json(points),
                last: points
                    .last()
                    .copied()
                    .flatten()
                    .map_or_else(|| "–".to_owned(), |(_, value)| short_number(value)),
                peak: peak.map_or_else(|| "–".to_owned(), |(_, value)| short_number(value)),
                peak_time: peak.map(|(time, _)| clock(time, span)).unwrap_or_default(),
            }
        };
        Chart {
            name: printable(name).into_owned(),
            is_rate: false,
            promql,
            lines: (0..).zip(&drawn).map(line).collect(),
            zero_series,
            calmer_series,
            top: short_number(top),
            bottom: short_number(bottom),
            time_axis: TimeAxis::new(span),
        }
    }
}

/// Of equal ones, the first.
fn higher(one: (Timestamp, f64), other: (Timestamp, f64)) -> (Timestamp, f64) {
    if other.1 > one.1 { other } else { one }
}

fn finite(points: &[Point]) -> impl Iterator<Item = f64> + Clone {
    points.iter().flatten().map(|&(_, value)| value).filter(|value| value.is_finite())
}

/// The times and the values at the edges of a chart.
struct Frame {
    span: (Timestamp, Timestamp),
    bottom: f64,
    top: f64,
}

impl Frame {
    fn place(&self, (time, value): (Timestamp, f64)) -> Option<(i32, i32)> {
        let Frame { span, bottom, top } = *self;
        let y = if top > bottom { (top - value) / (top - bottom) } else { 1.0 };
        value
            .is_finite()
            .then(|| ((share_of_span(time, span) * WIDTH).round() as i32, (y * HEIGHT).round() as i32))
    }

    fn points_json(&self, points: &[Point]) -> String {
        let placed =
            Vec::from_iter(points.iter().flatten().filter_map(|&point| Some((self.place(point)?.0, point))));
        let highest = placed.chunk_by(|a, b| a.0 == b.0).filter_map(|column| {
            let (time, value) = column.iter().map(|&(_, point)| point).reduce(higher)?;
            let (x, y) = self.place((time, value))?;
            Some(json!([x, y, time.0, short_number(value)]))
        });
        Value::from_iter(highest).to_string()
    }

    /// Of the points that share a column, the lowest and the highest are drawn, so that no spike is lost.
    fn path(&self, points: &[Point]) -> String {
        let places: Vec<_> = points.iter().map(|point| self.place((*point)?)).collect();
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
                if let (Some(min), Some(max), true) = (heights.clone().min(), heights.max(), column.len() > 1)
                {
                    write!(path, "V{min}V{max}V{last}").ok();
                }
            }
        }
        path
    }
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
        let first = all.first().map(Series::labels).unwrap_or_default();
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
    fn a_spike_within_one_column_is_drawn_and_a_gap_is_not() {
        let points = [Some((0, 1.0)), Some((1, 10.0)), Some((2, 1.0)), None, Some((30_000, 5.0))];
        let points = points.map(|point| point.map(|(time, value)| (Timestamp(time), value)));
        let drawn = Frame { span: (Timestamp(0), Timestamp(30_000)), bottom: 0.0, top: 10.0 }.path(&points);
        assert_eq!(drawn, "M0 90h0L0 90V0V90V90M300 50h0L300 50");
    }

    #[test]
    fn numbers_are_short() {
        let shown = [0.0, -1.0, 0.012345, 12.345, 1_234_567.0, 1e-9, f64::NAN].map(short_number);
        assert_eq!(shown, ["0", "-1", "0.0123", "12.3", "1.23M", "1.00e-9", "NaN"]);
    }
}
