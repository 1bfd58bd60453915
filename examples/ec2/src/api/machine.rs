use capi_provider_contract::api::{InfraMachine, MachineStatus};
use capi_provider_runtime::Names;
use capi_provider_runtime::crd::Crd;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub fn crd(names: &Names) -> Crd {
    Crd::of::<Ec2Machine>(names)
        .set_once("providerID")
        .otherwise_immutable("replace the machine")
}

/// The instance to launch. Nothing may change after creation.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha1",
    kind = "Ec2Machine",
    namespaced
)]
#[kube(
    status = "MachineStatus",
    derive = "Default",
    doc = "One EC2 instance, for one Machine."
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
    printcolumn(name = "Ready", type_ = "boolean", json_path = ".status.ready"),
    printcolumn(
        name = "Address",
        type_ = "string",
        json_path = ".status.addresses[0].address"
    ),
    printcolumn(name = "ProviderID", type_ = "string", json_path = ".spec.providerID"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct Ec2MachineSpec {
    /// Names the instance, as its Node does: `aws:///<zone>/<id>`. The provider sets it, once.
    #[serde(rename = "providerID")]
    #[schemars(length(min = 1, max = 512), pattern("^aws:///[^/]+/[^/]+$"))]
    pub provider_id: Option<String>,

    /// The image to boot. It must hold the Machine's version of Kubernetes, and be in the cluster's region.
    #[schemars(length(max = 21), pattern("^ami-[0-9a-f]+$"))]
    pub ami: String,

    /// The instance's type, such as `t3.medium`.
    #[schemars(length(min = 1, max = 63))]
    pub instance_type: String,

    /// The name of the IAM instance profile that the instance gets its rights from. The shipped policy allows
    /// only a profile whose role is named `capi-ec2-*`.
    #[schemars(length(min = 1, max = 128))]
    pub iam_instance_profile: Option<String>,
}

impl InfraMachine for Ec2Machine {
    fn provider_id(&self) -> Option<&str> {
        self.spec.provider_id.as_deref()
    }
}
