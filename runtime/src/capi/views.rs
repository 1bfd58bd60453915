//! Read-only views of core's objects: only the fields that an infrastructure provider needs.
//!
//! What a view leaves out costs no memory, and a change to it wakes nothing.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{CONTROL_PLANE_LABEL, Endpoint, Object, REPLICAS_MANAGED_BY_ANNOTATION};

/// Makes a view a kind that can be watched.
macro_rules! core_kind {
    ($view:ident, $plural:literal, $group:literal) => {
        impl k8s_openapi::Resource for $view {
            const API_VERSION: &str = concat!($group, "/v1beta2");
            const GROUP: &str = $group;
            const KIND: &str = stringify!($view);
            const VERSION: &str = $crate::capi::CONTRACT;
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = k8s_openapi::NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $view {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}
pub(super) use core_kind;

core_kind!(Cluster, "clusters", "cluster.x-k8s.io");
core_kind!(Machine, "machines", "cluster.x-k8s.io");
core_kind!(MachinePool, "machinepools", "cluster.x-k8s.io");
core_kind!(
    KubeadmConfig,
    "kubeadmconfigs",
    "bootstrap.cluster.x-k8s.io"
);

/// Core's Cluster.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Cluster {
    /// Its metadata.
    pub metadata: ObjectMeta,
    /// Its spec.
    pub spec: ClusterSpec,
    /// Its status.
    pub status: ClusterStatus,
}

impl Cluster {
    /// Its endpoint, once that has a host. Core never overwrites one that it has.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        Some(&self.spec.control_plane_endpoint).filter(|endpoint| endpoint.has_host())
    }

    /// True once its InfraCluster has reported that it is provisioned.
    pub fn infrastructure_provisioned(&self) -> bool {
        self.status.initialization.infrastructure_provisioned
    }
}

/// What a provider reads of a Cluster's spec.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterSpec {
    /// Pauses every object of the cluster.
    pub paused: bool,
    /// Where its API server is reached.
    pub control_plane_endpoint: Endpoint,
    /// Its network settings.
    pub cluster_network: ClusterNetwork,
    /// Its InfraCluster.
    pub infrastructure_ref: Reference,
}

/// What a provider reads of a Cluster's network settings.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterNetwork {
    /// The port on which each API server listens, behind the endpoint.
    pub api_server_port: Option<u16>,
}

/// What a provider reads of a Cluster's status.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ClusterStatus {
    /// How far it has come.
    pub initialization: ClusterInitialization,
}

/// How far a Cluster has come.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterInitialization {
    /// True once its InfraCluster has reported that it is provisioned.
    pub infrastructure_provisioned: bool,
}

/// Core's Machine.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Machine {
    /// Its metadata.
    pub metadata: ObjectMeta,
    /// Its spec.
    pub spec: MachineSpec,
    /// Its status.
    pub status: MachineStatus,
}

impl Machine {
    /// True if it is part of its cluster's control plane.
    pub fn is_control_plane(&self) -> bool {
        self.label(CONTROL_PLANE_LABEL).is_some()
    }

    /// True if core, when it deletes the Machine, has yet to drain its Node or to wait for its hooks.
    pub fn awaits_drain(&self) -> bool {
        self.is_kept_by("machine.cluster.x-k8s.io") && !self.status.is_drained
    }
}

/// What a provider reads of a Machine's spec.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineSpec {
    /// The name of its Cluster.
    pub cluster_name: String,
    /// Where its bootstrap data is.
    pub bootstrap: Bootstrap,
    /// Its InfraMachine.
    pub infrastructure_ref: Reference,
    /// The version of Kubernetes that it runs.
    pub version: Option<String>,
    /// The failure domain that it must be in.
    pub failure_domain: Option<String>,
}

/// What a provider reads of a Machine's status. The conditions themselves are not kept: they
/// would be most of each Machine's cost in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WholeMachineStatus")]
#[non_exhaustive]
pub struct MachineStatus {
    /// Its Node has joined, and takes work.
    pub is_available: bool,
    /// A MachineHealthCheck has found it unhealthy, and asks its owner to replace it.
    pub needs_replacing: bool,
    is_drained: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WholeMachineStatus {
    node_ref: Option<IgnoredAny>,
    phase: String,
    conditions: Vec<BareCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BareCondition {
    r#type: String,
    status: String,
    reason: String,
}

/// The stages of a Machine's deletion from the one in which core itself deletes the InfraMachine.
/// With the first, core names no stage that we could wait for.
const AFTER_THE_DRAIN: [&str; 5] = [
    "Deleting",
    "WaitingForInfrastructureDeletion",
    "WaitingForBootstrapDeletion",
    "DeletingNode",
    "DeletionCompleted",
];

impl From<WholeMachineStatus> for MachineStatus {
    fn from(whole: WholeMachineStatus) -> Self {
        let condition = |wanted: &str| whole.conditions.iter().find(|it| it.r#type == wanted);
        Self {
            is_available: whole.node_ref.is_some()
                && condition("Available").is_none_or(|it| it.status == "True"),
            needs_replacing: condition("OwnerRemediated").is_some_and(|it| it.status == "False"),
            is_drained: match condition("Deleting") {
                Some(deleting) => AFTER_THE_DRAIN.contains(&deleting.reason.as_str()),
                // A core that reports no stages has no drain that we could wait for.
                None => whole.phase == "Deleting",
            },
        }
    }
}

/// Core's MachinePool.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MachinePool {
    /// Its metadata.
    pub metadata: ObjectMeta,
    /// Its spec.
    pub spec: MachinePoolSpec,
}

impl MachinePool {
    /// How many members it asks for. Core's default is one.
    pub fn replicas(&self) -> u32 {
        self.spec.replicas.unwrap_or(1)
    }

    /// True if an autoscaler at the cloud sets the size, and `spec.replicas` only follows it.
    pub fn is_autoscaled(&self) -> bool {
        self.annotation(REPLICAS_MANAGED_BY_ANNOTATION)
            .is_some_and(|value| value != "false")
    }

    /// Where its members may be. Empty means anywhere.
    pub fn failure_domains(&self) -> &[String] {
        match &self.spec.template.spec.failure_domain {
            Some(only) if self.spec.failure_domains.is_empty() && !only.is_empty() => {
                std::slice::from_ref(only)
            }
            _ => &self.spec.failure_domains,
        }
    }

    /// The value of [`POOL_NAME_LABEL`](super::POOL_NAME_LABEL) for the MachinePool of this name.
    ///
    /// For a name that is too long for a label, core looks for its 32-bit FNV-1a hash.
    pub fn name_label(name: &str) -> String {
        if name.len() <= 63 {
            return name.into();
        }
        let mut hash: u32 = 0x811c_9dc5;
        for byte in name.bytes() {
            hash = (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        }
        let hash = BASE64_URL_SAFE_NO_PAD.encode(hash.to_be_bytes());
        format!("hash_{hash}_z")
    }
}

/// What a provider reads of a MachinePool's spec.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachinePoolSpec {
    /// The name of its Cluster.
    pub cluster_name: String,
    /// What its members have in common.
    pub template: MachineTemplate,
    replicas: Option<u32>,
    failure_domains: Vec<String>,
}

/// What the members of a MachinePool have in common.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MachineTemplate {
    /// Its `infrastructureRef` names the InfraMachinePool.
    pub spec: MachineSpec,
}

/// Where a Machine's bootstrap data is.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bootstrap {
    /// What the bootstrap provider makes the data from.
    pub config_ref: Reference,
    data_secret_name: Option<String>,
}

impl Bootstrap {
    /// The name of the Secret that holds the data, once the bootstrap provider has made it.
    pub fn secret(&self) -> Option<&str> {
        self.data_secret_name
            .as_deref()
            .filter(|name| !name.is_empty())
    }
}

/// The config of kubeadm's bootstrap provider.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct KubeadmConfig {
    /// Its metadata.
    pub metadata: ObjectMeta,
    /// Its spec, whole. It may hold secrets.
    pub spec: serde_json::Value,
}

/// A reference to an object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    api_group: String,
    kind: String,
    name: String,
}

impl Reference {
    /// The name, if the reference is to a `K`.
    pub fn to<K: Resource<DynamicType = ()>>(&self) -> Option<&str> {
        (self.api_group == K::group(&()) && self.kind == K::kind(&())).then_some(&self.name)
    }
}
