//! The parts of a provider's kinds that are the same for every cloud. Doc comments here are what
//! `kubectl explain` shows.

use std::collections::BTreeMap;

use capi_provider_runtime::capi::{Address, Conditions, FailureDomain, Initialization, NodeInfo};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the provider last saw. All of it can be rebuilt from the cloud.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineStatus {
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

/// What the provider last saw. All of it can be rebuilt from the cloud.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// Tells Cluster API that the cluster's infrastructure has been provisioned.
    pub initialization: Option<Initialization>,

    /// `Ready` says what the cluster waits for, or what is wrong. `Paused` says whether it is left alone.
    pub conditions: Option<Conditions>,

    /// The cloud's zones, over which Cluster API spreads machines.
    #[schemars(length(min = 1, max = 100))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub failure_domains: Option<Vec<FailureDomain>>,

    /// The parts of the cluster's own network, once all of them are in place. Machines are launched into it.
    #[schemars(length(max = 256))]
    pub network: Option<Vec<NetworkPart>>,

    /// True while the endpoint is in place. Contracts before v1beta2 read this field.
    pub ready: Option<bool>,
}

/// One part of a cluster's network.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct NetworkPart {
    /// What it is, such as `network` or `subnet`.
    pub kind: String,
    /// The zone that it is in, if it is in only one.
    pub zone: Option<String>,
    /// Its id at the cloud.
    pub id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.?maxSurge.orValue(1) > 0 || self.?maxUnavailable.orValue(1) > 0",
    "message": "with both at 0, no member could ever be replaced: raise maxSurge or maxUnavailable"
}]))]
pub struct Rollout {
    /// How many more members than the MachinePool's replicas may run during a roll. The default is 1.
    #[schemars(range(min = 0, max = 10000))]
    pub max_surge: Option<i32>,

    /// How many fewer members than that may be available during a roll. The default is 0, or 1 if there is no surge.
    #[schemars(range(min = 0, max = 10000))]
    pub max_unavailable: Option<i32>,
}

/// What the provider last saw. All of it can be rebuilt from the cloud.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// Tells Cluster API that the pool has been provisioned.
    pub initialization: Option<Initialization>,

    /// `Ready` says what the pool waits for, or what is wrong. `Paused` says whether it is left alone.
    pub conditions: Option<Conditions>,

    /// True once the pool has been provisioned, whatever goes wrong later. Cluster API follows the members only while it is true.
    pub ready: Option<bool>,

    /// The number of members.
    pub replicas: Option<i32>,

    /// The kind that stands for each member. It has Cluster API make a Machine for each.
    #[schemars(length(min = 1, max = 63))]
    pub infrastructure_machine_kind: Option<String>,

    /// The resources of a new member's Node, so that an autoscaler can scale from zero.
    pub capacity: Option<BTreeMap<String, Quantity>>,

    /// That Node's platform.
    pub node_info: Option<NodeInfo>,
}

/// What a Node made from this template will offer, so that an autoscaler can scale from zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateStatus {
    /// The Node's resources.
    pub capacity: Option<BTreeMap<String, Quantity>>,

    /// The Node's platform.
    pub node_info: Option<NodeInfo>,

    /// `Ready` says why the capacity is not known, if it is not.
    pub conditions: Option<Conditions>,
}
