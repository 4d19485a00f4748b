//! What replicas say to each other.

use std::fmt;
use std::sync::Arc;

use anyhow::bail;
use bytes::Bytes;
use promprune::history::{Peer, PeerRequest};
use serde_json::{Value, json};

use super::rig::{Replica, minutes};

/// Gives one listing, and no file.
struct Recording(Value);

impl fmt::Display for Recording {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the fixture")
    }
}

impl Peer for Recording {
    fn ask(&self, request: PeerRequest) -> anyhow::Result<Option<Bytes>> {
        match serde_json::to_value(request)?["question"].get("list") {
            Some(_) => Ok(Some(self.0.to_string().into())),
            None => bail!("it has no files"),
        }
    }

    fn may_be_holder(&self) -> bool {
        false
    }
}

#[test]
fn version_1_is_spoken_and_understood() {
    let fixture: Value = serde_json::from_str(include_str!("../../fixtures/history/peers-1.json")).unwrap();
    let replica = Replica::new();
    let mut responses = Vec::new();
    for written in fixture["requests"].as_array().unwrap() {
        let request: PeerRequest = serde_json::from_value(written.clone()).unwrap();
        assert_eq!(&serde_json::to_value(&request).unwrap(), written);
        responses.push(replica.rig.history.answer_peer(request, true).unwrap());
    }
    let listing: Value = serde_json::from_slice(responses[0].as_ref().unwrap()).unwrap();
    assert!(fixture["listing"].as_object().unwrap().keys().all(|key| listing.get(key).is_some()));

    replica.rig.history.peers().follow(&[Arc::new(Recording(fixture["listing"].clone()))]).unwrap();
    assert!(replica.query(minutes(0, 1)).unwrap_err().contains("still copying"));
    assert!(replica.query(minutes(4, 5)).unwrap().1[0].contains("converting its files of format 1"));
}

#[test]
fn a_peer_reads_nothing_but_pieces_of_blocks_and_of_rules() {
    let mut replica = Replica::new();
    replica.record([0]);
    std::fs::write(replica.rig.state_dir.path().join("checkpoint"), "secret").unwrap();
    let block = replica.blocks()[0].file_name().unwrap().to_str().unwrap().to_owned();
    let ask = |question: &str, name: &str, start: u64, end: u64| {
        let request = json!({"job": "a", "question": {question: {"name": name, "range": {"start": start, "end": end}}}});
        replica
            .rig
            .history
            .answer_peer(serde_json::from_value(request).unwrap(), true)
            .map_err(|error| error.to_string())
    };
    assert_eq!(ask("read_block", &block, 0, 4), Ok(Some("PAR1".into())));
    assert_eq!(ask("read_block", "1-1-1-all-0000000000000000.parquet", 0, 4), Ok(None));
    for (question, name, start, end, cause) in [
        ("read_block", "../../checkpoint", 0, 6, "not the name of a block"),
        ("read_block", &format!("../a/{block}"), 0, 4, "not the name of a block"),
        ("read_rules", "../../../checkpoint", 0, 6, "no file of rules"),
        ("read_block", &block, 0, u64::MAX, "the file has only"),
        ("read_block", &block, 4, 0, "the file has only"),
        ("read_rules", "1-9000000-0000000000000000.json", 0, 9_000_000, "too large"),
    ] {
        assert!(ask(question, name, start, end).unwrap_err().contains(cause), "{name}");
    }
}
