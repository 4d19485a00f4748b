//! Series as text: a table for people, and JSON or OpenMetrics for programs. Stale markers are left out.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use serde_json::json;

use crate::exposition::{write_number, write_sample};
use crate::history::query::{Ranking, ValueChange};
use crate::history::series::Series;
use crate::history::time::Timestamp;
use crate::model::{MetricType, NAME_LABEL};
use crate::promql::{is_metric_name, quote};
use crate::table::Column::{Number, Text};
use crate::table::aligned;
use crate::text::printable;

const TREND_WIDTH: usize = 20;
const TREND_BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// The text that reads back as the same bits.
pub fn number_text(value: f64) -> String {
    if value == 0.0 && value.is_sign_negative() {
        return "-0".to_owned();
    }
    let mut text = Vec::new();
    write_number(&mut text, value);
    String::from_utf8_lossy(&text).into_owned()
}

/// Three digits, with a unit prefix for a large number.
pub fn short_number(value: f64) -> String {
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

/// The series as a line of a scrape has it.
fn series_text(series: &Series) -> String {
    if series.metric.name.is_empty() {
        return if series.label_text.is_empty() { "{}".to_owned() } else { series.label_text.to_string() };
    }
    let mut line = Vec::new();
    write_sample(&mut line, &series.metric.name, &series.labels(), 0.0);
    line.truncate(line.len() - " 0\n".len());
    String::from_utf8_lossy(&line).into_owned()
}

/// The times of the first and the last value among all series.
pub fn time_span(all: &[Series]) -> Option<(Timestamp, Timestamp)> {
    let times = all.iter().flat_map(Series::values).map(|(time, _)| time);
    times.clone().min().zip(times.max())
}

/// What `promtool tsdb create-blocks-from openmetrics` reads.
pub fn write_openmetrics(out: &mut impl Write, all: &[Series]) -> io::Result<()> {
    let mut declared = None;
    for series in all {
        // Prometheus 3 rewrites `le` and `quantile` under these two types alone, and a TYPE holds until the next.
        let name = &*series.metric.name;
        let family = match (series.metric.metric_type, name.strip_suffix("_bucket")) {
            (MetricType::Histogram, Some(family)) => Some((family, "histogram")),
            (MetricType::Summary, _) if !series.labels().get("quantile").is_empty() => {
                Some((name, "summary"))
            }
            _ => None,
        };
        if family != std::mem::replace(&mut declared, family) {
            let (name, word) = family.unwrap_or((name, "unknown"));
            writeln!(
                out,
                "# TYPE {} {word}",
                if is_metric_name(name) { name.to_owned() } else { quote(name) }
            )?;
        }
        let text = series_text(series);
        for (time, value) in series.values() {
            writeln!(out, "{text} {} {:.3}", number_text(value), time.seconds())?;
        }
    }
    writeln!(out, "# EOF")
}

/// The series that ends first, and when. No text ends a series in OpenMetrics: every `NaN` there is a value.
pub fn first_stale_marker(all: &[Series]) -> Option<(String, Timestamp)> {
    let ends = all.iter().filter_map(|series| {
        let marker = series.samples.iter().find(|sample| sample.value().is_none())?;
        Some((series, marker.time))
    });
    let (series, time) = ends.min_by_key(|(_, time)| *time)?;
    Some((printable(&series_text(series)).into_owned(), time))
}

/// The shortest lookback with which Prometheus still finds every value until the next round.
pub fn lookback_in_place_of_markers(all: &[Series]) -> Option<Duration> {
    let pairs = all.iter().flat_map(|series| series.samples.windows(2));
    pairs.filter(|pair| pair[0].value().is_some()).map(|pair| pair[1].time.since(pair[0].time)).max()
}

/// What Prometheus's `/api/v1/query` gives for a range selector.
pub fn write_json(out: &mut impl Write, all: &[Series]) -> io::Result<()> {
    write!(out, r#"{{"status":"success","data":{{"resultType":"matrix","result":["#)?;
    for (at, series) in all.iter().enumerate() {
        let labels = series.labels();
        let name = (!series.metric.name.is_empty()).then_some((NAME_LABEL, &*series.metric.name));
        let metric: BTreeMap<_, _> = labels.iter().chain(name).collect();
        let values: Vec<_> =
            series.values().map(|(time, value)| (time.seconds(), number_text(value))).collect();
        write!(out, "{}\n{}", if at == 0 { "" } else { "," }, json!({"metric": metric, "values": values}))?;
    }
    writeln!(out, "\n]}}}}")
}

/// A line for each series, with its range of values and their trend.
pub fn write_table(out: &mut impl Write, all: &[Series]) -> io::Result<()> {
    let Some((first, last)) = time_span(all) else { return Ok(()) };
    let periods = all.iter().map(|series| series.values().count()).max().unwrap_or(0).min(TREND_WIDTH);
    let mut rows = vec![["SAMPLES", "MIN", "MAX", "LAST", "TREND", "SERIES"].map(str::to_owned).to_vec()];
    for series in all {
        let values = series.values().map(|(_, value)| value);
        let shown = |value: Option<f64>| value.map(number_text).unwrap_or_default();
        rows.push(vec![
            values.clone().count().to_string(),
            shown(values.clone().reduce(f64::min)),
            shown(values.clone().reduce(f64::max)),
            shown(values.last()),
            trend(series, first, last, periods),
            printable(&series_text(series)).into_owned(),
        ]);
    }
    writeln!(out, "{} series, from {first} to {last}\n", all.len())?;
    out.write_all(aligned(&[Number, Number, Number, Number, Text, Text], &rows).as_bytes())
}

/// The total's change, and a line for each value that explains some of it.
pub fn write_ranking(out: &mut impl Write, ranking: &Ranking) -> io::Result<()> {
    let Ranking { from, to, total, rest, .. } = ranking;
    let query = printable(&ranking.query);
    if total.amount() == 0.0 {
        return writeln!(out, "{query} stayed at {}", short_number(total.before));
    }
    let [before, after] = [total.before, total.after].map(short_number);
    writeln!(out, "{query} went from {before} at {from} to {after} at {to}\n")?;
    let row = |change: &ValueChange, name: &str| {
        let [amount, before, after] = [change.amount(), change.before, change.after].map(short_number);
        vec![ranking.share(change), amount, before, after, printable(name).into_owned()]
    };
    let label = printable(&ranking.label).to_uppercase();
    let mut rows = vec![["SHARE", "CHANGE", "BEFORE", "AFTER", &label].map(str::to_owned).to_vec()];
    rows.extend(ranking.rows.iter().map(|ranked| row(&ranked.change, &ranked.found.value)));
    rows.extend(rest.iter().map(|rest| row(rest, "(all others)")));
    out.write_all(aligned(&[Number, Number, Number, Number, Text], &rows).as_bytes())
}

/// A bar for the greatest value in each of `columns` periods, and a space where there is none.
fn trend(series: &Series, first: Timestamp, last: Timestamp, columns: usize) -> String {
    let values = series.values().filter(|(_, value)| value.is_finite());
    let mut peaks: Vec<Option<f64>> = vec![None; columns];
    for (time, value) in values.clone() {
        let share = time.since(first).as_millis() as f64 / last.since(first).as_millis().max(1) as f64;
        let peak = &mut peaks[(share * (columns - 1) as f64).round() as usize];
        *peak = Some(peak.map_or(value, |peak| peak.max(value)));
    }
    let [min, max] =
        [f64::min, f64::max].map(|pick| values.clone().map(|(_, value)| value).reduce(pick).unwrap_or(0.0));
    let height = |peak: f64| if max > min { ((peak - min) / (max - min) * 7.0).round() as usize } else { 0 };
    peaks.iter().map(|peak| peak.map_or(' ', |peak| TREND_BARS[height(peak)])).collect()
}
