//! One target of one view: its connection, its engine state, and one fetch into that state.

use std::sync::Arc;

use tokio::time::Instant;

use super::body::Patience;
use super::connection::Connection;
use super::spec::JobSpec;
use super::status::TargetState;
use super::target::Target;
use crate::engine::{ReadError, ReadReport, StagedScrape, TargetReader};
use crate::model::Labels;
use crate::text::printable;

/// What all fetches of a round share.
#[derive(Clone)]
pub(super) struct Order {
    pub spec: Arc<JobSpec>,
    /// Passed on to the target, which may be another promprune.
    pub deadline: Instant,
    pub patience: Patience,
}

pub(super) enum FetchError {
    TimedOut(&'static str),
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for FetchError {
    fn from(error: E) -> FetchError {
        FetchError::Failed(error.into())
    }
}

/// How a fetch ended.
pub(super) enum Fetched {
    Read(ReadReport),
    Failed { cause: String, timed_out: bool },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub target: Target,
    pub labels: Labels<'static>,
    pub honor_labels: bool,
}

pub(super) struct Fetcher {
    pub identity: Identity,
    state: Arc<TargetState>,
    connection: Connection,
}

impl Fetcher {
    pub fn new(identity: Identity, state: Arc<TargetState>) -> Fetcher {
        Fetcher { identity, state, connection: Connection::default() }
    }

    /// Stages the target's scrape. Returns soon after the order's patience runs out.
    pub async fn fetch(&mut self, mut order: Order, reader: TargetReader) -> (Fetched, Option<StagedScrape>) {
        let started = Instant::now();
        let outcome = self.try_fetch(&mut order, reader).await;
        let duration = started.elapsed();
        let fetched = match &outcome {
            Ok(staged) => Fetched::Read(staged.report()),
            Err(FetchError::TimedOut(doing)) => {
                let cause = format!("timed out after {:.1}s {doing}", duration.as_secs_f64());
                Fetched::Failed { cause, timed_out: true }
            }
            Err(FetchError::Failed(error)) => Fetched::Failed {
                cause: printable(format!("{error:#}").trim()).to_string(),
                timed_out: false,
            },
        };
        let staged = outcome.ok();
        let outcome = match &fetched {
            Fetched::Read(report) => Ok(report),
            Fetched::Failed { cause, .. } => Err(cause.as_str()),
        };
        self.state.record(&order.spec.name, duration, outcome);
        self.connection.release(outcome.ok().map(|report| report.bytes));
        (fetched, staged)
    }

    async fn try_fetch(
        &mut self,
        order: &mut Order,
        reader: TargetReader,
    ) -> Result<StagedScrape, FetchError> {
        let state = self.state.clone();
        let patience = &mut order.patience;
        let _only_one = unless(patience, "waiting for another fetch of it", state.in_flight.lock()).await?;

        let lane = self.connection.lane()?;
        let answering = self.connection.open(&order.spec, &self.identity.target, order.deadline);
        let opened = unless(patience, "waiting for an answer", answering).await??;

        let framing = opened.framing;
        let beginning = opened.begin(lane, patience.clone());
        let open = unless(patience, "reading the body", beginning).await?;
        let turn = unless(patience, "waiting for a free reader", lane.turn()).await?;
        let Some(staged) = turn.run(move || reader.read(open(), framing)).await else {
            return Err(anyhow::anyhow!("the reader crashed, which is a bug in promprune").into());
        };
        staged.map_err(|error| match error {
            ReadError::Io(error) if error.kind() == std::io::ErrorKind::TimedOut => {
                FetchError::TimedOut("reading the body")
            }
            error => anyhow::anyhow!("{error}").into(),
        })
    }
}

async fn unless<T>(
    patience: &mut Patience,
    doing: &'static str,
    work: impl Future<Output = T>,
) -> Result<T, FetchError> {
    tokio::select! {
        biased;
        () = patience.runs_out() => Err(FetchError::TimedOut(doing)),
        done = work => Ok(done),
    }
}
