//! A real Prometheus that holds given series, and its answers in the form in which they are compared.

use serde_json::Value;

use crate::harness::{Prometheus, Release, remote_write};
use crate::support::promql::{Answer, Outcome, Refusal, Series, Times};

pub struct Server(Prometheus);

impl Server {
    pub fn holding(series: &[Series]) -> Server {
        let prometheus = Prometheus::start(Release::Three, "{}");
        remote_write(prometheus.url(), series.to_vec());
        Server(prometheus)
    }

    pub fn evaluate(&self, query: &str, times: Times) -> Outcome {
        let seconds = |milliseconds: i64| (milliseconds as f64 / 1000.0).to_string();
        let response = match times {
            Times::Instant(time) => self.0.ask("query", &[("query", query), ("time", &seconds(time))]),
            Times::Range { start, end, step } => {
                let step = format!("{step}ms");
                let [start, end] = [start, end].map(seconds);
                self.0.ask(
                    "query_range",
                    &[("query", query), ("start", &start), ("end", &end), ("step", &step)],
                )
            }
        };
        match response["errorType"].as_str() {
            None => Ok(answer(&response)),
            Some("bad_data") => Err(Refusal::Invalid(text(&response["error"]))),
            Some("execution") => Err(Refusal::Failed(text(&response["error"]))),
            Some(_) => panic!("{query}: {response}"),
        }
    }
}

pub fn answer(response: &Value) -> Answer {
    let result = &response["data"]["result"];
    let mut answer = Answer {
        result_type: text(&response["data"]["resultType"]),
        warnings: list(&response["warnings"], text),
        infos: list(&response["infos"], text),
        ..Answer::default()
    };
    match answer.result_type.as_str() {
        "string" => answer.string = Some(text(&result[1])),
        "scalar" => answer.series = vec![Series { samples: vec![sample(result)], ..Series::default() }],
        _ => answer.series = list(result, series),
    }
    answer
}

fn series(series: &Value) -> Series {
    let samples = match series.get("value") {
        Some(only) => vec![sample(only)],
        None => list(&series["values"], sample),
    };
    Series { labels: serde_json::from_value(series["metric"].clone()).unwrap(), samples }
}

fn sample(pair: &Value) -> (i64, f64) {
    ((pair[0].as_f64().unwrap() * 1000.0).round() as i64, text(&pair[1]).parse().unwrap())
}

fn text(string: &Value) -> String {
    string.as_str().unwrap().to_owned()
}

fn list<T>(array: &Value, read: fn(&Value) -> T) -> Vec<T> {
    array.as_array().into_iter().flatten().map(read).collect()
}
