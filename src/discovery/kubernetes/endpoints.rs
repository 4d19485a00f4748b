//! Endpoints and EndpointSlices, and the targets of the roles `endpoints` and `endpointslice`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::meta::{ApiObject, MetaLabels, Metadata, Reference, key};
use super::pod::Pod;
use super::service::Service;
use super::store::Store;
use crate::config::or_default;
use crate::discovery::config::ObjectKind;
use crate::discovery::discovered::{DiscoveredTarget, PackedLabels};

/// An object of either kind.
#[derive(PartialEq)]
pub(super) struct Endpoints {
    labels: PackedLabels,
    /// The key of its service.
    service: Option<String>,
    /// Only a slice has one.
    address_type: Option<String>,
    endpoints: Vec<Endpoint>,
}

/// One port of one address.
#[derive(PartialEq)]
struct Endpoint {
    labels: PackedLabels,
    port: Option<u16>,
    /// The key of the pod behind it.
    pod: Option<String>,
}

impl Endpoints {
    /// Whether its service or one of its pods has changed.
    pub fn is_affected_by(&self, services: &Store<Service>, pods: &Store<Pod>) -> bool {
        let mut own_pods = self.endpoints.iter().filter_map(|endpoint| endpoint.pod.as_ref());
        self.service.as_ref().is_some_and(|key| services.has_changed(key))
            || own_pods.any(|key| pods.has_changed(key))
    }

    /// One target for each endpoint, and one for each other port of the pods behind them.
    pub fn targets(&self, services: &Store<Service>, pods: &Store<Pod>) -> Vec<DiscoveredTarget> {
        let service = self.service.as_ref().and_then(|key| services.get(key));
        let primary_family = service.and_then(|service| service.primary_family.as_ref());
        if primary_family.zip(self.address_type.as_ref()).is_some_and(|(primary, own)| primary != own) {
            return Vec::new();
        }
        let target = |own: &[PackedLabels]| {
            let shared = service.map(|service| &service.labels).into_iter().chain([&self.labels]);
            DiscoveredTarget::new(own.iter().chain(shared).cloned())
        };

        let mut targets = Vec::new();
        let mut used_ports: BTreeMap<&str, (&Pod, Vec<u16>)> = BTreeMap::new();
        for endpoint in &self.endpoints {
            let Some((key, pod)) = endpoint.pod.as_ref().and_then(|key| Some((key, pods.get(key)?))) else {
                targets.push(target(std::slice::from_ref(&endpoint.labels)));
                continue;
            };
            used_ports.entry(key).or_insert((pod, Vec::new())).1.extend(endpoint.port);
            let mut own = MetaLabels::default();
            for container in &pod.containers {
                if let Some(port) = container.ports.iter().find(|port| Some(port.number) == endpoint.port) {
                    container.describe(Some(port), &mut own);
                }
            }
            targets.push(target(&[pod.labels.clone(), endpoint.labels.clone(), own.pack()]));
        }
        for (pod, used) in used_ports.values() {
            let Some(ip) = &pod.ip else { continue };
            for container in &pod.containers {
                for port in container.ports.iter().filter(|port| !used.contains(&port.number)) {
                    let mut own = MetaLabels::default();
                    own.set_address(ip, Some(port.number));
                    container.describe(Some(port), &mut own);
                    targets.push(target(&[pod.labels.clone(), own.pack()]));
                }
            }
        }
        targets
    }
}

impl Endpoint {
    fn new(mut labels: MetaLabels, kind: &str, port: &Port, behind: Option<&Reference>) -> Endpoint {
        labels.set_if(&format!("{kind}_port_name"), port.name.as_ref());
        labels.set_if(&format!("{kind}_port_protocol"), port.protocol.as_ref());
        labels.set_if(&format!("{kind}_address_target_kind"), behind.map(|object| &object.kind));
        labels.set_if(&format!("{kind}_address_target_name"), behind.map(|object| &object.name));
        let pod = behind.filter(|object| object.kind == "Pod").map(|pod| key(&pod.namespace, &pod.name));
        Endpoint { labels: labels.pack(), port: port.port, pod }
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Port {
    name: Option<String>,
    port: Option<u16>,
    protocol: Option<String>,
    app_protocol: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct ApiEndpoints {
    metadata: Metadata,
    subsets: Vec<Subset>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Subset {
    addresses: Vec<Address>,
    not_ready_addresses: Vec<Address>,
    ports: Vec<Port>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Address {
    ip: String,
    hostname: Option<String>,
    node_name: Option<String>,
    target_ref: Option<Reference>,
}

impl ApiObject for ApiEndpoints {
    const KIND: ObjectKind = ObjectKind::Endpoints;
    const API: &str = "/api/v1";
    const RESOURCE: &str = "endpoints";

    type Kept = Endpoints;

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn keep(self) -> Endpoints {
        let mut endpoints = Vec::new();
        for subset in &self.subsets {
            let ready = subset.addresses.iter().map(|address| (address, true));
            let not_ready = subset.not_ready_addresses.iter().map(|address| (address, false));
            for (address, is_ready) in ready.chain(not_ready) {
                for port in &subset.ports {
                    let mut labels = MetaLabels::default();
                    labels.set_address(&address.ip, port.port);
                    labels.set("endpoint_ready", is_ready);
                    labels.set_if("endpoint_hostname", address.hostname.as_ref());
                    labels.set_if("endpoint_node_name", address.node_name.as_ref());
                    endpoints.push(Endpoint::new(labels, "endpoint", port, address.target_ref.as_ref()));
                }
            }
        }
        let mut labels = MetaLabels::of("endpoints", &self.metadata);
        labels.set("namespace", &self.metadata.namespace);
        let service = Some(key(&self.metadata.namespace, &self.metadata.name));
        Endpoints { labels: labels.pack(), service, address_type: None, endpoints }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ApiEndpointSlice {
    metadata: Metadata,
    address_type: String,
    #[serde(deserialize_with = "or_default")]
    endpoints: Vec<SliceEndpoint>,
    #[serde(deserialize_with = "or_default")]
    ports: Vec<Port>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceEndpoint {
    addresses: Vec<String>,
    /// `ready`, `serving` and `terminating`, where they are known.
    conditions: BTreeMap<String, bool>,
    hostname: Option<String>,
    node_name: Option<String>,
    zone: Option<String>,
    deprecated_topology: BTreeMap<String, String>,
    target_ref: Option<Reference>,
}

impl SliceEndpoint {
    fn at(&self, address: &str, port: &Port) -> Endpoint {
        let mut labels = MetaLabels::default();
        labels.set_address(address, port.port);
        labels.set_if("endpointslice_port", port.port);
        labels.set_if("endpointslice_port_app_protocol", port.app_protocol.as_ref());
        labels.set_if("endpointslice_endpoint_hostname", self.hostname.as_ref());
        labels.set_if("endpointslice_endpoint_node_name", self.node_name.as_ref());
        labels.set_if("endpointslice_endpoint_zone", self.zone.as_ref());
        for (condition, value) in &self.conditions {
            labels.set(&format!("endpointslice_endpoint_conditions_{condition}"), value);
        }
        let topology = "endpointslice_endpoint_topology_";
        labels.set_all(topology, &format!("{topology}present_"), &self.deprecated_topology);
        Endpoint::new(labels, "endpointslice", port, self.target_ref.as_ref())
    }
}

impl ApiObject for ApiEndpointSlice {
    const KIND: ObjectKind = ObjectKind::EndpointSlice;
    const API: &str = "/apis/discovery.k8s.io/v1";
    const RESOURCE: &str = "endpointslices";

    type Kept = Endpoints;

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn keep(self) -> Endpoints {
        let mut endpoints = Vec::new();
        for endpoint in &self.endpoints {
            for address in &endpoint.addresses {
                endpoints.extend(self.ports.iter().map(|port| endpoint.at(address, port)));
            }
        }
        let Metadata { namespace, labels: own_labels, .. } = &self.metadata;
        let service = own_labels.get("kubernetes.io/service-name").map(|name| key(namespace, name));
        let mut labels = MetaLabels::of("endpointslice", &self.metadata);
        labels.set("namespace", namespace);
        labels.set("endpointslice_address_type", &self.address_type);
        Endpoints { labels: labels.pack(), service, address_type: Some(self.address_type), endpoints }
    }
}
