use capi_provider_contract::api::SharedIdentity;
use capi_provider_runtime::Names;
use capi_provider_runtime::crd::Crd;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub fn crd(names: &Names) -> Crd {
    Crd::of::<LibvirtClusterIdentity>(names)
}

/// Whose credentials these are, and who may use them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "LibvirtClusterIdentity"
)]
#[kube(
    derive = "Default",
    doc = "Lends a host to namespaces whose users may not read its key."
)]
#[serde(rename_all = "camelCase")]
pub struct LibvirtClusterIdentitySpec {
    /// A Secret in the manager's namespace, with the same keys as a cluster's own.
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: String,

    /// The namespaces whose clusters may use it. The default is none.
    #[schemars(length(max = 1000))]
    pub allowed_namespaces: Option<Vec<String>>,
}

impl SharedIdentity for LibvirtClusterIdentity {
    fn secret(&self) -> &str {
        &self.spec.secret_name
    }

    fn allowed_namespaces(&self) -> &[String] {
        self.spec.allowed_namespaces.as_deref().unwrap_or_default()
    }
}
