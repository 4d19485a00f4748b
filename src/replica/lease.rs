//! Reads and writes the replicas' record in a Kubernetes Lease.
//!
//! The record is an annotation. The Lease's own fields mirror it, so that `kubectl get lease` shows the holder.
//! The members' addresses are in a second annotation, which release 0.2 leaves as it is. It would drop them from the record.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::PostParams;

use super::election::{Call, LEASE_DURATION, Reply};
use super::record::{Peer, Record, Stored};
use crate::config::kubernetes::{ApiServer, explain};
use crate::sync::lock;

const ANNOTATION: &str = "promprune/replicas";
const ADDRESSES_ANNOTATION: &str = "promprune/addresses";
const TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct LeaseClient {
    server: ApiServer,
    namespace: String,
    name: String,
    /// How this replica appears as `holderIdentity`.
    identity: String,
    me: Peer,
    /// An update starts from this, so that it keeps what others have added to the Lease.
    last_seen: Mutex<Lease>,
}

impl LeaseClient {
    pub fn new(
        server: ApiServer,
        namespace: String,
        name: String,
        identity: String,
        me: Peer,
    ) -> LeaseClient {
        LeaseClient { server, namespace, name, identity, me, last_seen: Mutex::default() }
    }

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The members whose address the Lease had when it was last read.
    pub fn listed_peers(&self) -> Vec<Peer> {
        read_addresses(&lock(&self.last_seen))
    }

    /// An error names the verb and the resource.
    pub async fn call(&self, call: Call) -> anyhow::Result<Reply> {
        let verb = match call {
            Call::Get => "get",
            Call::Create(_) => "create",
            Call::Update(_) => "update",
        };
        let reply = tokio::time::timeout(TIMEOUT, self.send(call)).await;
        let reply = reply.unwrap_or_else(|_| Err(anyhow!("timed out")));
        reply.inspect_err(|_| self.server.reconnect()).with_context(|| format!("cannot {verb} leases"))
    }

    async fn send(&self, call: Call) -> anyhow::Result<Reply> {
        let api: Api<Lease> = Api::namespaced(self.server.client().await?, &self.namespace);
        let result = match &call {
            Call::Get => api.get(&self.name).await,
            Call::Create(record) => {
                api.create(&PostParams::default(), &self.write(Lease::default(), record)?).await
            }
            Call::Update(stored) => {
                let mut lease = lock(&self.last_seen).clone();
                lease.metadata.resource_version = Some(stored.version.to_string());
                // Without it, the update of a Lease that has been deleted would create one.
                lease.metadata.uid = Some(stored.uid.to_string());
                api.replace(&self.name, &PostParams::default(), &self.write(lease, &stored.record)?).await
            }
        };
        match (result, call) {
            (Ok(lease), _) => {
                let stored = read(&lease)?;
                *lock(&self.last_seen) = lease;
                Ok(Reply::Found(stored))
            }
            // A proxy on the way may answer 404 too, but not with this reason.
            (Err(kube::Error::Api(status)), Call::Get) if status.reason == "NotFound" => Ok(Reply::Missing),
            (Err(kube::Error::Api(status)), _) if status.code == 409 => Ok(Reply::Conflict),
            (Err(error), _) => Err(explain(error)),
        }
    }

    fn write(&self, mut lease: Lease, record: &Record) -> anyhow::Result<Lease> {
        let before = read(&lease)?.record;
        lease.metadata.name = Some(self.name.clone());
        let mut peers = read_addresses(&lease);
        // Whoever had our address before us has stopped.
        peers.retain(|peer| record.members.contains(&peer.key) && peer.address != self.me.address);
        peers.push(self.me);
        let annotations = lease.metadata.annotations.get_or_insert_default();
        annotations.insert(ANNOTATION.to_owned(), serde_json::to_string(record)?);
        annotations.insert(ADDRESSES_ANNOTATION.to_owned(), serde_json::to_string(&peers)?);
        let spec = lease.spec.get_or_insert_default();
        let now = MicroTime(Timestamp::now());
        spec.lease_duration_seconds = LEASE_DURATION.as_secs().try_into().ok();
        if record.holder != before.holder {
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        if record.renewals != before.renewals {
            spec.renew_time = Some(now);
            spec.holder_identity = (!record.released).then(|| self.identity.clone());
        }
        Ok(lease)
    }
}

/// If they cannot be read, the next write replaces them.
fn read_addresses(lease: &Lease) -> Vec<Peer> {
    let text = lease.metadata.annotations.as_ref().and_then(|all| all.get(ADDRESSES_ANNOTATION));
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn read(lease: &Lease) -> anyhow::Result<Stored> {
    let record = match lease.metadata.annotations.as_ref().and_then(|all| all.get(ANNOTATION)) {
        Some(text) => serde_json::from_str(text)
            .with_context(|| format!("the annotation {ANNOTATION} cannot be read: delete the Lease"))?,
        None => {
            let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref());
            ensure!(
                holder.is_none_or(str::is_empty),
                "another program holds this Lease: give replicas.lease another name"
            );
            Record::default()
        }
    };
    let text = |field: &Option<String>| field.as_deref().unwrap_or_default().into();
    Ok(Stored { record, uid: text(&lease.metadata.uid), version: text(&lease.metadata.resource_version) })
}
