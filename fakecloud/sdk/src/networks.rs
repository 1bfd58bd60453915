//! Regions, and the networks in them.

use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Client, Created, Error, Page, State, Tags};

/// Names the region that a call is about. Without it, a client's call is about the default region.
pub const REGION_HEADER: &str = "region";

/// A private network, or a subnet: the part of a network that is in one zone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Network {
    pub id: String,
    pub name: String,
    /// It is `running` until it is deleted.
    pub state: State,
    pub region: String,
    pub cidr: String,
    /// Only a subnet has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subnet: Option<Subnet>,
    pub tags: Tags,
}

/// Where a subnet is.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Subnet {
    /// The id of the network that it is part of.
    pub network: String,
    pub zone: String,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CreateNetwork {
    pub name: String,
    /// A range of IPv4 addresses, from /8 to /28.
    pub cidr: String,
    /// Makes it a subnet. A network has at most one in each zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subnet: Option<Subnet>,
    #[serde(default)]
    pub tags: Tags,
}

impl CreateNetwork {
    pub fn new(name: impl Into<String>, cidr: impl Into<String>, tags: Tags) -> Self {
        Self {
            name: name.into(),
            cidr: cidr.into(),
            subnet: None,
            tags,
        }
    }

    /// Makes it the subnet of this network in this zone.
    pub fn subnet_of(self, network: impl Into<String>, zone: impl Into<String>) -> Self {
        let subnet = Subnet {
            network: network.into(),
            zone: zone.into(),
        };
        Self {
            subnet: Some(subnet),
            ..self
        }
    }
}

impl Client {
    pub async fn create_network(
        &self,
        key: &str,
        network: &CreateNetwork,
    ) -> Result<Created<Network>, Error> {
        self.create("networks", key, network).await
    }

    /// Every network and subnet that has all of these tags.
    pub async fn networks(&self, tags: &[(&str, &str)]) -> Result<Vec<Network>, Error> {
        self.list("networks", tags).await
    }

    /// One page of the networks and subnets that have all of these tags.
    pub async fn networks_page(
        &self,
        tags: &[(&str, &str)],
        page: Option<&str>,
    ) -> Result<Page<Network>, Error> {
        self.send(self.page_request("networks", tags, page)).await
    }

    /// Fails with `InvalidState` while anything is in it. Safe to repeat.
    pub async fn delete_network(&self, id: &str) -> Result<Network, Error> {
        self.send(self.request(Method::DELETE, &["networks", id]))
            .await
    }
}
