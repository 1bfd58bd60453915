use std::collections::BTreeMap;

use capi_provider_contract::api::{InfraMachine, MachineStatus};
use capi_provider_runtime::Names;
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
    status = "MachineStatus",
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

impl InfraMachine for AcmeMachine {
    fn provider_id(&self) -> Option<&str> {
        self.spec.provider_id.as_deref()
    }
}
