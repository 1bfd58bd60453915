//! Wire types.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type Tags = BTreeMap<String, String>;

/// The account that a token belongs to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub id: String,
    /// The longest that a read may lag a write.
    pub consistency_window_ms: u64,
    /// The most instances that may be live at once.
    pub instance_quota: u32,
    /// The longest that an operation runs. It is 0 if creates return none.
    #[serde(default)]
    pub longest_operation_ms: u64,
}

/// What can be launched, and where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Catalogue {
    /// All of the cloud's. The first is the default.
    #[serde(default)]
    pub regions: Vec<String>,
    /// Those of the call's region. The first is the default.
    pub zones: Vec<String>,
    pub instance_types: Vec<InstanceType>,
    pub images: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceType {
    pub name: String,
    pub cpus: u32,
    #[serde(rename = "memoryMiB")]
    pub memory_mib: u32,
    /// As Kubernetes spells it: `amd64` or `arm64`.
    pub architecture: String,
}

/// Where an instance or a load balancer is in its life. A balancer is never `Stopped`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
// A string and no enumeration, so that generated clients take a newer state too.
#[schemars(
    with = "String",
    description = "pending, running, stopped, terminating or terminated. Expect others too."
)]
#[non_exhaustive]
pub enum State {
    #[default]
    Pending,
    Running,
    Stopped,
    Terminating,
    /// Gone, but still listed for a while.
    Terminated,
    /// A state that is newer than this SDK.
    #[serde(untagged)]
    Other(String),
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An instance. Its user data is never returned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub id: String,
    pub name: String,
    pub state: State,
    /// Why the cloud itself changed the state: a failed boot, a spot reclaim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_reason: Option<String>,
    /// It is made, and waits for its first start. Only a cloud with `--create-in-steps` has such instances.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_started: bool,
    #[serde(default)]
    pub region: String,
    /// The id of the network that it is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    pub zone: String,
    pub instance_type: String,
    pub image: String,
    #[serde(rename = "diskGiB")]
    pub disk_gib: u32,
    pub spot: bool,
    /// In no particular order.
    pub addresses: Vec<Address>,
    pub tags: Tags,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    #[serde(rename = "type")]
    pub kind: AddressKind,
    pub address: String,
}

/// An instance has one private IP address, and a public one if it asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AddressKind {
    Private,
    Public,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CreateInstance {
    /// Also its host name. Names need not be unique.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The id of the network that it goes into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    pub instance_type: String,
    pub image: String,
    /// Chooses the build of the image that has this Kubernetes installed, such as `v1.34.0`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    #[serde(rename = "diskGiB")]
    pub disk_gib: u32,
    #[serde(default, rename = "publicIP")]
    pub public_ip: bool,
    #[serde(default)]
    pub spot: bool,
    #[serde(default)]
    #[schemars(with = "String", extend("format" = "byte"))]
    pub user_data: UserData,
    #[serde(default)]
    pub tags: Tags,
}

/// Bytes for the instance to boot from: base64 on the wire, and hidden from `Debug`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct UserData(pub Vec<u8>);

impl fmt::Debug for UserData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "UserData({} bytes)", self.0.len())
    }
}

impl Serialize for UserData {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for UserData {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The decoder's own error would quote the data.
        let decoded = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        decoded
            .map(Self)
            .map_err(|_| serde::de::Error::custom("userData must be base64"))
    }
}

/// Applied as one change. Tags that it does not name stay.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpdateTags {
    pub set: Tags,
    pub remove: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadBalancer {
    pub id: String,
    pub name: String,
    pub state: State,
    #[serde(default)]
    pub region: String,
    /// The id of the network that it is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    pub host: String,
    pub port: u16,
    /// The ids of the registered instances. One that ends stays here until it is deregistered.
    pub targets: Vec<String>,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CreateLoadBalancer {
    pub name: String,
    /// Without one, the cloud picks a free port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// The id of the network that it goes into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    #[serde(default)]
    pub tags: Tags,
}

/// One page of a list, oldest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_page_token: Option<String>,
}

/// What an instance wrote to its console.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Logs {
    pub lines: Vec<String>,
}
