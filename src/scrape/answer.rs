//! The result of a round, rendered at most once in each encoding however many clients want it.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::engine::{OwnFamily, Snapshot};
use crate::exposition::NameEscaping;
use crate::exposition::gzip;

/// Why there is no answer. The text is for the client and the log alike.
#[derive(Clone, Debug)]
pub enum Failure {
    /// No target could be read.
    Down(String),
    TimedOut(String),
    /// One of the job's limits refuses the request.
    OverLimit(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Plain,
    Gzip,
}

pub struct Answer {
    snapshot: Snapshot,
    own: Vec<OwnFamily>,
    started: Instant,
    plain: OnceCell<Vec<Bytes>>,
    gzip: OnceCell<Vec<Bytes>>,
}

impl Answer {
    pub(super) fn new(snapshot: Snapshot, own: Vec<OwnFamily>, started: Instant) -> Answer {
        Answer { snapshot, own, started, plain: OnceCell::new(), gzip: OnceCell::new() }
    }

    /// The time since its fetches began.
    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// The body in pieces that are shared among clients, and freed once the last has sent them.
    pub async fn body(self: Arc<Self>, encoding: Encoding) -> io::Result<Vec<Bytes>> {
        // A task of its own, so that a client that hangs up does not waste the work for the others.
        let shared = tokio::spawn(async move {
            let cell = if encoding == Encoding::Gzip { &self.gzip } else { &self.plain };
            let answer = self.clone();
            let render =
                || async move { tokio::task::spawn_blocking(move || answer.render(encoding)).await? };
            cell.get_or_try_init(render).await.cloned()
        });
        shared.await?
    }

    fn render(&self, encoding: Encoding) -> io::Result<Vec<Bytes>> {
        let mut pieces = Pieces::default();
        match encoding {
            Encoding::Plain => self.snapshot.write_with(&self.own, NameEscaping::Underscores, &mut pieces)?,
            Encoding::Gzip => {
                let mut encoder = gzip(&mut pieces);
                self.snapshot.write_with(&self.own, NameEscaping::Underscores, &mut encoder)?;
                encoder.finish()?;
            }
        }
        Ok(pieces.0.into_iter().map(Bytes::from).collect())
    }
}

/// A buffer that grows without moving what it holds, and so never needs twice its size.
#[derive(Default)]
struct Pieces(Vec<Vec<u8>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Below the size at which malloc maps and unmaps pages for each piece.
        const PIECE: usize = 120 * 1024;
        if self.0.last().is_none_or(|piece| piece.len() == PIECE) {
            self.0.push(Vec::with_capacity(PIECE));
        }
        let last = self.0.len() - 1;
        let taken = bytes.len().min(PIECE - self.0[last].len());
        self.0[last].extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
