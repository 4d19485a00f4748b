//! A response's body as a blocking `BufRead` over the HTTP client's own buffers.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};
use reqwest::Response;
use tokio_util::sync::CancellationToken;

use super::reader_thread::{ReaderThread, StallWatch};
use crate::config::http::cause;
use crate::memory::Charge;

/// Brokers send HTTP chunks as small as 4 kB. Gathering them spares a system call for each.
const BATCH_BYTES: usize = 128 * 1024;
const BATCH_CHUNKS: usize = 1024;
const FIRST_BYTES: usize = 4096;

/// The stack of the thread that reads, and the most that a batch and the HTTP client's buffer hold.
const STACK_BYTES: usize = 64 << 10;
const MAX_BUFFERED_BYTES: usize = 640 << 10;

pub(super) struct Body {
    thread: &'static ReaderThread,
    /// None of them is empty.
    chunks: VecDeque<Bytes>,
    rest: Rest,
}

enum Rest {
    Coming(Box<Incoming>),
    Ended,
    /// Kept, so that a second read cannot take a failure for the end of the body.
    Failed(io::ErrorKind, String),
}

struct Incoming {
    response: Response,
    cancel: CancellationToken,
    /// Set once the body has a thread.
    stall_watch: Option<StallWatch>,
    /// The bytes that the reader holds whatever the size of the body.
    overhead: usize,
    received: usize,
    charge: Charge,
}

impl Body {
    /// Waits for the body to begin, or for all of it if it is shorter than `wanted_bytes`. Call it on the runtime
    /// of `thread`.
    pub async fn begin(
        thread: &'static ReaderThread,
        response: Response,
        cancel: CancellationToken,
        charge: Charge,
        wanted_bytes: usize,
    ) -> Body {
        let incoming =
            Box::new(Incoming { response, cancel, stall_watch: None, overhead: 0, received: 0, charge });
        let (rest, chunks) = incoming.receive(VecDeque::new(), FIRST_BYTES.max(wanted_bytes)).await;
        Body { thread, chunks, rest }
    }

    /// Whether it can be read without waiting.
    pub fn has_arrived(&self) -> bool {
        !matches!(self.rest, Rest::Coming(_))
    }

    /// Says that the body now takes up a thread, and a decoder with buffers of this size.
    pub fn on_thread(mut self, stall_watch: StallWatch, decoder_bytes: usize) -> Body {
        if let Rest::Coming(incoming) = &mut self.rest {
            incoming.stall_watch = Some(stall_watch);
            incoming.overhead = STACK_BYTES + decoder_bytes;
            incoming.update_charge();
        }
        self
    }

    fn refill(&mut self) {
        self.rest = match std::mem::replace(&mut self.rest, Rest::Ended) {
            Rest::Coming(incoming) => {
                // As a task, it alternates with the connection's own task without waking this thread.
                let batch =
                    self.thread.spawn(incoming.receive(std::mem::take(&mut self.chunks), BATCH_BYTES));
                match self.thread.block_on(batch) {
                    Ok((rest, chunks)) => {
                        self.chunks = chunks;
                        rest
                    }
                    Err(panic) => Rest::Failed(io::ErrorKind::Other, panic.to_string()),
                }
            }
            over => over,
        };
    }
}

impl Incoming {
    async fn receive(
        mut self: Box<Self>,
        mut chunks: VecDeque<Bytes>,
        wanted: usize,
    ) -> (Rest, VecDeque<Bytes>) {
        let Incoming { response, cancel, stall_watch, received, .. } = &mut *self;
        let gather = async {
            let enough = *received + wanted;
            while *received < enough && chunks.len() < BATCH_CHUNKS {
                let Some(chunk) = response.chunk().await? else { return Ok(false) };
                *received += chunk.len();
                chunks.extend(Some(chunk).filter(|chunk| !chunk.is_empty()));
            }
            Ok(true)
        };
        let crowded_out = async {
            match stall_watch {
                Some(watch) => watch.must_give_way().await,
                None => std::future::pending().await,
            }
        };
        let failed = |cause| Err(Rest::Failed(io::ErrorKind::Other, cause));
        let goes_on = tokio::select! {
            biased;
            () = cancel.cancelled() => {
                Err(Rest::Failed(io::ErrorKind::TimedOut, "timed out in the middle of the body".to_owned()))
            }
            more = gather => match more {
                Ok(true) => Ok(()),
                Ok(false) => Err(Rest::Ended),
                Err(error) => failed(format!("the body was cut short: {}", cause(error))),
            },
            limit = crowded_out => failed(format!("the body stalled while the process was near {limit}")),
        };
        self.update_charge();
        (goes_on.map_or_else(|over| over, |()| Rest::Coming(self)), chunks)
    }

    fn update_charge(&mut self) {
        self.charge.resize(self.overhead + self.received.saturating_mul(2).min(MAX_BUFFERED_BYTES));
    }
}

impl BufRead for Body {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunks.is_empty() {
            self.refill();
        }
        match (self.chunks.front(), &self.rest) {
            (Some(chunk), _) => Ok(chunk),
            (None, Rest::Failed(kind, cause)) => Err(io::Error::new(*kind, cause.clone())),
            (None, _) => Ok(&[]),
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
