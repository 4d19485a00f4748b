//! Services, which lend their labels to their endpoints.

use serde::Deserialize;

use super::meta::{ApiObject, MetaLabels, Metadata};
use crate::discovery::config::ObjectKind;
use crate::discovery::discovered::PackedLabels;

#[derive(PartialEq)]
pub(super) struct Service {
    pub labels: PackedLabels,
    /// `IPv4` or `IPv6`, for a service that has both. Its pods are scraped only by this one.
    pub primary_family: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct ApiService {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    ip_family_policy: String,
    ip_families: Vec<String>,
}

impl ApiObject for ApiService {
    const KIND: ObjectKind = ObjectKind::Service;
    const API: &str = "/api/v1";
    const RESOURCE: &str = "services";

    type Kept = Service;

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn keep(self) -> Service {
        let is_dual_stack = matches!(&*self.spec.ip_family_policy, "PreferDualStack" | "RequireDualStack");
        Service {
            labels: MetaLabels::of("service", &self.metadata).pack(),
            primary_family: if is_dual_stack { self.spec.ip_families.into_iter().next() } else { None },
        }
    }
}
