//! What the rules do to a query, and an equal query on what is stored.
//! Knows nothing of Grafana, files or sockets.
//!
//! A [`Judge`] takes the *reads* of a query: each selector, with what the query needs of its series. [`needs`]
//! gets them from a parsed query, and [`equal`] asks the judge about others that could take their place.
//!
//! 1. `selector` finds the metrics that a selector may read.
//! 2. `walk` takes each metric through the rules once, and gives every `path` that a series can take. With a
//!    [`Sample`], each path also has the sampled series that take it, summed up by `similar`.
//! 3. `branch` answers questions about the series on one path: from the sample if it has them, else from the rules.
//! 4. `compare` asks those questions, and notes each `effect` on the selector. An effect knows its verdict.
//! 5. `serving` adds what follows from how the job is scraped, `folds` what its budget does, and `judge` puts the
//!    findings together.
//!
//! Every step errs towards reporting a query. `CONTRIBUTING.md` follows one query through them.

mod branch;
mod compare;
mod configured;
mod effect;
pub mod equal;
mod folds;
mod job;
mod judge;
mod metric;
pub mod needs;
mod path;
mod record;
mod sample;
mod scenario;
mod selector;
mod serving;
mod similar;
mod values;
mod verdict;
mod walk;

pub use job::{History, INSTANCE, JOB, Job, TARGET_UP, Targets, is_never_scraped};
pub use judge::{Judge, KnownQueries};
pub use sample::{ListId, Metric, Sample, SampledSeries, listed_values};
pub use serving::{Asker, AsksFor};
pub use verdict::{Finding, Judgement, Verdict};
