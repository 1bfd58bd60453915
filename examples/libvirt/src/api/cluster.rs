use capi_provider_contract::api::{ClusterStatus, InfraCluster};
use capi_provider_runtime::Names;
use capi_provider_runtime::capi::{AddressPool, Endpoint};
use capi_provider_runtime::crd::Crd;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub fn crd(names: &Names) -> Crd {
    Crd::of::<LibvirtCluster>(names)
        .claiming_addresses()
        .mutable(&["identityRef", "controlPlaneEndpoint"])
        .rule(
            "!oldSelf.?controlPlaneEndpoint.?host.hasValue() || (has(self.controlPlaneEndpoint) \
             && self.controlPlaneEndpoint == oldSelf.controlPlaneEndpoint)",
            "controlPlaneEndpoint cannot change once it has a host: Cluster API would ignore the \
             change",
        )
        .otherwise_immutable("replace the cluster")
}

/// What the cluster's machines share.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "LibvirtCluster",
    namespaced
)]
#[kube(
    status = "ClusterStatus",
    derive = "Default",
    doc = "The host and the endpoint of one Cluster."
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
        name = "Host",
        type_ = "string",
        json_path = ".spec.controlPlaneEndpoint.host"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct LibvirtClusterSpec {
    /// The address that the control plane's machines hold between them, and its port. Give it, or give `endpointPool`.
    pub control_plane_endpoint: Option<Endpoint>,

    /// The pool that the endpoint's address is claimed from. It cannot change.
    pub endpoint_pool: Option<AddressPool>,

    /// The host that the machines run on, with the key to it. Without it, the manager uses its own, if it has one.
    pub identity_ref: Option<IdentityRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IdentityRef {
    /// The default is a Secret in the same namespace, with `uri`, `ca.crt`, `tls.crt`, `tls.key` and perhaps `pool`.
    pub kind: Option<IdentityKind>,

    /// Its name.
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    )]
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum IdentityKind {
    #[default]
    Secret,
    LibvirtClusterIdentity,
}

impl LibvirtCluster {
    fn identity(&self, kind: IdentityKind) -> Option<&str> {
        let named = self.spec.identity_ref.as_ref()?;
        (named.kind.unwrap_or_default() == kind).then_some(&named.name)
    }
}

impl InfraCluster for LibvirtCluster {
    fn control_plane_endpoint(&self) -> Option<&Endpoint> {
        self.spec.control_plane_endpoint.as_ref()
    }

    fn endpoint_pool(&self) -> Option<&AddressPool> {
        self.spec.endpoint_pool.as_ref()
    }

    fn secret(&self) -> Option<&str> {
        self.identity(IdentityKind::Secret)
    }

    fn shared_identity(&self) -> Option<&str> {
        self.identity(IdentityKind::LibvirtClusterIdentity)
    }
}
