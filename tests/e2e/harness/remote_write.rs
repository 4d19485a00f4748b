//! Loads series into a store by remote write, since nothing else loads stale markers.

use prost::Message;

use crate::support::http::{self, Page};
use crate::support::promql::Series;

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<TimeSeries>,
}

#[derive(Message)]
struct TimeSeries {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Sample {
    /// Required, or -0 would be left out and lose its sign.
    #[prost(double, required, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    timestamp: i64,
}

#[track_caller]
pub fn remote_write(store_url: &str, series: Vec<Series>) {
    let series = series.into_iter().map(|Series { labels, samples }| TimeSeries {
        labels: labels.into_iter().map(|(name, value)| Label { name, value }).collect(),
        samples: samples.into_iter().map(|(timestamp, value)| Sample { value, timestamp }).collect(),
    });
    let request = WriteRequest { series: series.collect() }.encode_to_vec();
    let body = snap::raw::Encoder::new().compress_vec(&request).unwrap();
    let client = http::client().build().unwrap();
    Page::of(client.post(format!("{store_url}/api/v1/write")).body(body)).has(204, "");
}
