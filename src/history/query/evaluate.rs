//! Evaluates PromQL on one job's history alone, at steps that suit its rounds.

use std::cell::RefCell;
use std::time::Duration;

use super::batches::{BatchError, Demands, MAX_STARTS};
use super::reader::Reader;
use super::request::{Query, QueryError};
use super::store_labels::StoreLabels;
use crate::history::series::{Metric, Sample, Series};
use crate::history::time::{TimeRange, Timestamp};
use crate::model::{Labels, MetricType, NAME_LABEL};
use crate::promql::ast::Expr;
use crate::promql::{
    Batch, EvalError, Matcher, Options, ResultSeries, Source, Steps, Value, Windows, evaluate,
    line_and_column, parse,
};
use crate::text::printable;

/// Past this, some rounds fall between two steps.
const MAX_STEPS: i64 = 2000;

/// How finely to evaluate a range.
#[derive(Clone, Copy)]
pub struct Resolution {
    /// From the range's first round to its last.
    pub steps: Steps,
    /// The usual time between two rounds.
    interval: Duration,
}

impl Resolution {
    /// The increase a second from one round to the next. `rate` would start too low wherever history starts.
    pub fn rate_of(self, selector: &str) -> String {
        format!("irate({selector}[{}s])", (4 * self.interval).as_secs() + 1)
    }
}

impl Reader {
    /// Fails if the range has no round.
    pub fn resolution(&mut self, range: TimeRange) -> Result<Resolution, QueryError> {
        let mut intervals = Vec::new();
        let mut ends = Vec::new();
        for stream in self.streams.list(range)? {
            let (times, _) = self.streams.read(stream, range, |rounds| {
                Ok(Vec::from_iter(rounds.inputs.iter().flat_map(|input| {
                    let times = &input.block.header.times;
                    times[range.positions(times)].iter().map(|time| time.0)
                })))
            })?;
            intervals.extend(times.windows(2).map(|pair| pair[1] - pair[0]).filter(|interval| *interval > 0));
            ends.extend([times.iter().min(), times.iter().max()].into_iter().flatten().copied());
        }
        let (Some(&first), Some(&last)) = (ends.iter().min(), ends.iter().max()) else {
            return Err(QueryError::NoRounds(range));
        };
        intervals.sort_unstable();
        let interval = intervals.get(intervals.len() / 2).copied().unwrap_or(1);
        // Rounds are not evenly spaced. With two steps for each, hardly any is passed over.
        let step = (interval / 2).max((last - first) / MAX_STEPS).max(1);
        self.sampled_every = (step > interval).then(|| Duration::from_millis(step as u64));
        let steps = Steps::range(first + (last - first) % step, last, step)?;
        Ok(Resolution { steps, interval: Duration::from_millis(interval as u64) })
    }

    /// One of the metrics that the query's name matches, as the newest block has it.
    pub fn metric(&mut self, query: &Query) -> Result<Option<Metric>, QueryError> {
        let Reader { streams, allowance, .. } = self;
        let matches_name = |name: &str| query.selector().matches_name(name);
        let mut found = None;
        for stream in streams.list(query.range)? {
            streams.read(stream, query.range, |rounds| {
                rounds.inputs.iter().try_for_each(|input| {
                    let names = query.names(&matches_name);
                    names.for_each_chunk(input.block, allowance, |chunk| found = Some(chunk.metric.clone()))
                })
            })?;
        }
        Ok(found)
    }

    /// What it lacks is added to the [warnings](Self::warnings). The answer stays charged.
    pub fn evaluate(&mut self, query: &str, steps: Steps) -> Result<Vec<ResultSeries>, QueryError> {
        let tree = parsed(query)?;
        let memory = self.streams.store.memory.clone();
        let options = Options { memory, cancellation: self.streams.stop.clone(), ..Options::default() };
        for _ in 0..MAX_STARTS {
            let source = ReaderSource { reader: RefCell::new(&mut *self), failure: RefCell::new(None) };
            match (evaluate(query, &tree, steps, &source, &options), source.failure.into_inner()) {
                (Ok(answer), _) => {
                    let (Value::Matrix(all) | Value::Vector(all)) = answer.value else {
                        return Err(QueryError::Invalid("the query gives no series".to_owned()));
                    };
                    let bytes = answer.memory.size();
                    drop(answer.memory);
                    let mut charge = self.allowance.charge();
                    charge.add(bytes)?;
                    charge.keep();
                    return Ok(all);
                }
                (Err(_), Some(BatchError::StartAgain)) => {}
                (Err(_), Some(BatchError::Query(error))) => return Err(error),
                (Err(error), _) => return Err(error.into()),
            }
        }
        Err(std::io::Error::other(BatchError::StartAgain.to_string()).into())
    }

    /// As [`evaluate`](Self::evaluate), with a stale marker wherever a series ends.
    pub fn graph(&mut self, query: &str, steps: Steps) -> Result<Vec<Series>, QueryError> {
        Ok(self.evaluate(query, steps)?.into_iter().map(|series| with_stale_markers(series, steps)).collect())
    }
}

pub(super) fn parsed(query: &str) -> Result<Expr, QueryError> {
    parse(query).map_err(|mistake| {
        let place = line_and_column(query, mistake.offset);
        QueryError::Invalid(
            printable(&format!("cannot read the query at {place}: {}", mistake.message)).into_owned(),
        )
    })
}

fn with_stale_markers(ResultSeries { labels, samples }: ResultSeries, steps: Steps) -> Series {
    let mut marked = Vec::with_capacity(samples.len());
    for (position, &(time, value)) in samples.iter().enumerate() {
        marked.push(Sample::new(Timestamp(time), value));
        let next_step = time + steps.interval;
        if next_step <= steps.end && samples.get(position + 1).is_none_or(|next| next.0 > next_step) {
            marked.push(Sample::stale(Timestamp(next_step)));
        }
    }
    let others = Labels::from_iter(labels.iter().filter(|(label, _)| *label != NAME_LABEL));
    Series {
        metric: Metric { name: labels.name().into(), metric_type: MetricType::Untyped },
        label_text: others.to_string().into(),
        samples: marked,
    }
}

struct ReaderSource<'a> {
    reader: RefCell<&'a mut Reader>,
    /// The evaluator's own error has no room for it.
    failure: RefCell<Option<BatchError>>,
}

impl Source for ReaderSource<'_> {
    fn select(
        &self,
        matchers: &[Matcher],
        windows: Windows,
        take: &mut dyn FnMut(Batch) -> Result<(), EvalError>,
    ) -> Result<(), EvalError> {
        let mut demands = Demands { round_from: TimeRange::ALL.end, whole_window: false, samples: u64::MAX };
        let mut reader = self.reader.borrow_mut();
        match reader.select_batches(matchers, windows, &StoreLabels::default(), &mut demands, take) {
            Ok(()) => Ok(()),
            Err(BatchError::Evaluation(error)) => Err(error),
            Err(other) => {
                let error = EvalError::Source(other.to_string());
                self.failure.replace(Some(other));
                Err(error)
            }
        }
    }
}
