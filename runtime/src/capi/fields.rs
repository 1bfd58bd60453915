//! Field types whose shape the contract fixes.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Tells Cluster API that provisioning is complete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Initialization {
    /// True once provisioning is complete. It never goes back to false.
    pub provisioned: Option<bool>,
}

impl Initialization {
    /// The value for an object that has been provisioned.
    pub const DONE: Option<Self> = Some(Self {
        provisioned: Some(true),
    });
}

/// One address of an instance.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    /// What kind of address this is.
    #[serde(rename = "type")]
    pub kind: AddressKind,
    /// The IP address or name.
    #[schemars(length(min = 1, max = 256))]
    pub address: String,
}

/// What kind of address one is.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[expect(
    missing_docs,
    reason = "a comment on a variant would change the form of the schema"
)]
pub enum AddressKind {
    InternalIP,
    ExternalIP,
    InternalDNS,
    ExternalDNS,
    Hostname,
}

/// Where a cluster's API server is reached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "!has(self.host) || has(self.port)", "message": "a host needs a port"}]))]
pub struct Endpoint {
    /// The host name or IP address.
    #[schemars(length(min = 1, max = 512))]
    pub host: Option<String>,
    /// The TCP port.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
}

impl Endpoint {
    /// True if it has a host. Cluster API takes an empty one for none.
    pub fn has_host(&self) -> bool {
        self.host.as_ref().is_some_and(|host| !host.is_empty())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.host.as_deref().unwrap_or_default();
        write!(f, "{host}:{}", self.port.unwrap_or_default())
    }
}

/// A place where machines can be put, such as a zone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureDomain {
    /// What a Machine's `spec.failureDomain` may name.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
    /// True if control-plane machines may be placed here.
    pub control_plane: Option<bool>,
}

/// A Node's platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeInfo {
    /// The CPU architecture, such as `amd64` or `arm64`.
    pub architecture: Option<String>,
    /// The operating system, such as `linux`.
    pub operating_system: Option<String>,
}

/// What a template makes its objects from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template<Spec> {
    /// Copied to each object that is made from the template.
    pub metadata: Option<TemplateMetadata>,
    /// The spec of each object that is made from the template.
    pub spec: Spec,
}

/// The metadata that a template gives to its objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Labels for each object.
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for each object.
    pub annotations: Option<BTreeMap<String, String>>,
}
