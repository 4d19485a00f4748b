//! The kinds of service discovery behind one interface, and the loop for those that are polled.

use std::pin::pin;
use std::time::Duration;

use anyhow::anyhow;
use tokio::time::{sleep, timeout};

use super::discovered::{OnUpdate, Update};
use super::dns::DnsProvider;
use super::file::FileProvider;
use super::http::HttpProvider;
use super::kubernetes::KubernetesProvider;

const TIMEOUT: Duration = Duration::from_secs(30);
/// A service that was not up yet when we started should not cost a whole interval.
const RETRY: Duration = Duration::from_secs(5);
/// A file that takes longer is reported as stuck.
const FILE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) enum Provider {
    Dns(DnsProvider),
    File(FileProvider),
    Http(Box<HttpProvider>),
    Kubernetes(KubernetesProvider),
}

impl Provider {
    /// Names it in logs. After a reload, a provider of the same name starts with its targets.
    pub fn name(&self) -> String {
        match self {
            Provider::Dns(dns) => dns.name(),
            Provider::File(file) => file.name(),
            Provider::Http(http) => http.name(),
            Provider::Kubernetes(kubernetes) => kubernetes.name(),
        }
    }

    /// Whether it may keep running when a reload brings `new`. That spares the API server a new list, and
    /// us another thread for a stuck file.
    pub fn can_keep_running_as(&self, new: &Provider) -> bool {
        match (self, new) {
            (Provider::Kubernetes(old), Provider::Kubernetes(new)) => old == new,
            (Provider::File(old), Provider::File(new)) => old == new,
            _ => false,
        }
    }

    /// Sends updates until it is dropped.
    pub async fn run(&self, on_update: &OnUpdate) {
        loop {
            let (result, refresh) = match self {
                Provider::Dns(dns) => (in_time(dns.look_up()).await, dns.refresh),
                Provider::Http(http) => (in_time(http.fetch()).await, http.refresh),
                Provider::File(file) => (read_however_long(file, on_update).await, file.refresh),
                Provider::Kubernetes(kubernetes) => return kubernetes.watch(on_update).await,
            };
            let pause = if result.is_ok() { refresh } else { refresh.min(RETRY) };
            on_update(result.unwrap_or_else(Update::failed));
            sleep(pause).await;
        }
    }
}

async fn in_time(poll: impl Future<Output = anyhow::Result<Update>>) -> anyhow::Result<Update> {
    timeout(TIMEOUT, poll).await.unwrap_or_else(|_| Err(anyhow!("timed out")))
}

/// A read cannot be cancelled, so starting another would only use up the threads that all jobs share.
async fn read_however_long(file: &FileProvider, on_update: &OnUpdate) -> anyhow::Result<Update> {
    let mut read = pin!(file.read());
    loop {
        match timeout(FILE_TIMEOUT, &mut read).await {
            Ok(result) => return result,
            Err(_) => on_update(Update::failed(anyhow!("the read does not return: is the disk stuck?"))),
        }
    }
}
