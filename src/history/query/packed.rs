//! Holds what a query has read, at 8 bytes a sample, and unpacks it one series at a time. Knows no files.
//!
//! The series of a stream share the times of its rounds, so a series keeps only its values and the numbers of
//! their rounds.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::staleness;
use crate::history::series::{Metric, Sample, Series};
use crate::history::time::Timestamp;
use crate::model::MetricType;

/// A metric name and the text of a label set.
pub type SeriesKey = (Arc<str>, Arc<str>);

/// One series as one stream has it. A round's number is its position in [`StreamRounds::recorded`].
pub struct PackedSeries {
    metric_type: MetricType,
    /// The rounds of `values`, in the same order. A series without gaps has one range.
    rounds: SmallVec<[Range<u32>; 2]>,
    values: Vec<f64>,
}

/// The times of one stream's rounds. Both lists ascend.
pub struct StreamRounds {
    pub recorded: Vec<Timestamp>,
    /// The rounds at which a series that has gone missing gets a stale marker.
    pub for_markers: Vec<Timestamp>,
}

impl PackedSeries {
    pub fn new(metric_type: MetricType) -> PackedSeries {
        PackedSeries { metric_type, rounds: SmallVec::new(), values: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn reserve(&mut self, count: usize) {
        if self.values.capacity() - self.values.len() < count {
            // Doubling would leave up to half of the query's memory unused.
            self.values.reserve_exact(count.max(self.values.len() / 4));
        }
    }

    pub fn push(&mut self, round: u32, value: f64) {
        match self.rounds.last_mut() {
            Some(last) if last.end == round => last.end += 1,
            _ => self.rounds.push(round..round + 1),
        }
        self.values.push(value);
    }

    /// Takes back the values that were pushed last, as long as they are of `first_round` or later.
    pub fn discard_from(&mut self, first_round: u32) {
        while let Some(last) = self.rounds.last_mut().filter(|last| last.end > first_round) {
            last.end -= 1;
            if last.start == last.end {
                self.rounds.pop();
            }
            self.values.pop();
        }
    }

    /// The number of the round of each value.
    pub fn rounds(&self) -> impl Iterator<Item = u32> {
        self.rounds.iter().cloned().flatten()
    }

    fn samples(&self, stream: &StreamRounds) -> Vec<Sample> {
        let times = self.rounds().map(|round| stream.recorded[round as usize]);
        let mut samples = Vec::with_capacity(self.values.len());
        samples.extend(times.zip(&self.values).map(|(time, &value)| Sample::new(time, value)));
        staleness::add_markers(&mut samples, &stream.for_markers);
        samples
    }
}

/// The series of all streams.
#[derive(Default)]
pub struct PackedResult {
    streams: Vec<StreamRounds>,
    series: Vec<StreamSeries>,
}

/// What one stream has of a series.
struct StreamSeries {
    key: SeriesKey,
    /// A position in [`PackedResult::streams`].
    stream: usize,
    packed: PackedSeries,
}

impl PackedResult {
    pub fn add_stream(
        &mut self,
        rounds: StreamRounds,
        series: impl IntoIterator<Item = (SeriesKey, PackedSeries)>,
    ) {
        let stream = self.streams.len();
        self.streams.push(rounds);
        self.series.extend(series.into_iter().map(|(key, packed)| StreamSeries { key, stream, packed }));
    }

    /// The series in the order of their names and labels. One that several streams have comes once.
    pub fn unpack(self) -> impl Iterator<Item = Series> {
        let PackedResult { streams, mut series } = self;
        series.retain(|series| !series.packed.is_empty());
        series.sort_unstable_by(|a, b| (&a.key, a.stream).cmp(&(&b.key, b.stream)));
        let mut series = series.into_iter().peekable();
        std::iter::from_fn(move || {
            let StreamSeries { key, stream, packed: first } = series.next()?;
            let mut samples = first.samples(&streams[stream]);
            while let Some(other) = series.next_if(|next| next.key == key) {
                samples = staleness::merge(&samples, &other.packed.samples(&streams[other.stream]));
            }
            let (name, label_text) = key;
            Some(Series { metric: Metric { name, metric_type: first.metric_type }, label_text, samples })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A series whose value in each of `rounds` is the number of the round.
    fn packed(rounds: &[u32]) -> PackedSeries {
        let mut series = PackedSeries::new(MetricType::Gauge);
        rounds.iter().for_each(|&round| series.push(round, round.into()));
        series
    }

    fn six_rounds(first: i64) -> StreamRounds {
        let times = Vec::from_iter((first..first + 6).map(Timestamp));
        StreamRounds { recorded: times.clone(), for_markers: times }
    }

    fn shown(samples: &[Sample]) -> Vec<(i64, Option<f64>)> {
        samples.iter().map(|sample| (sample.time.0, sample.value())).collect()
    }

    #[test]
    fn discarding_keeps_the_earlier_rounds_and_lets_later_ones_follow() {
        // A second target with the same series starts again at round 3.
        let mut series = packed(&[0, 2, 3, 4, 3, 5]);
        series.discard_from(3);
        series.push(3, 9.0);
        assert_eq!(
            shown(&series.samples(&six_rounds(10))),
            [(10, Some(0.0)), (11, None), (12, Some(2.0)), (13, Some(9.0)), (14, None)]
        );
    }

    #[test]
    fn series_come_in_order_and_once_whichever_streams_have_them() {
        let key = |name: &str| (name.into(), "".into());
        let mut result = PackedResult::default();
        result.add_stream(six_rounds(10), [(key("b"), packed(&[4])), (key("c"), packed(&[]))]);
        result.add_stream(six_rounds(20), [(key("b"), packed(&[4])), (key("a"), packed(&[5]))]);
        let all = Vec::from_iter(result.unpack());
        assert_eq!(Vec::from_iter(all.iter().map(|series| &*series.metric.name)), ["a", "b"]);
        assert_eq!(shown(&all[1].samples), [(14, Some(4.0)), (15, None), (24, Some(4.0)), (25, None)]);
    }
}
