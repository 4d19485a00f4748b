//! One fetch of one target, from the request to a staged scrape.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderMap;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::body::Body;
use super::connection::Connection;
use super::context::JobContext;
use super::protocol::BodyFormat;
use super::reader_thread::RunError;
use super::scope::LabelledTarget;
use super::spec::JobSpec;
use super::target_status::TargetRecord;
use crate::engine::{ReadError, StagedScrape, TargetReader, TimeLimit};
use crate::text::printable;

/// What all fetches of a round share.
pub(super) struct FetchContext {
    pub job: Arc<JobContext>,
    pub spec: Arc<JobSpec>,
    /// Passed on to the target, which may be another promprune.
    timeout: Duration,
    /// Read once a round.
    credentials: OnceCell<HeaderMap>,
}

impl FetchContext {
    pub fn new(job: &Arc<JobContext>, spec: &Arc<JobSpec>, timeout: Duration) -> FetchContext {
        FetchContext { job: job.clone(), spec: spec.clone(), timeout, credentials: OnceCell::new() }
    }
}

#[derive(Clone)]
pub(super) enum FetchError {
    TimedOut { after: Duration, doing: &'static str },
    Failed(String),
}

impl FetchError {
    pub fn timed_out(started: Instant, doing: &'static str) -> FetchError {
        FetchError::TimedOut { after: started.elapsed(), doing }
    }

    fn failed(cause: impl fmt::Display) -> FetchError {
        FetchError::Failed(printable(format!("{cause:#}").trim()).into_owned())
    }
}

impl fmt::Display for FetchError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            FetchError::TimedOut { after, doing } => {
                write!(out, "timed out after {:.1}s {doing}", after.as_secs_f64())
            }
            FetchError::Failed(cause) => out.write_str(cause),
        }
    }
}

/// What a scrape loop keeps of one target from round to round, apart from the engine's state.
pub(super) struct Fetcher {
    pub labelled: LabelledTarget,
    record: Arc<TargetRecord>,
    connection: Mutex<Connection>,
}

impl Fetcher {
    pub fn new(labelled: LabelledTarget, job: &JobContext) -> Fetcher {
        Fetcher { record: job.targets.get(&labelled.target), labelled, connection: Mutex::default() }
    }

    /// Does nothing during a fetch.
    pub fn close_connection(&self) {
        if let Ok(mut connection) = self.connection.try_lock() {
            *connection = Connection::default();
        }
    }

    /// `cancel` ends it soon.
    pub async fn fetch(
        &self,
        context: &FetchContext,
        reader: TargetReader,
        cancel: &CancellationToken,
    ) -> Result<StagedScrape, FetchError> {
        let started = Instant::now();
        let Some(mut connection) = cancel.run_until_cancelled(self.connection.lock()).await else {
            return Err(FetchError::timed_out(started, "waiting for the fetch in flight"));
        };
        let reader = reader.with_time_limit(TimeLimit {
            deadline: (started + context.timeout).into_std(),
            last_deadline: (started + context.spec.timeout).into_std(),
            clock: || Instant::now().into_std(),
        });
        let result = self.read(context, &mut connection, reader, cancel, started).await;
        let report = result.as_ref().map(StagedScrape::report);
        connection
            .end_fetch(report.as_ref().ok().map(|report| report.bytes), context.job.fetch_memory.limit());
        self.record.note_fetch(&context.spec.name, started.elapsed(), report.map_err(ToString::to_string));
        result
    }

    async fn read(
        &self,
        context: &FetchContext,
        connection: &mut Connection,
        reader: TargetReader,
        cancel: &CancellationToken,
        started: Instant,
    ) -> Result<StagedScrape, FetchError> {
        let FetchContext { job, spec, .. } = context;
        let timed_out = |doing| FetchError::timed_out(started, doing);

        let credentials = context.credentials.get_or_try_init(|| spec.http.headers());
        let credentials = cancel.run_until_cancelled(credentials).await;
        let credentials = credentials.ok_or_else(|| timed_out("reading the credentials file"))?;
        let credentials = credentials.map_err(FetchError::failed)?.clone();
        let request =
            connection.request(spec, &self.labelled.target, &job.fetch_memory).map_err(FetchError::failed)?;
        let thread = request.thread;
        let small_body_bytes = request.small_body_bytes;

        // The socket belongs to the runtime that opens it. Waiting there for the body to begin takes no thread.
        let timeout = context.timeout;
        let cancelled = cancel.clone();
        let charge = job.fetch_memory.charge(0);
        let body_cancel = cancel.clone();
        let begun = thread.spawn(async move {
            let response = cancelled.run_until_cancelled(request.send(credentials, timeout)).await?;
            let begin = async {
                let (format, response) = BodyFormat::of(response?)?;
                let body =
                    Body::begin(thread, response, body_cancel, charge, format.sent_bytes(small_body_bytes))
                        .await;
                anyhow::Ok(if small_body_bytes > 0 && body.has_arrived() {
                    Begun::Read(Box::new(reader.read(format.decode(body), format.framing)))
                } else {
                    Begun::Coming(format, body, reader)
                })
            };
            Some(begin.await)
        });
        let crashed = || {
            job.note_panic("the fetch of one target failed");
            FetchError::failed("the reader crashed, which is a bug in promprune")
        };
        let begun = begun.await.map_err(|_| crashed())?.ok_or_else(|| timed_out("waiting for an answer"))?;
        let read = match begun.map_err(FetchError::failed)? {
            Begun::Read(read) => *read,
            Begun::Coming(..) if cancel.is_cancelled() => return Err(timed_out("reading the body")),
            Begun::Coming(format, body, reader) => {
                let slice = cancel.run_until_cancelled(thread.wait_for_slice(job.fetch_memory.limit())).await;
                let slice = slice.ok_or_else(|| timed_out("waiting for a free reader"))?;
                let read = move |stall_watch| {
                    reader.read(
                        format.decode(body.on_thread(stall_watch, format.buffer_bytes())),
                        format.framing,
                    )
                };
                slice.run(read).await.map_err(|error| match error {
                    RunError::NoThread(error) => {
                        FetchError::failed(format!("cannot start a thread: {error}"))
                    }
                    RunError::Panicked => crashed(),
                })?
            }
        };
        read.map_err(|error| match error {
            ReadError::Io(error) if error.kind() == std::io::ErrorKind::TimedOut => {
                timed_out("reading the body")
            }
            error => FetchError::Failed(printable(&error.to_string()).into_owned()),
        })
    }
}

/// How far a fetch gets before it needs a time slice on its reader thread.
enum Begun {
    /// A small body is parsed where it arrives, since waiting for a time slice would cost more than that.
    Read(Box<Result<StagedScrape, ReadError>>),
    Coming(BodyFormat, Body, TargetReader),
}
