//! The result of a round, which all of its clients share.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::time::Instant;

use super::render::{Rendered, Rendering};
use crate::engine::{self, OwnFamily, Snapshot};
use crate::exposition::{NameEscaping, gzip};
use crate::memory::{Account, Charge};
use crate::sync::lock;

pub(super) type Outcome = Result<Arc<Response>, Failure>;

/// Why there is no response. The text is for the client and the log alike.
#[derive(Clone, Debug)]
pub enum Failure {
    /// No target could be read.
    Down(String),
    TimedOut(String),
    /// A limit of the job or of the process refuses the request.
    OverLimit(String),
}

/// How a client wants the response written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub encoding: Encoding,
    pub escaping: NameEscaping,
    /// False on a replica that cannot prove that it holds the lease.
    pub merged_counters: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Plain,
    Gzip,
}

pub struct Response {
    snapshot: Snapshot,
    own: Vec<OwnFamily>,
    started: Instant,
    memory: Account,
    snapshot_charge: OnceLock<Charge>,
    renderings: Mutex<HashMap<Format, Rendering>>,
}

impl Response {
    pub(super) fn new(
        snapshot: Snapshot,
        own: Vec<OwnFamily>,
        started: Instant,
        memory: Account,
    ) -> Response {
        Response {
            snapshot,
            own,
            started,
            memory,
            snapshot_charge: OnceLock::new(),
            renderings: Mutex::default(),
        }
    }

    /// For a response that slow clients keep after its engine has made the next.
    pub(super) fn charge_snapshot(&self) {
        self.snapshot_charge.get_or_init(|| self.memory.charge(self.snapshot.bytes()));
    }

    /// The time since its fetches began.
    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    pub async fn render(self: Arc<Self>, format: Format) -> Result<Rendered, Failure> {
        let rendering = lock(&self.renderings).entry(format).or_default().clone();
        let memory = self.memory.clone();
        rendering.get(&memory, move |out| self.write(format, out)).await.map_err(Failure::OverLimit)
    }

    fn write(&self, format: Format, mut out: &mut dyn Write) -> io::Result<()> {
        let text = engine::Format { escaping: format.escaping, merged_counters: format.merged_counters };
        match format.encoding {
            Encoding::Plain => self.snapshot.write_with(&self.own, text, &mut out),
            Encoding::Gzip => {
                let mut encoder = gzip(out);
                self.snapshot.write_with(&self.own, text, &mut encoder)?;
                encoder.finish().map(drop)
            }
        }
    }
}
