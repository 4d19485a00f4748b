//! A replica's history, and the way to it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use anyhow::ensure;
use bytes::Bytes;
use promprune::history::{
    History, MAX_PEER_RESPONSE_BYTES, Peer, PeerRequest, PeersStatus, Query, TimeRange, Timestamp,
};

use crate::support::eventually;
use crate::support::recorded::{MINUTE, Rig, Samples, block_name, files, samples, settings};

pub struct Wire {
    to: Arc<History>,
    pub is_cut: AtomicBool,
    pub is_to_holder: AtomicBool,
    pub refuses_blocks: AtomicBool,
    /// Requests for a part of a block.
    reads: AtomicUsize,
}

impl Wire {
    pub fn reads(&self) -> usize {
        self.reads.load(SeqCst)
    }
}

impl fmt::Display for Wire {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the other replica")
    }
}

impl Peer for Wire {
    fn ask(&self, request: PeerRequest) -> anyhow::Result<Option<Bytes>> {
        ensure!(!self.is_cut.load(SeqCst), "the wire is cut");
        let request = serde_json::to_value(&request)?;
        if request["question"].get("read_block").is_some() {
            ensure!(!self.refuses_blocks.load(SeqCst), "not now");
            self.reads.fetch_add(1, SeqCst);
        }
        let response = self.to.answer_peer(serde_json::from_value(request)?, true)?;
        assert!(response.as_ref().is_none_or(|body| body.len() <= MAX_PEER_RESPONSE_BYTES));
        Ok(response)
    }

    fn may_be_holder(&self) -> bool {
        self.is_to_holder.load(SeqCst)
    }
}

pub struct Replica {
    pub rig: Rig,
}

impl Replica {
    pub fn new() -> Replica {
        Replica { rig: Rig::new(settings()) }
    }

    pub fn wire(&self) -> Arc<Wire> {
        Arc::new(Wire {
            to: self.rig.history.clone(),
            is_cut: false.into(),
            is_to_holder: false.into(),
            refuses_blocks: false.into(),
            reads: 0.into(),
        })
    }

    pub fn follow(&self, wires: &[&Arc<Wire>]) {
        let peers = Vec::from_iter(wires.iter().map(|&wire| wire.clone() as Arc<dyn Peer>));
        self.rig.history.peers().follow(&peers).unwrap();
    }

    pub fn record(&mut self, minutes: impl IntoIterator<Item = u32>) {
        for minute in minutes {
            self.rig
                .record(at(minute), &[("a", Some(&format!("m{{topic=\"t{}\"}} {minute}\n", minute % 3)))]);
        }
        self.rig.wait_for_compaction();
    }

    /// The samples and the warnings, or the refusal.
    pub fn query(&self, range: TimeRange) -> Result<(Samples, Vec<String>), String> {
        let read = self.rig.history.read(move |reader| {
            let all = reader.select(&Query::new("*", range)?)?;
            Ok((samples(&all), reader.warnings()))
        });
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(read).map_err(|error| error.to_string())
    }

    /// Demands that the minutes from 0 to `last` have no gap.
    #[track_caller]
    pub fn whole(&self, last: u32) -> Samples {
        let (samples, warnings) = self.query(minutes(0, last)).unwrap();
        assert_eq!(warnings, [""; 0]);
        samples
    }

    pub fn wait_for_the_past(&self) {
        eventually("the past is copied", || self.rig.history.peers().awaited().is_none());
    }

    pub fn status(&self) -> PeersStatus {
        self.rig.history.status().peers.unwrap()
    }

    pub fn blocks(&self) -> Vec<PathBuf> {
        files(&self.rig.directory()).into_iter().filter(|path| block_name(path).is_some()).collect()
    }
}

pub fn at(minute: u32) -> Timestamp {
    Timestamp(1_700_000_000_000) + MINUTE * minute
}

pub fn minutes(first: u32, last: u32) -> TimeRange {
    TimeRange { start: at(first), end: at(last) }
}

pub fn recorded_alone(last: u32) -> Samples {
    let mut alone = Replica::new();
    alone.record(0..=last);
    alone.whole(last)
}

pub fn damage(path: &Path) {
    let mut bytes = std::fs::read(path).unwrap();
    bytes[4..200].fill(0xff);
    std::fs::write(path, bytes).unwrap();
}
