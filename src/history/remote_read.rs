//! Prometheus's remote read protocol, with the response type `SAMPLES`: protobuf, compressed with snappy.
//!
//! The exporter is its server, and `promprune history` a client. Knows no HTTP.

use std::time::Duration;

use anyhow::Context;
use prost::Message;

use super::query::{Query, QueryError, Reader};
use super::series::{Metric, Sample, Series};
use super::time::{TimeRange, Timestamp};
use crate::exposition::legacy_name;
use crate::memory::SpareShare;
use crate::model::{Labels, MetricType, NAME_LABEL};
use crate::promql::regex::Patterns;
use crate::promql::{MAX_LENGTH, Matcher, Operator};
use crate::rules::Selector;
use crate::text::printable;

pub const CONTENT_TYPE: &str = "application/x-protobuf";

/// The header in which an exporter of release 0.2.0 counts the damaged files that it skipped.
pub const DAMAGE_HEADER: &str = "x-promprune-damaged-files";

/// The protocol has no warnings, so an answer that lacks a damaged file or what history left out is refused, unless
/// the request has this header. The response then has it too, once for each percent-encoded warning.
pub const LEFT_OUT_HEADER: &str = "x-promprune-left-out";

/// Of a request, both before and after it is inflated. As for a query's text, it leaves room for a
/// list of 50,000 long values.
pub const MAX_REQUEST_BYTES: usize = MAX_LENGTH;

/// A request is held inflated, decoded, and as matchers, which keep a regex's text and what they make of it.
const REQUEST_COPIES: usize = 4;
/// What each value of `a|b|c` takes in a set, besides its text.
const BYTES_PER_LISTED_VALUE: usize = 80;

/// Over a part of their window, these give too little. Others, such as `max_over_time`, still give a true value.
const FUNCTIONS_OF_WHOLE_WINDOW: [&str; 7] =
    ["rate", "increase", "delta", "changes", "resets", "sum_over_time", "count_over_time"];
/// A window may start this long before history does, so that ordinary panels work from the first round on.
const MAX_MISSING_WINDOW: Duration = Duration::from_secs(60 * 60);

/// Prometheus sends one.
const MAX_QUERIES: usize = 16;

/// How much of a response is held uncompressed. Snappy looks back 64 KiB at most, so more would gain nothing.
const PIECE_BYTES: usize = 256 << 10;

/// In the order of their numbers in the protocol.
const OPERATORS: [Operator; 4] =
    [Operator::Equal, Operator::NotEqual, Operator::Matches, Operator::NotMatches];

/// The fields that we use, under the protocol's names and numbers.
mod wire {
    use prost::Message;

    pub const SAMPLES: i32 = 0;

    #[derive(Message)]
    pub struct ReadRequest {
        #[prost(message, repeated, tag = "1")]
        pub queries: Vec<Query>,
        #[prost(int32, repeated, tag = "2")]
        pub accepted_response_types: Vec<i32>,
    }

    /// A [`ReadRequest`] without what its queries hold. A `Vec<()>` takes no memory.
    #[derive(Message)]
    pub struct QueryCount {
        #[prost(message, repeated, tag = "1")]
        pub queries: Vec<()>,
    }

    /// A [`ReadRequest`] without what its matchers hold.
    #[derive(Message)]
    pub struct MatcherCounts {
        #[prost(message, repeated, tag = "1")]
        pub queries: Vec<MatcherCount>,
    }

    #[derive(Message)]
    pub struct MatcherCount {
        #[prost(message, repeated, tag = "3")]
        pub matchers: Vec<()>,
    }

    #[derive(Message)]
    pub struct Query {
        #[prost(int64, tag = "1")]
        pub start_timestamp_ms: i64,
        #[prost(int64, tag = "2")]
        pub end_timestamp_ms: i64,
        #[prost(message, repeated, tag = "3")]
        pub matchers: Vec<LabelMatcher>,
        #[prost(message, optional, tag = "4")]
        pub hints: Option<ReadHints>,
    }

    #[derive(Message)]
    pub struct LabelMatcher {
        #[prost(int32, tag = "1")]
        pub r#type: i32,
        #[prost(string, tag = "2")]
        pub name: String,
        #[prost(string, tag = "3")]
        pub value: String,
    }

    #[derive(Message)]
    pub struct ReadHints {
        #[prost(string, tag = "2")]
        pub func: String,
        #[prost(int64, tag = "3")]
        pub start_ms: i64,
        #[prost(int64, tag = "4")]
        pub end_ms: i64,
        #[prost(int64, tag = "7")]
        pub range_ms: i64,
    }

    #[derive(Message)]
    pub struct ReadResponse {
        #[prost(message, repeated, tag = "1")]
        pub results: Vec<QueryResult>,
    }

    /// What starts each of [`ReadResponse::results`]: field 1, with a length.
    pub const RESULT_KEY: u8 = 1 << 3 | 2;

    #[derive(Message)]
    pub struct QueryResult {
        #[prost(message, repeated, tag = "1")]
        pub timeseries: Vec<TimeSeries>,
    }

    #[derive(Message)]
    pub struct TimeSeries {
        #[prost(message, repeated, tag = "1")]
        pub labels: Vec<Label>,
        #[prost(message, repeated, tag = "2")]
        pub samples: Vec<Sample>,
        /// Our own field, for our own client: the TYPE of the series's family.
        #[prost(string, tag = "9779")]
        pub metric_type: String,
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
        /// Optional, because a plain field that equals 0 is left out, and -0 would lose its sign.
        #[prost(double, optional, tag = "1")]
        pub value: Option<f64>,
        #[prost(int64, tag = "2")]
        pub timestamp: i64,
    }
}

/// Who asks. Each gets the series as it would have stored them itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// It fails a whole query on a name outside its alphabet.
    Prometheus2,
    /// It rewrites the numbers in `le` and `quantile`.
    Prometheus3,
    /// `promprune history`. It also gets the type of each series.
    Promprune,
    Other,
}

impl Client {
    pub fn from_user_agent(user_agent: &str) -> Client {
        let major = user_agent.strip_prefix("Prometheus/").and_then(|version| version.split('.').next());
        match major.and_then(|major| major.parse::<u32>().ok()) {
            Some(..=2) => Client::Prometheus2,
            Some(_) => Client::Prometheus3,
            None => Client::Other,
        }
    }

    fn accepts(self, labels: &Labels) -> bool {
        let is_legacy = |name: &str, colons| legacy_name(name, colons) == name;
        self != Client::Prometheus2
            || (is_legacy(labels.get(NAME_LABEL), true)
                && labels.iter().all(|(name, _)| is_legacy(name, false)))
    }
}

/// The body of the response to the body of a request.
pub fn answer(request: &[u8], client: Client, reader: &mut Reader) -> Result<Vec<u8>, QueryError> {
    let mut response = Compressed::default();
    let mut request_memory = reader.another_share();
    for mut query in decode_request(request, &mut request_memory)?.queries {
        let hints = query.hints.take().unwrap_or_default();
        let mut query = read_query(query, &hints)?;
        query.normalize_bounds = client == Client::Prometheus3;
        let mut result = Compressed::default();
        let mut buffer = Vec::new();
        let selected = reader.select(&query)?;
        check_window(hints, query.range, reader.gaps())?;
        for series in selected {
            // Messages that follow each other read as one, with their repeated fields joined.
            let part = wire::QueryResult { timeseries: Vec::from_iter(to_wire(&series, client)) };
            part.encode(&mut buffer).expect("a Vec grows");
            if buffer.len() >= PIECE_BYTES {
                result.push(&buffer);
                buffer.clear();
                reader.check_room()?;
            }
        }
        result.push(&buffer);
        response.push(&[&[wire::RESULT_KEY][..], &varint(result.length)].concat());
        response.append(result);
    }
    Ok(response.finish())
}

/// Refuses a window that reaches far back before history even at the query's last step.
fn check_window(hints: wire::ReadHints, range: TimeRange, gaps: &[TimeRange]) -> Result<(), QueryError> {
    let last_window_start = Timestamp(range.end.0.saturating_sub(hints.range_ms));
    let is_cut = |gap: &TimeRange| {
        gap.start == range.start
            && gap.end < range.end
            && gap.end.since(last_window_start) > MAX_MISSING_WINDOW
    };
    match gaps.first() {
        Some(&gap) if is_cut(&gap) && FUNCTIONS_OF_WHOLE_WINDOW.contains(&&*hints.func) => {
            Err(QueryError::WindowTooLong { function: hints.func, gap })
        }
        _ => Ok(()),
    }
}

/// Charges `memory` for the request, and for the matchers that will be made of it.
fn decode_request(body: &[u8], memory: &mut SpareShare) -> Result<wire::ReadRequest, QueryError> {
    let invalid = |cause: &dyn std::fmt::Display| {
        QueryError::Invalid(format!("this is not a remote read request (protobuf in snappy): {cause}"))
    };
    let length = snap::raw::decompress_len(body).map_err(|error| invalid(&error))?;
    if length > MAX_REQUEST_BYTES {
        return Err(invalid(&format!("it has {length} bytes, and the limit is {MAX_REQUEST_BYTES}")));
    }
    let mut charge = |bytes| memory.try_resize(bytes).map_err(|_| QueryError::no_memory(memory.limit()));
    charge(length)?;
    let bytes = snap::raw::Decoder::new().decompress_vec(body).map_err(|error| invalid(&error))?;
    charge(length * REQUEST_COPIES + memchr::memchr_iter(b'|', &bytes).count() * BYTES_PER_LISTED_VALUE)?;

    // An empty message takes 2 bytes here and some 60 once it is decoded, so they are counted first.
    if wire::QueryCount::decode(&bytes[..]).map_err(|error| invalid(&error))?.queries.len() > MAX_QUERIES {
        return Err(QueryError::Invalid(format!("a request may have {MAX_QUERIES} queries at most")));
    }
    for query in wire::MatcherCounts::decode(&bytes[..]).map_err(|error| invalid(&error))?.queries {
        Query::check_matcher_count(query.matchers.len())?;
    }
    let request = wire::ReadRequest::decode(&bytes[..]).map_err(|error| invalid(&error))?;
    let types = &request.accepted_response_types;
    if !types.is_empty() && !types.contains(&wire::SAMPLES) {
        return Err(QueryError::Invalid("the request must accept the response type SAMPLES".to_owned()));
    }
    Ok(request)
}

fn read_query(query: wire::Query, hints: &wire::ReadHints) -> Result<Query, QueryError> {
    let regexes = query
        .matchers
        .iter()
        .filter(|matcher| matches!(operator(matcher), Ok(Operator::Matches | Operator::NotMatches)));
    Query::check_regex_count(regexes.count())?;
    let mut patterns = Patterns::default();
    let mut matchers = Vec::new();
    for written in query.matchers {
        let operator = operator(&written)?;
        let matcher = Matcher::new(written.name.clone(), operator, written.value, &mut patterns);
        matchers.push(matcher.map_err(|mistake| {
            let message = format!("invalid regex for the label {}: {}", written.name, mistake.message);
            QueryError::Invalid(printable(&message).into_owned())
        })?);
    }
    let mut range =
        TimeRange { start: Timestamp(query.start_timestamp_ms), end: Timestamp(query.end_timestamp_ms) };
    // The query's range covers all selectors of an expression, and the hints have that of this one.
    if hints.end_ms != 0 {
        range.start = range.start.max(Timestamp(hints.start_ms));
        range.end = range.end.min(Timestamp(hints.end_ms));
    }
    let mut read = Query::from_selector(Selector::from_matchers(matchers), range);
    read.labels_only = hints.func == "series";
    Ok(read)
}

fn operator(matcher: &wire::LabelMatcher) -> Result<Operator, QueryError> {
    let known = usize::try_from(matcher.r#type).ok().and_then(|number| OPERATORS.get(number).copied());
    known.ok_or_else(|| QueryError::Invalid(format!("there is no matcher type {}", matcher.r#type)))
}

fn to_wire(series: &Series, client: Client) -> Option<wire::TimeSeries> {
    let mut labels = series.labels();
    labels.set(NAME_LABEL, &*series.metric.name);
    let label = |(name, value): (&str, &str)| wire::Label { name: name.to_owned(), value: value.to_owned() };
    let sample = |sample: &Sample| wire::Sample { value: Some(sample.encoded()), timestamp: sample.time.0 };
    client.accepts(&labels).then(|| wire::TimeSeries {
        labels: labels.iter().map(label).collect(),
        samples: series.samples.iter().map(sample).collect(),
        metric_type: if client == Client::Promprune { series.metric.metric_type.as_str() } else { "" }
            .to_owned(),
    })
}

fn varint(number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encode_length_delimiter(number, &mut bytes).expect("a Vec grows");
    bytes
}

/// One snappy block, made in pieces so that a large response is never held uncompressed. A block is its
/// length followed by instructions, and those of separate pieces can follow each other.
#[derive(Default)]
struct Compressed {
    length: usize,
    instructions: Vec<u8>,
}

impl Compressed {
    fn push(&mut self, piece: &[u8]) {
        let block =
            snap::raw::Encoder::new().compress_vec(piece).expect("a piece is smaller than a query's limit");
        self.instructions.extend_from_slice(&block[prost::length_delimiter_len(piece.len())..]);
        self.length += piece.len();
    }

    fn append(&mut self, mut other: Compressed) {
        // The other is the large one, so it stays where it is.
        other.instructions.splice(..0, self.instructions.drain(..));
        *self = Compressed { length: self.length + other.length, instructions: other.instructions };
    }

    fn finish(mut self) -> Vec<u8> {
        self.instructions.splice(..0, varint(self.length));
        self.instructions
    }
}

/// The body of a request for `query`.
pub fn encode_request(query: &Query) -> Vec<u8> {
    let matcher = |name: &str, operator: Operator, value: String| wire::LabelMatcher {
        r#type: OPERATORS.iter().position(|&known| known == operator).unwrap_or_default() as i32,
        name: name.to_owned(),
        value,
    };
    let (glob, name_matchers) = query.selector().name_tests();
    let name = match glob.literal() {
        Some(name) => matcher(NAME_LABEL, Operator::Equal, name.to_owned()),
        // A name with a wildcard has no other regex syntax in it.
        None => matcher(NAME_LABEL, Operator::Matches, glob.to_string().replace('*', ".*")),
    };
    let others = name_matchers.iter().chain(query.label_matchers());
    let others = others.map(|other| matcher(other.label(), other.operator(), other.value().to_owned()));
    let query = wire::Query {
        start_timestamp_ms: query.range.start.0,
        end_timestamp_ms: query.range.end.0,
        matchers: std::iter::once(name).chain(others).collect(),
        hints: None,
    };
    let mut request = Compressed::default();
    request.push(
        &wire::ReadRequest { queries: vec![query], accepted_response_types: Vec::new() }.encode_to_vec(),
    );
    request.finish()
}

/// The series in the body of a response.
pub fn decode_response(body: &[u8]) -> anyhow::Result<Vec<Series>> {
    const INVALID: &str = "this is not a remote read response";
    let bytes = snap::raw::Decoder::new().decompress_vec(body).context(INVALID)?;
    let results = wire::ReadResponse::decode(&bytes[..]).context(INVALID)?.results;
    let from_wire = |series: wire::TimeSeries| {
        let mut labels: Labels = series.labels.into_iter().map(|label| (label.name, label.value)).collect();
        let name = labels.remove(NAME_LABEL).unwrap_or_default().into();
        let sample =
            |sample: &wire::Sample| Sample::new(Timestamp(sample.timestamp), sample.value.unwrap_or(0.0));
        Series {
            metric: Metric { name, metric_type: MetricType::from_word(series.metric_type.as_bytes()) },
            label_text: labels.to_string().into(),
            samples: series.samples.iter().map(sample).collect(),
        }
    };
    Ok(results.into_iter().flat_map(|result| result.timeseries).map(from_wire).collect())
}
