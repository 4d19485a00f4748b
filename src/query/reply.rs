//! An answer as Prometheus's JSON. It is written a piece at a time, as the client takes it.

use std::io::{self, Write};
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flate2::write::GzEncoder;
use futures_util::StreamExt;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::error::ApiError;
use super::route::Source;
use super::store::{Stored, series_of};
use super::threads::RUNTIME;
use crate::exposition::gzip;
use crate::memory::SpareShare;
use crate::promql::{ResultSeries, SeriesLabels, Value};

const PIECE_BYTES: usize = 64 << 10;
/// A smaller answer gains nothing by compression.
const MIN_GZIP_BYTES: usize = 1 << 10;
/// How often an answer that waits for its client looks whether scrapes need its memory.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A whole page of them helps nobody.
const MAX_ANNOTATIONS: usize = 20;

pub struct Reply {
    pub source: Source,
    pub data: Data,
    pub annotations: Annotations,
    pub memory: Vec<SpareShare>,
}

pub enum Data {
    Value(Value),
    /// The store's `data`, as it came.
    Stored(Box<RawValue>),
    Texts(Vec<Box<str>>),
    Series(Vec<SeriesLabels>),
}

#[derive(Default)]
pub struct Annotations {
    pub warnings: Vec<String>,
    pub infos: Vec<String>,
}

impl Annotations {
    pub fn add(&mut self, warnings: Vec<String>, infos: Vec<String>) {
        for (all, more) in [(&mut self.warnings, warnings), (&mut self.infos, infos)] {
            for text in more {
                if all.len() < MAX_ANNOTATIONS && !all.contains(&text) {
                    all.push(text);
                }
            }
        }
    }

    pub fn add_store_is_down(&mut self, cause: &str) {
        let warning =
            format!("the answer would lack the series of other jobs, though none had any lately: {cause}");
        self.add(vec![warning], Vec::new());
    }
}

impl Data {
    /// Of a vector or a matrix.
    pub fn into_series(self) -> Result<Vec<ResultSeries>, ApiError> {
        match self {
            Data::Value(Value::Vector(series) | Value::Matrix(series)) => Ok(series),
            Data::Stored(data) => series_of(&data),
            _ => Ok(Vec::new()),
        }
    }
}

impl Reply {
    pub fn empty(source: Source, data: Data) -> Reply {
        Reply { source, data, annotations: Annotations::default(), memory: Vec::new() }
    }

    pub fn of_stored(source: Source, stored: Stored) -> Reply {
        let annotations = Annotations { warnings: stored.warnings, infos: stored.infos };
        Reply { source, data: Data::Stored(stored.data), annotations, memory: vec![stored.memory] }
    }

    pub fn truncate(&mut self, limit: usize) {
        fn cut<T>(items: &mut Vec<T>, limit: usize) -> bool {
            let has_more = items.len() > limit;
            items.truncate(limit);
            has_more
        }
        if let Data::Stored(data) = &self.data
            && limit < usize::MAX
            && let Ok(series) = series_of(data)
        {
            let is_vector = data.get().contains(r#""resultType":"vector""#);
            self.data = Data::Value(if is_vector { Value::Vector(series) } else { Value::Matrix(series) });
        }
        let had_more = match &mut self.data {
            Data::Value(Value::Vector(series) | Value::Matrix(series)) => cut(series, limit),
            Data::Texts(texts) => cut(texts, limit),
            Data::Series(series) => cut(series, limit),
            Data::Value(_) | Data::Stored(_) => false,
        };
        if had_more {
            self.annotations.add(vec!["results truncated due to limit".to_owned()], Vec::new());
        }
    }

    /// `time` is that of an instant query.
    pub fn into_response(self, time: i64, takes_gzip: bool) -> Response {
        let mut writer = Writer { reply: self, time, next_item: 0, has_ended: false, gzip: None };
        let mut first = writer.next_piece();
        let mut headers = vec![(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
        if takes_gzip && first.len() >= MIN_GZIP_BYTES {
            headers.push((header::CONTENT_ENCODING, HeaderValue::from_static("gzip")));
            writer.gzip = Some(gzip(Vec::new()));
            first = writer.compress(first);
        }
        let body = if writer.has_ended { Body::from(first) } else { writer.stream(first) };
        (axum::response::AppendHeaders(headers), body).into_response()
    }
}

struct Writer {
    reply: Reply,
    time: i64,
    next_item: usize,
    has_ended: bool,
    gzip: Option<GzEncoder<Vec<u8>>>,
}

impl Writer {
    /// If its memory is needed before a slow client has it all, the response is cut short.
    fn stream(mut self, mut piece: Vec<u8>) -> Body {
        let (sender, mut receiver) = mpsc::channel::<Bytes>(2);
        let writing = RUNTIME.spawn(async move {
            loop {
                match tokio::time::timeout(CHECK_INTERVAL, sender.reserve()).await {
                    _ if self.reply.memory.iter().any(SpareShare::must_give_way) => return false,
                    Ok(Ok(room)) => room.send(piece.into()),
                    Ok(Err(_)) => return false,
                    Err(_) => continue,
                }
                if self.has_ended {
                    return true;
                }
                piece = self.next_piece();
                piece = self.compress(piece);
                tokio::task::yield_now().await;
            }
        });
        let pieces = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
        let end = futures_util::stream::once(async {
            match writing.await {
                Ok(true) => Ok(Bytes::new()),
                _ => Err(io::Error::other("scrapes needed the memory of the answer")),
            }
        });
        Body::from_stream(pieces.map(Ok).chain(end))
    }

    fn compress(&mut self, piece: Vec<u8>) -> Vec<u8> {
        let Some(gzip) = &mut self.gzip else { return piece };
        let written =
            gzip.write_all(&piece).and_then(|()| if self.has_ended { gzip.try_finish() } else { Ok(()) });
        written.expect("it writes to memory");
        std::mem::take(gzip.get_mut())
    }

    fn next_piece(&mut self) -> Vec<u8> {
        let mut out = Vec::with_capacity(1 << 10);
        let (opening, closing) = match &self.reply.data {
            Data::Value(Value::Scalar(_)) => (r#"{"resultType":"scalar","result":"#, "}"),
            Data::Value(Value::String(_)) => (r#"{"resultType":"string","result":"#, "}"),
            Data::Value(Value::Vector(_)) => (r#"{"resultType":"vector","result":["#, "]}"),
            Data::Value(Value::Matrix(_)) => (r#"{"resultType":"matrix","result":["#, "]}"),
            Data::Stored(_) => ("", ""),
            Data::Texts(_) | Data::Series(_) => ("[", "]"),
        };
        if self.next_item == 0 {
            out.extend(br#"{"status":"success","data":"#);
            out.extend(opening.as_bytes());
        }
        while out.len() < PIECE_BYTES {
            if self.write_item(&mut out).is_none() {
                out.extend(closing.as_bytes());
                self.write_annotations(&mut out);
                self.has_ended = true;
                break;
            }
            self.next_item += 1;
        }
        out
    }

    /// `None` after the last.
    fn write_item(&self, out: &mut Vec<u8>) -> Option<()> {
        let at = self.next_item;
        let separator: &[u8] = if at == 0 { b"" } else { b"," };
        match &self.reply.data {
            Data::Stored(data) => out.extend(data.get().as_bytes().chunks(PIECE_BYTES).nth(at)?),
            Data::Value(Value::Scalar(_) | Value::String(_)) if at > 0 => return None,
            Data::Value(Value::Scalar(number)) => write_sample(out, (self.time, *number)),
            Data::Value(Value::String(text)) => {
                write_time(out, self.time);
                write_text(out, text);
                out.push(b']');
            }
            Data::Value(value @ (Value::Vector(all) | Value::Matrix(all))) => {
                let series = all.get(at)?;
                let is_vector = matches!(value, Value::Vector(_));
                out.extend(separator);
                out.extend(br#"{"metric":"#);
                write_labels(out, &series.labels);
                out.extend(if is_vector { &br#","value":"#[..] } else { br#","values":["# });
                for (at, &sample) in series.samples.iter().enumerate() {
                    out.extend((at > 0).then_some(b','));
                    write_sample(out, sample);
                }
                out.extend(if is_vector { &b"}"[..] } else { b"]}" });
            }
            Data::Texts(all) => {
                let text = all.get(at)?;
                out.extend(separator);
                write_text(out, text);
            }
            Data::Series(all) => {
                let labels = all.get(at)?;
                out.extend(separator);
                write_labels(out, labels);
            }
        }
        Some(())
    }

    fn write_annotations(&self, out: &mut Vec<u8>) {
        let Annotations { warnings, infos } = &self.reply.annotations;
        for (key, texts) in [("warnings", warnings), ("infos", infos)] {
            if !texts.is_empty() {
                out.extend(format!(r#","{key}":{}"#, serde_json::json!(texts)).as_bytes());
            }
        }
        out.push(b'}');
    }
}

fn write_text(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("it writes to memory");
}

fn write_labels(out: &mut Vec<u8>, labels: &SeriesLabels) {
    out.push(b'{');
    for (at, (label, value)) in labels.iter().enumerate() {
        out.extend((at > 0).then_some(b','));
        write_text(out, label);
        out.push(b':');
        write_text(out, value);
    }
    out.push(b'}');
}

/// Opens a pair.
fn write_time(out: &mut Vec<u8>, time: i64) {
    out.extend_from_slice(if time < 0 { b"[-" } else { b"[" });
    let mut digits = itoa::Buffer::new();
    out.extend_from_slice(digits.format(time.unsigned_abs() / 1000).as_bytes());
    if time % 1000 != 0 {
        out.push(b'.');
        out.extend_from_slice(&digits.format(1000 + time.unsigned_abs() % 1000).as_bytes()[1..]);
    }
    out.push(b',');
}

/// The shortest digits that read back the same, with an exponent only below 1e-6 and from 1e21 on.
fn write_sample(out: &mut Vec<u8>, (time, value): (i64, f64)) {
    write_time(out, time);
    out.push(b'"');
    match value.abs() {
        1.0..1e15 if value.fract() == 0.0 => {
            out.extend_from_slice(itoa::Buffer::new().format(value as i64).as_bytes())
        }
        1e-4..1e15 => out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
        0.0 => out.extend_from_slice(if value.is_sign_negative() { b"-0" } else { b"0" }),
        1e-6..1e21 | f64::INFINITY => out.extend(crate::model::plain_bound(value).into_bytes()),
        _ if value.is_nan() => out.extend_from_slice(b"NaN"),
        _ => out.extend(crate::model::normalized_bound(value).into_bytes()),
    }
    out.extend_from_slice(b"\"]");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_written_as_prometheus_writes_them() {
        for (sample, text) in [
            ((1_767_225_600_050, 3.0), r#"[1767225600.050,"3"]"#),
            ((-1500, -0.25), r#"[-1.500,"-0.25"]"#),
            ((0, 0.00001), r#"[0,"0.00001"]"#),
            ((0, 1.5e-7), r#"[0,"1.5e-07"]"#),
            ((0, 1e20), r#"[0,"100000000000000000000"]"#),
            ((0, 1e21), r#"[0,"1e+21"]"#),
            ((0, f64::NEG_INFINITY), r#"[0,"-Inf"]"#),
            ((0, f64::NAN), r#"[0,"NaN"]"#),
        ] {
            let mut out = Vec::new();
            write_sample(&mut out, sample);
            assert_eq!(String::from_utf8(out).unwrap(), text);
        }
    }
}
