//! Cluster API's contract for static addresses. An IPAM provider owns pools of addresses. Whoever
//! needs one makes an IPAddressClaim, and the IPAM provider answers with an IPAddress.

use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::views::core_kind;

core_kind!(IPAddressClaim, "ipaddressclaims", "ipam.cluster.x-k8s.io");
core_kind!(IPAddress, "ipaddresses", "ipam.cluster.x-k8s.io");

/// A pool of an IPAM provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct AddressPool {
    /// The pool's API group, such as `ipam.cluster.x-k8s.io`.
    #[schemars(length(min = 1, max = 253))]
    pub api_group: String,
    /// Its kind, such as `InClusterIPPool`.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// An address that a pool has given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StaticAddress {
    /// The address itself.
    pub ip: IpAddr,
    /// The length of its network's prefix.
    pub prefix: u8,
    /// That network's gateway, if it has one.
    pub gateway: Option<IpAddr>,
}

/// A request for one address.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct IPAddressClaim {
    metadata: ObjectMeta,
    status: serde_json::Value,
}

impl IPAddressClaim {
    /// The name of its IPAddress, once it has one.
    pub fn address_name(&self) -> Option<&str> {
        let name = self.status["addressRef"]["name"].as_str();
        name.filter(|name| !name.is_empty())
    }
}

/// The answer to a claim.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct IPAddress {
    metadata: ObjectMeta,
    spec: IPAddressSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct IPAddressSpec {
    address: String,
    prefix: Option<u8>,
    gateway: String,
}

impl IPAddress {
    /// `None` unless all of it can be read.
    pub fn parse(&self) -> Option<StaticAddress> {
        let gateway = Some(&self.spec.gateway).filter(|it| !it.is_empty());
        Some(StaticAddress {
            ip: self.spec.address.parse().ok()?,
            prefix: self.spec.prefix?,
            gateway: gateway.map(|it| it.parse()).transpose().ok()?,
        })
    }
}
