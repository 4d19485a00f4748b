//! Queries over all topics, from history and from a VictoriaMetrics that has the same samples.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use promprune::history::{TimeRange, remote_read};
use serde_json::{Value, json};

use super::client::{Answer, Api};
use super::{SIX_HOURS, Setup};
use crate::Bench;
use crate::exporter::median;
use crate::history::victoria::Victoria;
use crate::history::{Exporter, HOUR, send};
use crate::report::{Table, seconds, times};
use crate::upstream::STEP;

const NAMES: [&str; 3] = ["pulsar_throughput_in", "pulsar_rate_in", "pulsar_in_bytes_total"];

struct Aggregate {
    name: &'static str,
    /// Each `{` gets the matcher that forces history, since the store could answer some of these.
    query: &'static str,
    /// How far the answers may differ, as a share of the value.
    tolerance: f64,
}

/// VictoriaMetrics rounds what it stores.
const ROUNDING: f64 = 1e-9;

const AGGREGATES: [Aggregate; 4] = [
    Aggregate { name: "`sum`", query: "sum(pulsar_throughput_in{})", tolerance: ROUNDING },
    Aggregate { name: "`topk`", query: "topk(10, pulsar_rate_in{})", tolerance: ROUNDING },
    // Its `rate` also takes the sample before the window, and does not extrapolate.
    Aggregate {
        name: "`sum by` of `rate`",
        query: "sum by (namespace) (rate(pulsar_in_bytes_total{}[5m]))",
        tolerance: 0.1,
    },
    Aggregate {
        name: "A ratio of two names",
        query: "topk(10, pulsar_throughput_in{} / pulsar_rate_in{})",
        tolerance: ROUNDING,
    },
];

/// One of each further class of query.
const CLASSES: [Aggregate; 15] = [
    exact("Functions of a value", "sum(clamp_max(sqrt(pulsar_rate_in{}), 5))"),
    exact("`max_over_time`", "sum(max_over_time(pulsar_rate_in{}[30m]))"),
    exact("`avg_over_time`", "sum(avg_over_time(pulsar_rate_in{}[30m]))"),
    exact("`stddev_over_time`", "sum(stddev_over_time(pulsar_rate_in{}[30m]))"),
    exact("`quantile_over_time`", "sum(quantile_over_time(0.9, pulsar_rate_in{}[30m]))"),
    exact("`irate`", "sum(irate(pulsar_in_bytes_total{}[5m]))"),
    exact("`deriv`", "sum(abs(deriv(pulsar_rate_in{}[30m])))"),
    exact("`quantile`", "quantile(0.9, pulsar_rate_in{})"),
    exact("A filter", "count(pulsar_rate_in{} > 10)"),
    exact("`and`", "sum(pulsar_throughput_in{} and pulsar_rate_in{} > 10)"),
    exact(
        "`group_left`",
        "max(pulsar_rate_in{} / on (namespace) group_left sum by (namespace) (pulsar_rate_in{}))",
    ),
    exact(
        "`label_replace`",
        r#"max(sum by (name) (label_replace(pulsar_rate_in{}, "name", "$1", "topic", "(.+)-partition-.+")))"#,
    ),
    exact("A subquery", "max(max_over_time(pulsar_rate_in{}[30m:1m]))"),
    exact("A regex matcher", r#"sum(pulsar_rate_in{topic=~".*(order|payment).*-partition-[01]"})"#),
    exact("Every series", "pulsar_rate_in{}"),
];

/// The name of each row, with the path of its call. All ask about `LISTED`.
const LISTS: [(&str, &str); 4] = [
    ("The names of labels", "labels"),
    ("The values of `namespace`", "label/namespace/values"),
    ("The values of `topic`", "label/topic/values"),
    ("The series of a name", "series"),
];
const LISTED: &str = "pulsar_rate_in";

/// Both should give the same, but for the order of their arithmetic.
const fn exact(name: &'static str, query: &'static str) -> Aggregate {
    Aggregate { name, query, tolerance: 1e-6 }
}

pub fn run(bench: &Bench, setup: &Setup, program: &Path) -> Result<()> {
    let mut rows = Vec::new();
    for (length, time) in [("ten minutes", 10 * STEP), ("six hours", SIX_HOURS)] {
        rows.extend(
            AGGREGATES.iter().map(|aggregate| (format!("{}, {length}", aggregate.name), aggregate, time)),
        );
    }
    rows.extend(CLASSES.iter().map(|class| (format!("{}, an hour", class.name), class, HOUR)));
    rows.retain(|(name, ..)| bench.wants(name));
    let lists = Vec::from_iter(LISTS.into_iter().filter(|(name, _)| bench.wants(name)));
    if rows.is_empty() && lists.is_empty() {
        return Ok(());
    }
    let start = Instant::now();
    let victoria = Victoria::start(
        program,
        &["-search.disableCache", "-search.latencyOffset=1ms", "-search.maxSeries=1000000"],
    )?;
    let exporter = setup.job.start()?;
    let mut samples = 0;
    let is_needed =
        |name: &&str| *name == LISTED || rows.iter().any(|(_, aggregate, _)| aggregate.query.contains(name));
    for name in NAMES.into_iter().filter(is_needed) {
        samples += copy(&exporter, &victoria, name, setup.last(SIX_HOURS + 6 * STEP))?;
    }
    victoria.merge(samples, 2)?;
    eprintln!("(loading VictoriaMetrics took {:.0} s)", start.elapsed().as_secs_f64());

    let ours = Api::new(exporter.address)?;
    let theirs = Api::new(victoria.address)?;
    let mut table =
        Table::new("The query API", &["Over all topics", "promprune", "VictoriaMetrics", "Faster"]);
    let mut errors = Vec::new();
    let mut add_row = |name: String, measured: Result<[f64; 2]>| match measured {
        Ok([ours, theirs]) => table.row(vec![name, seconds(ours), seconds(theirs), times(theirs / ours)]),
        Err(error) => errors.push(format!("{name}: {error:#}")),
    };
    for (name, aggregate, time) in rows {
        add_row(name, measure(aggregate, setup.last(time), &ours, &theirs, bench.turns));
    }
    for (name, path) in lists {
        let measured = measure_list(path, setup.last(SIX_HOURS), &ours, &theirs, bench.turns);
        add_row(format!("{name}, six hours"), measured);
    }
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    Ok(())
}

/// Gives the number of samples. It reads an hour at a time, to stay within the limit of one query.
fn copy(exporter: &Exporter, victoria: &Victoria, name: &str, range: TimeRange) -> Result<usize> {
    let mut samples = 0;
    let mut start = range.start;
    while start <= range.end {
        let end = range.end.min(start + HOUR - Duration::from_millis(1));
        let body = send(exporter.remote_read(name, TimeRange { start, end })?)?;
        let mut lines = String::new();
        for series in remote_read::decode_response(&body)? {
            let labels = series.labels();
            let labels = BTreeMap::from_iter(labels.iter().chain([("__name__", name)]));
            let (times, values): (Vec<i64>, Vec<f64>) =
                series.values().map(|(time, value)| (time.0, value)).unzip();
            samples += values.len();
            let [times, values] = [serde_json::to_string(&times)?, serde_json::to_string(&values)?];
            writeln!(lines, r#"{{"metric":{},"timestamps":{times},"values":{values}}}"#, json!(labels))?;
        }
        victoria.post("/api/v1/import", lines)?;
        start = start + HOUR;
    }
    Ok(samples)
}

/// The median seconds of promprune and of VictoriaMetrics, after a first turn whose answers must agree.
fn measure(aggregate: &Aggregate, range: TimeRange, ours: &Api, theirs: &Api, turns: u8) -> Result<[f64; 2]> {
    let forced = aggregate.query.replace('{', r#"{history="true","#);
    let our_totals = totals(&ours.range(&forced, range)?.list_from("history")?)?;
    let their_totals = totals(&theirs.range(aggregate.query, range)?.list()?)?;
    let steps = range.end.since(range.start).div_duration_f64(STEP) as usize + 1;
    let counts = [our_totals.len(), their_totals.len()];
    ensure!(counts == [steps; 2], "the answers have {counts:?} steps, not {steps}");
    for (our_total, their_total) in our_totals.into_iter().zip(their_totals) {
        ensure!(
            (our_total - their_total).abs() <= aggregate.tolerance * our_total,
            "a step adds up to {our_total}, but to {their_total} in VictoriaMetrics"
        );
    }
    medians(turns, || Ok([ours.range(&forced, range)?, theirs.range(aggregate.query, range)?]))
}

/// As `measure`, for a call that lists labels or series.
fn measure_list(path: &str, range: TimeRange, ours: &Api, theirs: &Api, turns: u8) -> Result<[f64; 2]> {
    let forced = format!(r#"{LISTED}{{history="true"}}"#);
    let ask = || {
        Ok([
            ours.get_in(path, &[("match[]", &forced)], range)?,
            theirs.get_in(path, &[("match[]", LISTED)], range)?,
        ])
    };
    let [our_answer, their_answer] = ask()?;
    let lists = [our_answer.list_from("history")?, their_answer.list()?];
    let [our_list, their_list] = lists.map(|list| BTreeSet::from_iter(list.iter().map(Value::to_string)));
    ensure!(!our_list.is_empty() && our_list == their_list, "the lists differ");
    medians(turns, ask)
}

fn medians(turns: u8, ask_both: impl Fn() -> Result<[Answer; 2]>) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..turns {
        for (times, answer) in times.iter_mut().zip(ask_both()?) {
            answer.list()?;
            times.push(answer.seconds);
        }
    }
    Ok(times.map(|mut times| median(&mut times)))
}

/// The sum of each step. It does not depend on how `topk` breaks a tie.
fn totals(all: &[Value]) -> Result<Vec<f64>> {
    let mut totals = BTreeMap::<i64, f64>::new();
    for series in all {
        for (time, value) in serde_json::from_value::<Vec<(f64, String)>>(series["values"].clone())? {
            *totals.entry((time * 1000.0).round() as i64).or_default() += value.parse::<f64>()?;
        }
    }
    Ok(totals.into_values().collect())
}
