//! One role in one namespace: runs its watches, and reports the targets of the objects that change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{anyhow, ensure};

use super::endpoints::{ApiEndpointSlice, ApiEndpoints, Endpoints};
use super::pod::{ApiPod, Pod};
use super::service::{ApiService, Service};
use super::store::Store;
use super::watch::{Namespace, Watcher};
use crate::config::kubernetes::{ApiServer, check_name};
use crate::discovery::config::{KubernetesSd, ObjectKind, Role, Selector};
use crate::discovery::discovered::{OnUpdate, Update};
use crate::sync::lock;

/// Changes are collected for this long, so that a rollout of many pods makes few target sets.
const BATCH: Duration = Duration::from_millis(500);

#[derive(PartialEq)]
pub(in crate::discovery) struct KubernetesProvider {
    role: Role,
    namespace: Namespace,
    selectors: Vec<Selector>,
    kubeconfig: Option<PathBuf>,
}

#[derive(Default)]
struct Stores {
    pods: Mutex<Store<Pod>>,
    services: Mutex<Store<Service>>,
    endpoints: Mutex<Store<Endpoints>>,
}

impl KubernetesProvider {
    /// One for each namespace, so that a namespace that fails holds up no other.
    pub fn all(config: &KubernetesSd, base: &Path) -> anyhow::Result<Vec<KubernetesProvider>> {
        let (watched, in_words): (&[ObjectKind], _) = match config.role {
            Role::Pod => (&[ObjectKind::Pod], "pod"),
            Role::Endpoints => {
                (&[ObjectKind::Endpoints, ObjectKind::Service, ObjectKind::Pod], "endpoints, service or pod")
            }
            Role::EndpointSlice => (
                &[ObjectKind::EndpointSlice, ObjectKind::Service, ObjectKind::Pod],
                "endpointslice, service or pod",
            ),
        };
        for (index, selector) in config.selectors.iter().enumerate() {
            ensure!(watched.contains(&selector.role), "selectors: a selector's role must be {in_words} here");
            ensure!(
                config.selectors[..index].iter().all(|earlier| earlier.role != selector.role),
                "selectors: two have the same role: join them with a comma"
            );
        }
        let mut namespaces = Vec::new();
        for name in BTreeSet::from_iter(&config.namespaces.names) {
            check_name("namespaces", name)?;
            namespaces.push(Namespace::Named(name.clone()));
        }
        namespaces.extend(config.namespaces.own_namespace.then_some(Namespace::Own));
        if namespaces.is_empty() {
            namespaces.push(Namespace::All);
        }
        let provider = |namespace| KubernetesProvider {
            role: config.role,
            namespace,
            selectors: config.selectors.clone(),
            kubeconfig: config.kubeconfig_file.as_ref().map(|path| base.join(path)),
        };
        Ok(namespaces.into_iter().map(provider).collect())
    }

    pub fn name(&self) -> String {
        let role = match self.role {
            Role::Pod => "pod",
            Role::Endpoints => "endpoints",
            Role::EndpointSlice => "endpointslice",
        };
        match &self.namespace {
            Namespace::All => format!("Kubernetes role {role} in all namespaces"),
            Namespace::Own => format!("Kubernetes role {role} in own_namespace"),
            Namespace::Named(name) => format!("Kubernetes role {role} in namespace {name}"),
        }
    }

    /// Sends updates until it is dropped.
    pub async fn watch(&self, on_update: &OnUpdate) {
        let stores = Stores::default();
        let watcher = Watcher {
            server: ApiServer::new(self.kubeconfig.clone()),
            namespace: &self.namespace,
            selectors: &self.selectors,
            changed: Default::default(),
        };
        let services = async {
            if self.role != Role::Pod {
                watcher.keep_up::<ApiService>(&stores.services).await;
            }
        };
        let endpoints = async {
            match self.role {
                Role::Pod => {}
                Role::Endpoints => watcher.keep_up::<ApiEndpoints>(&stores.endpoints).await,
                Role::EndpointSlice => watcher.keep_up::<ApiEndpointSlice>(&stores.endpoints).await,
            }
        };
        let report = async {
            let mut is_first = true;
            loop {
                watcher.changed.notified().await;
                if let Some(update) = stores.take_changes(self.role, is_first) {
                    is_first &= update.existing.is_none();
                    on_update(update);
                    tokio::time::sleep(BATCH).await;
                }
            }
        };
        tokio::join!(watcher.keep_up::<ApiPod>(&stores.pods), services, endpoints, report);
    }
}

impl Stores {
    /// Has no targets until every kind is listed, since they would lack labels. The first targets replace
    /// any that a provider from before a reload has left.
    fn take_changes(&self, role: Role, is_first: bool) -> Option<Update> {
        let mut pods = lock(&self.pods);
        let mut services = lock(&self.services);
        let mut endpoints = lock(&self.endpoints);
        let errors =
            Vec::from_iter([&endpoints.error, &services.error, &pods.error].into_iter().flatten().cloned());
        let error = (!errors.is_empty()).then(|| anyhow!(errors.join("; ")));
        if !pods.is_listed || (role != Role::Pod && !(services.is_listed && endpoints.is_listed)) {
            return error.map(Update::failed);
        }
        let groups: Vec<_> = if role == Role::Pod {
            let targets = |key| pods.get(key).map(Pod::targets).unwrap_or_default();
            pods.changed().map(|key| (key.clone(), targets(key))).collect()
        } else {
            let affected = endpoints.iter().filter(|(_, object)| object.is_affected_by(&services, &pods));
            let keys: BTreeSet<_> = affected.map(|(key, _)| key).chain(endpoints.changed()).collect();
            let targets =
                |key| endpoints.get(key).map(|object| object.targets(&services, &pods)).unwrap_or_default();
            keys.into_iter().map(|key| (key.clone(), targets(key))).collect()
        };
        pods.forget_changes();
        services.forget_changes();
        endpoints.forget_changes();
        let existing = is_first.then(|| groups.iter().map(|(key, _)| key.clone()).collect());
        Some(Update { groups, existing, error })
    }
}
