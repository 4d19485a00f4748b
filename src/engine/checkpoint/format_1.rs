//! Format 1, which is only read: one nested value in postcard's encoding. It is taken apart into today's records.
//!
//! The order of the reads and the types here are the format, and never change.

use std::io::Read;
use std::time::Duration;

use serde::Deserialize;

use super::encoding::{DecodeError, Decoder};
use super::format_3::{self, Record};

#[derive(Deserialize)]
struct Timeline {
    last_round: u32,
    last_round_at: Option<Duration>,
    recent_rounds: Vec<(u32, Duration)>,
    longest_interval: Duration,
    interval_confirmed_at: Option<Duration>,
    last_gap: Option<Duration>,
    last_gap_at: Duration,
    taken_at: Duration,
}

#[derive(Deserialize)]
struct CounterType {
    name: String,
    kind: Kind,
    part: Part,
    targets: Vec<(u64, Duration)>,
    round: u32,
    last_seen: u32,
}

#[derive(Deserialize)]
enum Kind {
    Counter,
    Gauge,
    Histogram,
    Summary,
    Untyped,
}

#[derive(Deserialize)]
enum Part {
    Whole,
    Bucket,
    Sum,
    Count,
}

#[derive(Deserialize)]
struct Selection {
    count: u64,
    of: String,
    rank_by: Vec<String>,
    fold: Vec<String>,
    named: Vec<(String, Vec<f64>)>,
    rounds_in_top: Vec<(String, u8)>,
}

type Apply<'a> = &'a mut dyn FnMut(Record) -> Result<(), DecodeError>;

pub fn read(input: &mut Decoder<impl Read>, apply: Apply) -> Result<(), DecodeError> {
    apply(input.take::<Timeline>()?.into())?;
    input.for_each(|input| read_target(input, apply))?;
    input.for_each(|input| apply(input.take::<CounterType>()?.into()))?;
    input.for_each(|input| apply(Record::Labels(input.take()?)))?;
    input.for_each(|input| read_totals(input, apply))?;
    input.for_each(|input| apply(input.take::<Selection>()?.into()))
}

fn read_target(input: &mut Decoder<impl Read>, apply: Apply) -> Result<(), DecodeError> {
    let address: String = input.take()?;
    input.for_each(|input| {
        let name: String = input.take()?;
        let members = |round| Record::Members { address: address.clone(), name: name.clone(), round };
        // The round comes only after its members.
        apply(members(0))?;
        input
            .for_each(|input| apply(Record::Present { fingerprint: input.take()?, value: input.take()? }))?;
        apply(members(input.take()?))?;
        input.for_each(|input| {
            apply(Record::Absent { fingerprint: input.take()?, value: input.take()?, round: input.take()? })
        })
    })?;
    input.for_each(|input| {
        apply(Record::Resets { address: address.clone(), family: input.take()? })?;
        input.for_each(|input| apply(Record::Reset { fingerprint: input.take()?, round: input.take()? }))
    })
}

fn read_totals(input: &mut Decoder<impl Read>, apply: Apply) -> Result<(), DecodeError> {
    apply(Record::Totals { name: input.take()? })?;
    input.for_each(|input| {
        apply(Record::Total {
            labels: input.take()?,
            value: input.take()?,
            last_member: input.take()?,
            last_served: input.take()?,
        })
    })?;
    input.for_each(|input| apply(Record::Collision { labels: input.take()?, round: input.take()? }))
}

impl From<Timeline> for Record {
    fn from(old: Timeline) -> Record {
        Record::Timeline(format_3::Timeline {
            taken_at: old.taken_at,
            last_round: old.last_round,
            last_round_at: old.last_round_at,
            recent_rounds: old.recent_rounds,
            longest_interval: old.longest_interval,
            interval_confirmed_at: old.interval_confirmed_at,
            last_gap: old.last_gap,
            last_gap_at: old.last_gap_at,
        })
    }
}

impl From<CounterType> for Record {
    fn from(CounterType { name, kind, part, targets, round, last_seen }: CounterType) -> Record {
        let kind = match kind {
            Kind::Counter => format_3::Kind::Counter,
            Kind::Gauge => format_3::Kind::Gauge,
            Kind::Histogram => format_3::Kind::Histogram,
            Kind::Summary => format_3::Kind::Summary,
            Kind::Untyped => format_3::Kind::Untyped,
        };
        let part = match part {
            Part::Whole => format_3::Part::Whole,
            Part::Bucket => format_3::Part::Bucket,
            Part::Sum => format_3::Part::Sum,
            Part::Count => format_3::Part::Count,
        };
        Record::CounterType(format_3::CounterType { name, kind, part, targets, round, last_seen })
    }
}

impl From<Selection> for Record {
    fn from(Selection { count, of, rank_by, fold, named, rounds_in_top }: Selection) -> Record {
        Record::Selection(format_3::Selection { count, of, rank_by, fold, named, rounds_in_top })
    }
}
