use capi_provider_runtime::Names;
use capi_provider_runtime::capi::{Address, Conditions, Initialization};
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
    status = "Ec2MachineStatus",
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

    /// The name of the IAM instance profile that the instance gets its rights from.
    #[schemars(length(min = 1, max = 128))]
    pub iam_instance_profile: Option<String>,
}

/// What the provider last saw. All of it can be rebuilt from the cloud.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ec2MachineStatus {
    /// Tells Cluster API that the instance has been provisioned.
    pub initialization: Option<Initialization>,

    /// `Ready` says what the machine waits for, or what is wrong. `Paused` says whether it is left alone.
    pub conditions: Option<Conditions>,

    /// The instance's addresses, the internal one first.
    #[schemars(length(max = 256))]
    pub addresses: Option<Vec<Address>>,

    /// The zone that the instance is in.
    #[schemars(length(min = 1, max = 256))]
    pub failure_domain: Option<String>,

    /// True if the cloud may take the instance back.
    pub interruptible: Option<bool>,

    /// True while the instance runs. Contracts before v1beta2 read this field.
    pub ready: Option<bool>,

    /// Set if the machine has failed for good and must be replaced: `InvalidConfiguration` or `UpdateError`.
    pub failure_reason: Option<String>,

    /// Explains `failureReason`.
    pub failure_message: Option<String>,
}
