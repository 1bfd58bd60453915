//! The pool and its template. Your cloud's fields are the machine's, so there is nothing to edit here.

use capi_provider_contract::api::{InfraMachinePool, PoolStatus, Rollout};
use capi_provider_runtime::Names;
use capi_provider_runtime::capi::Template;
use capi_provider_runtime::crd::Crd;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::machine::AcmeMachineSpec;

pub fn crd(names: &Names) -> Crd {
    Crd::of::<AcmeMachinePool>(names)
        .set_once("providerID")
        .rule(
            "!self.?template.?providerID.hasValue()",
            "spec.template cannot have a providerID: it names one instance",
        )
}

pub fn template_crd(names: &Names) -> Crd {
    Crd::of::<AcmeMachinePoolTemplate>(names).rule(
        "!self.?template.?spec.?providerID.hasValue() \
         && !self.?template.?spec.?providerIDList.hasValue() \
         && !self.?template.?spec.?template.?providerID.hasValue()",
        "a template cannot have a providerID or a providerIDList: they name what one pool has made",
    )
}

/// What the members are like. The MachinePool says how many there are, and gives their version and zones.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha1",
    kind = "AcmeMachinePool",
    namespaced
)]
#[kube(
    status = "PoolStatus",
    derive = "Default",
    doc = "One group of instances at the Acme cloud, for one MachinePool."
)]
#[kube(
    printcolumn(
        name = "Cluster",
        type_ = "string",
        json_path = r".metadata.labels.cluster\.x-k8s\.io/cluster-name"
    ),
    printcolumn(
        name = "State",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Group", type_ = "string", json_path = ".spec.providerID"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct AcmeMachinePoolSpec {
    /// The id of the pool's group at the cloud. The provider sets it, once.
    #[serde(rename = "providerID")]
    #[schemars(length(min = 1, max = 512))]
    pub provider_id: Option<String>,

    /// The providerID of each member, sorted. The provider keeps it. Cluster API deletes the Node of an id that leaves it.
    #[serde(rename = "providerIDList")]
    #[schemars(inner(length(min = 1, max = 512)), extend("x-kubernetes-list-type" = "atomic"))]
    pub provider_id_list: Option<Vec<String>>,

    /// Each member, in a machine's fields. A change to the tags reaches the members in place. Any other replaces them, a few at a time.
    pub template: Option<AcmeMachineSpec>,

    /// How many members are replaced at a time.
    pub rollout: Option<Rollout>,
}

impl InfraMachinePool<AcmeMachineSpec> for AcmeMachinePool {
    fn provider_id(&self) -> Option<&str> {
        self.spec.provider_id.as_deref()
    }

    fn provider_id_list(&self) -> &[String] {
        self.spec.provider_id_list.as_deref().unwrap_or_default()
    }

    fn member_spec(&self) -> AcmeMachineSpec {
        self.spec.template.clone().unwrap_or_default()
    }

    fn rollout(&self) -> Rollout {
        self.spec.rollout.clone().unwrap_or_default()
    }
}

/// The pools to make. It cannot change: make a new template, and point to that.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha1",
    kind = "AcmeMachinePoolTemplate",
    namespaced
)]
#[kube(doc = "The AcmeMachinePools of a ClusterClass.")]
pub struct AcmeMachinePoolTemplateSpec {
    /// What each AcmeMachinePool is made from.
    #[serde(default)]
    #[schemars(extend("default" = {"spec": {}}))]
    pub template: Template<AcmeMachinePoolSpec>,
}
