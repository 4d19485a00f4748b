//! What replicas write in their Lease. Releases that run side by side during an upgrade all read it.

use std::net::SocketAddr;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

/// A replica that has fallen off the end of the list adds itself again.
const MAX_MEMBERS: usize = 32;

/// The Ed25519 public key that a replica makes when it starts. It is the identity of that one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) struct Key(pub [u8; 32]);

impl From<Key> for String {
    fn from(key: Key) -> String {
        BASE64_STANDARD.encode(key.0)
    }
}

impl TryFrom<String> for Key {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Key, Self::Error> {
        let bytes = BASE64_STANDARD.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Key).ok_or("expected 32 bytes in base64")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Peer {
    pub key: Key,
    pub address: SocketAddr,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    /// `None` in a new Lease.
    pub holder: Option<Peer>,
    /// Rises with each write of a holder, which shows the others that it lives.
    pub renewals: u64,
    /// The holder has given its last response, and has a checkpoint for whoever takes the lease from it.
    pub released: bool,
    /// The replica whose checkpoint the holder may use. The holder clears it once it is done with that.
    pub predecessor: Option<Peer>,
    /// The newest first. To be here proves the right to update the Lease, which is what makes a replica.
    pub members: Vec<Key>,
}

impl Record {
    pub fn joined_by(&self, member: Key) -> Record {
        let mut record = self.clone();
        if !record.members.contains(&member) {
            record.members.insert(0, member);
            record.members.truncate(MAX_MEMBERS);
        }
        record
    }

    pub fn taken_by(&self, successor: Peer) -> Record {
        Record {
            holder: Some(successor),
            released: false,
            predecessor: if self.released { self.holder } else { None },
            ..self.joined_by(successor.key).renewed()
        }
    }

    pub fn renewed(&self) -> Record {
        Record { renewals: self.renewals.wrapping_add(1), ..self.clone() }
    }
}

/// A record as the API server holds it.
#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub record: Record,
    /// Differs in a Lease that was deleted and created again.
    pub uid: Arc<str>,
    /// An update succeeds only while this is still the Lease's version.
    pub version: Arc<str>,
}
