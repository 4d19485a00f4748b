//! Pods, and the targets of the role `pod`.

use serde::Deserialize;

use super::meta::{ApiObject, MetaLabels, Metadata};
use crate::discovery::config::ObjectKind;
use crate::discovery::discovered::{DiscoveredTarget, PackedLabels};

#[derive(PartialEq)]
pub(super) struct Pod {
    pub labels: PackedLabels,
    /// `None` until the pod has been given an address.
    pub ip: Option<String>,
    /// Init containers come last.
    pub containers: Vec<Container>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Container {
    name: String,
    image: String,
    pub ports: Vec<ContainerPort>,
    #[serde(skip)]
    id: Option<String>,
    #[serde(skip)]
    is_init: bool,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct ContainerPort {
    name: String,
    #[serde(rename = "containerPort")]
    pub number: u16,
    protocol: String,
}

impl Pod {
    /// One target for each declared port, and one with the bare address for a container that has none.
    pub fn targets(&self) -> Vec<DiscoveredTarget> {
        let Some(ip) = &self.ip else { return Vec::new() };
        let target = |container: &Container, port: Option<&ContainerPort>| {
            let mut own = MetaLabels::default();
            own.set_address(ip, port.map(|port| port.number));
            own.set_if("pod_container_id", container.id.as_ref());
            container.describe(port, &mut own);
            DiscoveredTarget::new([self.labels.clone(), own.pack()])
        };
        let mut targets = Vec::new();
        for container in &self.containers {
            targets.extend(container.ports.is_empty().then(|| target(container, None)));
            targets.extend(container.ports.iter().map(|port| target(container, Some(port))));
        }
        targets
    }
}

impl Container {
    pub fn describe(&self, port: Option<&ContainerPort>, labels: &mut MetaLabels) {
        labels.set("pod_container_name", &self.name);
        labels.set("pod_container_image", &self.image);
        labels.set("pod_container_init", self.is_init);
        if let Some(port) = port {
            labels.set("pod_container_port_name", &port.name);
            labels.set("pod_container_port_number", port.number);
            labels.set("pod_container_port_protocol", &port.protocol);
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct ApiPod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: Option<String>,
    #[serde(rename = "hostIP")]
    host_ip: Option<String>,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    #[serde(rename = "containerID")]
    id: Option<String>,
}

impl ApiObject for ApiPod {
    const KIND: ObjectKind = ObjectKind::Pod;
    const API: &str = "/api/v1";
    const RESOURCE: &str = "pods";

    type Kept = Pod;

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn keep(self) -> Pod {
        let ApiPod { metadata, spec, status } = self;
        let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let controller = metadata.owner_references.iter().find(|owner| owner.controller);
        let mut labels = MetaLabels::of("pod", &metadata);
        labels.set("namespace", &metadata.namespace);
        labels.set("pod_uid", &metadata.uid);
        labels.set("pod_node_name", &spec.node_name);
        labels.set("pod_phase", &status.phase);
        labels.set("pod_ready", ready.map_or("unknown", |ready| &ready.status).to_lowercase());
        labels.set_if("pod_ip", status.pod_ip.as_ref());
        labels.set_if("pod_host_ip", status.host_ip.as_ref());
        labels.set_if("pod_controller_kind", controller.map(|owner| &owner.kind));
        labels.set_if("pod_controller_name", controller.map(|owner| &owner.name));

        let mut containers = Vec::with_capacity(spec.containers.len() + spec.init_containers.len());
        for (list, statuses, is_init) in [
            (spec.containers, &status.container_statuses, false),
            (spec.init_containers, &status.init_container_statuses, true),
        ] {
            for container in list {
                let status = statuses.iter().find(|status| status.name == container.name);
                let id = status.and_then(|status| status.id.clone());
                containers.push(Container { id, is_init, ..container });
            }
        }
        Pod { labels: labels.pack(), ip: status.pod_ip, containers }
    }
}
