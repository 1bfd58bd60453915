use std::collections::BTreeMap;

use capi_provider_runtime::Names;
use capi_provider_runtime::capi::{Address, Conditions, Initialization};
use capi_provider_runtime::crd::Crd;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub fn crd(names: &Names) -> Crd {
    Crd::of::<AcmeMachine>(names)
        .set_once("providerID")
        // EDIT: the fields that your adapter can change on a running instance.
        .mutable(&["tags"])
        .otherwise_immutable("replace the machine")
}

/// The instance to launch. Only tags may change after creation.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha1",
    kind = "AcmeMachine",
    namespaced
)]
#[kube(
    status = "AcmeMachineStatus",
    derive = "Default",
    doc = "One instance at the Acme cloud, for one Machine."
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
pub struct AcmeMachineSpec {
    /// Names the instance, as its Node does: `acme://<account>/<zone>/<id>`. The provider sets it, once.
    #[serde(rename = "providerID")]
    #[schemars(length(min = 1, max = 512), pattern("^acme://[^/]+/[^/]+/[^/]+$"))]
    pub provider_id: Option<String>,

    // EDIT: the fields from here down are your cloud's. Only `src/cloud` reads them.
    /// A type from the cloud's catalogue. The default is `small`.
    #[schemars(length(min = 1, max = 63))]
    pub instance_type: Option<String>,

    /// An image from the cloud's catalogue. The default is `acme-linux`. The Machine's version picks the build.
    #[schemars(length(min = 1, max = 253))]
    pub image: Option<String>,

    /// The size of the boot disk, in GiB. The default is 20.
    #[serde(rename = "diskGiB")]
    #[schemars(range(min = 8, max = 4096))]
    pub disk_gib: Option<i32>,

    /// Gives the instance a public address beside its internal one. The default is false.
    #[serde(rename = "publicIP")]
    pub public_ip: Option<bool>,

    /// Uses spare capacity, which the cloud may take back at any time. The default is false.
    pub spot: Option<bool>,

    /// Tags to keep on the instance. Tags that others put there are left alone.
    #[schemars(extend(
        "maxProperties" = 32,
        "additionalProperties" = {"type": "string", "maxLength": 256},
        "x-kubernetes-validations" = [
            {
                "rule": "self.all(key, key.matches('^[A-Za-z0-9][A-Za-z0-9._:/-]{0,62}$'))",
                "message": "a tag's key is 1 to 63 letters, digits or ._:/- and starts with a letter or digit"
            },
            {
                "rule": "self.all(key, !key.startsWith('capi.acme/'))",
                "message": "tags that start with capi.acme/ are the provider's own: choose another key"
            }
        ]
    ))]
    pub tags: Option<BTreeMap<String, String>>,
}

/// What the provider last saw. All of it can be rebuilt from the cloud.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AcmeMachineStatus {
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
