//! A response's body as a blocking `BufRead` over the HTTP client's own buffers.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::time::Duration;

use bytes::{Buf, Bytes};
use reqwest::Response;
use tokio::sync::watch;

use super::lane::Lane;
use crate::config::http::cause;

/// Brokers send HTTP chunks as small as 4 kB. Gathering them spares a system call for each.
const BATCH_BYTES: usize = 128 * 1024;
const BATCH_CHUNKS: usize = 1024;
const FIRST_BYTES: usize = 4096;

/// When to stop waiting for a body.
#[derive(Clone)]
pub(super) enum Patience {
    /// Until the channel's sender is dropped.
    Until(watch::Receiver<()>),
    /// This long for each batch.
    Each(Duration),
}

impl Patience {
    pub async fn runs_out(&mut self) {
        match self {
            Patience::Until(cancel) => while cancel.changed().await.is_ok() {},
            Patience::Each(duration) => tokio::time::sleep(*duration).await,
        }
    }
}

pub(super) struct Body {
    lane: &'static Lane,
    /// None of them is empty.
    chunks: VecDeque<Bytes>,
    rest: Rest,
}

enum Rest {
    Coming(Box<(Response, Patience)>),
    Ended,
    /// Kept, so that a second read cannot take a failure for the end of the body.
    Failed(io::ErrorKind, String),
}

impl Body {
    /// Waits for the body to begin. A target that sends its head at once and then thinks takes no thread.
    pub async fn begin(lane: &'static Lane, response: Response, patience: Patience) -> Body {
        let mut body =
            Body { lane, chunks: VecDeque::new(), rest: Rest::Coming(Box::new((response, patience))) };
        body.refill(FIRST_BYTES).await;
        body
    }

    /// Nothing more will come, and not because the body is whole.
    fn failure(&self) -> Option<io::Error> {
        let Rest::Failed(kind, cause) = &self.rest else { return None };
        Some(io::Error::new(*kind, cause.clone()))
    }

    async fn refill(&mut self, wanted: usize) {
        (self.rest, self.chunks) =
            match (std::mem::replace(&mut self.rest, Rest::Ended), std::mem::take(&mut self.chunks)) {
                (Rest::Coming(coming), chunks) => {
                    let batch = self.lane.runtime.spawn(receive(coming, chunks, wanted)).await;
                    batch.unwrap_or_else(|panic| {
                        (Rest::Failed(io::ErrorKind::Other, panic.to_string()), VecDeque::new())
                    })
                }
                over => over,
            };
    }
}

async fn receive(
    mut coming: Box<(Response, Patience)>,
    mut chunks: VecDeque<Bytes>,
    wanted: usize,
) -> (Rest, VecDeque<Bytes>) {
    let (response, patience) = &mut *coming;
    let gather = async {
        let mut bytes = 0;
        while bytes < wanted && chunks.len() < BATCH_CHUNKS {
            let Some(chunk) = response.chunk().await? else { return Ok(false) };
            bytes += chunk.len();
            chunks.extend(Some(chunk).filter(|chunk| !chunk.is_empty()));
        }
        Ok(true)
    };
    let more = tokio::select! {
        biased;
        () = patience.runs_out() => None,
        more = gather => Some(more),
    };
    let rest = match more {
        Some(Ok(true)) => Rest::Coming(coming),
        Some(Ok(false)) => Rest::Ended,
        Some(Err(error)) => {
            Rest::Failed(io::ErrorKind::Other, format!("the body was cut short: {}", cause(error)))
        }
        None => Rest::Failed(io::ErrorKind::TimedOut, "timed out in the middle of the body".to_owned()),
    };
    (rest, chunks)
}

impl BufRead for Body {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunks.is_empty() {
            self.lane.runtime.block_on(self.refill(BATCH_BYTES));
        }
        match self.chunks.front() {
            Some(chunk) => Ok(chunk),
            None => self.failure().map_or(Ok(&[]), Err),
        }
    }

    fn consume(&mut self, amount: usize) {
        match self.chunks.front_mut() {
            Some(chunk) if amount < chunk.len() => chunk.advance(amount),
            _ => drop(self.chunks.pop_front()),
        }
    }
}

impl Read for Body {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(out)?;
        self.consume(amount);
        Ok(amount)
    }
}
