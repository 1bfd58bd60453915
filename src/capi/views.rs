//! Read-only views of core's objects: only the fields that an infrastructure provider needs.

use kube::{CustomResource, Resource};
use serde::{Deserialize, Serialize};

use super::Endpoint;

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cluster.x-k8s.io",
    version = "v1beta2",
    kind = "Cluster",
    status = "ClusterStatus",
    namespaced
)]
#[kube(schema = "disabled", derive = "Default")]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    pub paused: bool,
    pub control_plane_endpoint: Endpoint,
    pub infrastructure_ref: Reference,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterStatus {
    pub initialization: ClusterInitialization,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterInitialization {
    pub infrastructure_provisioned: bool,
}

impl Cluster {
    pub fn infrastructure_provisioned(&self) -> bool {
        self.status
            .as_ref()
            .is_some_and(|status| status.initialization.infrastructure_provisioned)
    }
}

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cluster.x-k8s.io",
    version = "v1beta2",
    kind = "Machine",
    status = "MachineStatus",
    namespaced
)]
#[kube(schema = "disabled", derive = "Default")]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    pub cluster_name: String,
    pub bootstrap: Bootstrap,
    pub infrastructure_ref: Reference,
    pub version: Option<String>,
    pub failure_domain: Option<String>,
}

/// Nothing in a Machine's status concerns us, so its frequent changes wake nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineStatus {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bootstrap {
    pub data_secret_name: Option<String>,
}

/// A reference to an object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_group: String,
    pub kind: String,
    pub name: String,
}

impl Reference {
    /// The name, if the reference is to a `K`.
    pub fn to<K: Resource<DynamicType = ()>>(&self) -> Option<&str> {
        (self.api_group == K::group(&()) && self.kind == K::kind(&())).then_some(&self.name)
    }
}
