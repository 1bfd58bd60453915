use capi_provider_contract::api::{ClusterStatus, InfraCluster};
use capi_provider_runtime::Names;
use capi_provider_runtime::capi::Endpoint;
use capi_provider_runtime::crd::Crd;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub fn crd(names: &Names) -> Crd {
    Crd::of::<Ec2Cluster>(names)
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
    version = "v1alpha1",
    kind = "Ec2Cluster",
    namespaced
)]
#[kube(
    status = "ClusterStatus",
    derive = "Default",
    doc = "The endpoint, zones and credentials of one Cluster."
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
        name = "Port",
        type_ = "integer",
        json_path = ".spec.controlPlaneEndpoint.port"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct Ec2ClusterSpec {
    /// Where the cluster's API server is reached. Leave it out, or give only a port, and the provider makes a load
    /// balancer and fills it in. Give a host and a port to bring your own. It cannot change once it has a host.
    pub control_plane_endpoint: Option<Endpoint>,

    /// The cluster's credentials. Without it, the manager uses its own, if it has any.
    pub identity_ref: Option<IdentityRef>,

    /// Set it to false if the endpoint will come from elsewhere, such as a hosted control plane. The provider then
    /// makes no load balancer, and waits for the Cluster's endpoint. The default is true. It cannot change.
    pub load_balancer: Option<bool>,

    /// The region of the cluster and its machines, such as `eu-west-1`. It cannot change.
    #[schemars(length(max = 32), pattern(r"^[a-z]+(-[a-z]+)+-[0-9]+$"))]
    pub region: String,

    /// Gives the cluster a VPC of its own, with an internet gateway. Without it, the cluster is in the region's default VPC. It cannot change.
    pub vpc: Option<Vpc>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vpc {
    /// Its IPv4 addresses, from /16 to /23. Each zone's subnet takes a sixteenth. The default is `10.0.0.0/16`.
    #[schemars(length(max = 18), extend("x-kubernetes-validations" = [{
        "rule": "isCIDR(self) && cidr(self).ip().family() == 4 && cidr(self).prefixLength() >= 16 && cidr(self).prefixLength() <= 23",
        "message": "give an IPv4 CIDR from /16 to /23, such as 10.0.0.0/16: a load balancer needs subnets of /27 or more"
    }]))]
    pub cidr: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IdentityRef {
    /// A Secret in the same namespace, with `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and perhaps `AWS_SESSION_TOKEN`.
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    )]
    pub name: String,
}

impl InfraCluster for Ec2Cluster {
    fn control_plane_endpoint(&self) -> Option<&Endpoint> {
        self.spec.control_plane_endpoint.as_ref()
    }

    fn secret(&self) -> Option<&str> {
        Some(&self.spec.identity_ref.as_ref()?.name)
    }

    fn allows_balancer(&self) -> bool {
        self.spec.load_balancer != Some(false)
    }
}
