//! Format 3: a list of records, each in postcard's encoding. Format 2 is the same, without the budget's records.
//!
//! Postcard stores no names, so the order and the types of the fields and the variants here are the format. A
//! change to any of them is a new format, in a new file. This file uses no type of the engine.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::rules::Fold;

/// Rounds are numbered from 1.
pub type Round = u32;
/// Counts the `Labels` records, from 0.
pub type LabelsPosition = u32;

#[derive(Serialize, Deserialize)]
pub enum Record {
    End,
    Timeline(Timeline),
    /// Starts the members of one name of one target. `round` is the last that had the name.
    Members {
        address: String,
        name: String,
        round: Round,
    },
    /// A member of that round, in the order of the body.
    Present {
        fingerprint: u64,
        value: f64,
    },
    Absent {
        fingerprint: u64,
        value: f64,
        round: Round,
    },
    /// Starts the resets of one histogram family of one target.
    Resets {
        address: String,
        family: String,
    },
    Reset {
        fingerprint: u64,
        round: Round,
    },
    CounterType(CounterType),
    /// `{name="value",…}`, or empty.
    Labels(String),
    /// Starts the totals of one output name.
    Totals {
        name: String,
    },
    Total {
        labels: LabelsPosition,
        value: f64,
        last_member: Round,
        last_served: Option<Round>,
    },
    /// For a total that has come before.
    CatchUp(CatchUp),
    Collision {
        labels: LabelsPosition,
        round: Round,
    },
    Selection(Selection),
    Budget {
        rules_hash: u64,
        targets: u64,
        size_when_chosen: u64,
        protected_hash: u64,
    },
    /// Times are in seconds, here and below.
    Fold {
        fold: Fold,
        room_since: Option<u32>,
        is_lifted: bool,
    },
    /// Starts the series of one output name that the budget counts.
    ServedName {
        name: String,
    },
    /// Those that have not left are in the order of the output.
    Served {
        labels: LabelsPosition,
        since: u32,
        left_at: Option<u32>,
    },
}

/// Times count from the first round.
#[derive(Serialize, Deserialize)]
pub struct Timeline {
    pub taken_at: Duration,
    pub last_round: Round,
    pub last_round_at: Option<Duration>,
    pub recent_rounds: Vec<(Round, Duration)>,
    pub longest_interval: Duration,
    pub interval_confirmed_at: Option<Duration>,
    pub last_gap: Option<Duration>,
    pub last_gap_at: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct CounterType {
    pub name: String,
    pub kind: Kind,
    pub part: Part,
    /// The hash of each target's address, and when it last declared the type.
    pub targets: Vec<(u64, Duration)>,
    pub round: Round,
    pub last_seen: Round,
}

#[derive(Serialize, Deserialize)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
    Summary,
    Untyped,
}

#[derive(Serialize, Deserialize)]
pub enum Part {
    Whole,
    Bucket,
    Sum,
    Count,
}

/// A series that shows `served`, and owes the rest of its total. Times are in seconds, and rates per second.
#[derive(Serialize, Deserialize)]
pub struct CatchUp {
    pub labels: LabelsPosition,
    pub served: f64,
    pub other: Option<LabelsPosition>,
    pub owed_since: u32,
    pub last_increase_at: u32,
    pub gap_seconds: f32,
    pub least_rate: f32,
    pub period_start: u32,
    pub returns_in_period: u8,
    pub counted_in_period: f32,
    pub flapping_rate: f32,
    pub members_at_return: u32,
}

/// What one `top` has chosen.
#[derive(Serialize, Deserialize)]
pub struct Selection {
    pub count: u64,
    pub of: String,
    pub rank_by: Vec<String>,
    pub fold: Vec<String>,
    /// Each value with its peak in each ranking.
    pub named: Vec<(String, Vec<f64>)>,
    pub rounds_in_top: Vec<(String, u8)>,
}
