//! A real Prometheus that holds given series, and its answers in the form in which they are compared.

use prost::Message;
use serde_json::Value;

use crate::harness::{Prometheus, Release};
use crate::support::promql::{Answer, Outcome, Refusal, Series, Times};

/// Remote write, since nothing else loads stale markers.
mod wire {
    use prost::Message;

    #[derive(Message)]
    pub struct WriteRequest {
        #[prost(message, repeated, tag = "1")]
        pub series: Vec<TimeSeries>,
    }

    #[derive(Message)]
    pub struct TimeSeries {
        #[prost(message, repeated, tag = "1")]
        pub labels: Vec<Label>,
        #[prost(message, repeated, tag = "2")]
        pub samples: Vec<Sample>,
    }

    #[derive(Message)]
    pub struct Label {
        #[prost(string, tag = "1")]
        pub name: String,
        #[prost(string, tag = "2")]
        pub value: String,
    }

    #[derive(Message)]
    pub struct Sample {
        /// Required, or -0 would be left out and lose its sign.
        #[prost(double, required, tag = "1")]
        pub value: f64,
        #[prost(int64, tag = "2")]
        pub timestamp: i64,
    }
}

pub struct Server(Prometheus);

impl Server {
    pub fn holding(series: &[Series]) -> Server {
        let series = series.iter().cloned().map(|Series { labels, samples }| wire::TimeSeries {
            labels: labels.into_iter().map(|(name, value)| wire::Label { name, value }).collect(),
            samples: samples
                .into_iter()
                .map(|(timestamp, value)| wire::Sample { value, timestamp })
                .collect(),
        });
        let prometheus = Prometheus::start(Release::Three, "{}");
        prometheus.write(&wire::WriteRequest { series: series.collect() }.encode_to_vec());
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

fn answer(response: &Value) -> Answer {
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
