//! Reads a test script in Prometheus's format (`promql/promqltest/README.md` in its repository). Runs nothing.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use promprune::model::{NAME_LABEL, parse_duration};
use promprune::promql::STALE;
use regex::Regex;

use crate::support::promql::{Series, Times};

pub enum Command {
    Clear,
    Load {
        series: Vec<Series>,
        /// The labels of the series that would have native histograms.
        native_histograms: Vec<BTreeMap<String, String>>,
    },
    Eval(Eval),
}

pub struct Eval {
    pub line: usize,
    pub query: String,
    pub times: Times,
    pub expected: Expected,
}

#[derive(Default)]
pub struct Expected {
    pub series: Vec<Series>,
    pub is_scalar: bool,
    pub is_ordered: bool,
    pub string: Option<String>,
    pub error: Option<Regex>,
    /// `None` allows any. Otherwise each must match an annotation, and each annotation one of them.
    pub warnings: Option<Vec<Regex>>,
    pub infos: Option<Vec<Regex>>,
}

/// Panics on a line that it does not understand, so that none is ignored.
pub fn parse(script: &str) -> Vec<Command> {
    let lines = script.lines().map(str::trim).zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).peekable();
    let mut commands = Vec::new();
    while let Some((head, number)) = lines.next() {
        let body = std::iter::from_fn(|| lines.next_if(|(line, _)| !is_command(line)));
        let body: Vec<&str> = body.map(|(line, _)| line).collect();
        commands.push(match first_word(head) {
            ("clear", "") if body.is_empty() => Command::Clear,
            ("load", interval) => load(milliseconds(interval), &body, false),
            ("load_with_nhcb", interval) => load(milliseconds(interval), &body, true),
            ("eval", rest) => Command::Eval(eval(number, rest, &body)),
            ("eval_fail", rest) => Command::Eval(eval(number, rest, &[&["expect fail"], &*body].concat())),
            _ => panic!("line {number}: unknown command {head:?}"),
        });
    }
    commands
}

fn is_command(line: &str) -> bool {
    ["clear", "load", "load_with_nhcb", "eval", "eval_fail"].contains(&first_word(line).0)
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn milliseconds(duration: &str) -> i64 {
    parse_duration(duration).expect(duration).as_millis().try_into().unwrap()
}

fn load(interval: i64, body: &[&str], makes_native_histograms: bool) -> Command {
    let mut all_series = Vec::new();
    let mut native_histograms = Vec::new();
    for line in body {
        let (mut labels, points) = labels_and_points(line);
        if points.contains("{{") {
            native_histograms.push(labels);
            continue;
        }
        all_series.push(Series { labels: labels.clone(), samples: samples(points, 0, interval) });
        if makes_native_histograms && let Some(family) = labels[NAME_LABEL].strip_suffix("_bucket") {
            labels.insert(NAME_LABEL.to_owned(), family.to_owned());
            labels.remove("le");
            native_histograms.push(labels);
        }
    }
    Command::Load { series: all_series, native_histograms }
}

/// Reads `instant at T` or `range from A to B step S`, and gives what follows it.
fn times(text: &str) -> (Times, &str) {
    static TIMES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:instant at (\S+)|range (?:vector )?from (\S+) to (\S+) step (\S+))\s*").unwrap()
    });
    let found = TIMES.captures(text).expect(text);
    let time = |group: usize| milliseconds(&found[group]);
    let times = match found.get(1) {
        Some(_) => Times::Instant(time(1)),
        None => Times::Range { start: time(2), end: time(3), step: time(4) },
    };
    (times, &text[found[0].len()..])
}

fn eval(line: usize, head: &str, body: &[&str]) -> Eval {
    let (query_times, query) = times(head);
    let mut sample_times = query_times;
    let mut expected = Expected::default();
    for line in body {
        match first_word(line) {
            ("expect", range) if range.starts_with("range vector") => sample_times = times(range).0,
            ("expect", expectation) => expected.add(expectation),
            _ => expected.add_series(line, sample_times),
        }
    }
    Eval { line, query: query.to_owned(), times: query_times, expected }
}

impl Expected {
    fn add(&mut self, expectation: &str) {
        match first_word(expectation) {
            ("ordered", "") => self.is_ordered = true,
            ("no_warn", "") => self.warnings = Some(Vec::new()),
            ("no_info", "") => self.infos = Some(Vec::new()),
            ("warn", message) => self.warnings.get_or_insert_default().push(pattern(message)),
            ("info", message) => self.infos.get_or_insert_default().push(pattern(message)),
            ("fail", message) => self.error = Some(pattern(message)),
            ("string", quoted) => self.string = Some(quoted[1..quoted.len() - 1].to_owned()),
            _ => panic!("unknown expectation {expectation:?}"),
        }
    }

    fn add_series(&mut self, line: &str, times: Times) {
        self.is_scalar = line.parse::<f64>().is_ok();
        let (labels, points) = if self.is_scalar { (BTreeMap::new(), line) } else { labels_and_points(line) };
        // An expected native histogram becomes a series without samples, which no answer has.
        let samples = match times {
            _ if points.contains("{{") => Vec::new(),
            Times::Instant(time) => samples(points, time, 0),
            Times::Range { start, step, .. } => samples(points, start, step),
        };
        self.series.push(Series { labels, samples });
    }
}

fn pattern(message: &str) -> Regex {
    let pattern = match message.split_once(':') {
        Some(("msg", text)) => format!("^{}$", regex::escape(text.trim())),
        Some(("regex", pattern)) => pattern.trim().to_owned(),
        None if message.is_empty() => String::new(),
        _ => panic!("unknown kind of match {message:?}"),
    };
    Regex::new(&pattern).unwrap()
}

fn labels_and_points(line: &str) -> (BTreeMap<String, String>, &str) {
    static HEAD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^([\w:]*)\s*(\{(?:"[^"]*"|[^"{}])*\})?"#).unwrap());
    static LABEL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"([\w.]+)"?\s*=\s*"([^"]*)""#).unwrap());
    let head = HEAD.captures(line).unwrap();
    let pairs = LABEL.captures_iter(head.get(2).map_or("", |braces| braces.as_str()));
    let mut labels = BTreeMap::from([(NAME_LABEL.to_owned(), head[1].to_owned())]);
    labels.extend(pairs.map(|pair| (pair[1].to_owned(), pair[2].to_owned())));
    labels.retain(|_, value| !value.is_empty());
    (labels, &line[head[0].len()..])
}

fn samples(points: &str, start: i64, step: i64) -> Vec<(i64, f64)> {
    let values = points.split_whitespace().flat_map(expand).zip(0..);
    values.filter_map(|(value, index)| Some((start + index * step, value?))).collect()
}

/// `1+2x3` is 1 3 5 7, `1x2` is 1 1 1, and `_x2` is two gaps.
fn expand(word: &str) -> Vec<Option<f64>> {
    let number = |text: &str| text.parse::<f64>().expect(word);
    let Some((values, count)) = word.split_once('x') else {
        return vec![match word {
            "_" => None,
            "stale" => Some(STALE),
            _ => Some(number(word)),
        }];
    };
    let count: usize = count.parse().expect(word);
    if values == "_" {
        return vec![None; count];
    }
    let sign = values.match_indices(['+', '-']).find(|(at, _)| *at > 0 && !values[..*at].ends_with('e'));
    let (first, increment) = sign.map_or((values, "0"), |(at, _)| values.split_at(at));
    let increment = number(increment);
    let values = std::iter::successors(Some(number(first)), |value| Some(value + increment));
    values.take(count + 1).map(Some).collect()
}
