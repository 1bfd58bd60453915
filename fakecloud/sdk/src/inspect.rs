//! What an operator can see and do inside an instance. These calls are never faulted or journaled.

use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Client, Error};

/// Tells which user data an instance was given, without showing it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct UserDataDigest {
    /// Of the bytes as they were before base64, in lowercase hexadecimal.
    pub sha256: String,
}

/// Whether an instance has a Kubernetes Node, and if not, why.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeReport {
    pub state: NodeState,
    /// The Node's name, once the instance has joined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub control_plane: bool,
    /// The `HOST:PORT` that its kubeadm was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// Why there is no ready Node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NodeState {
    /// The instance is still pending.
    #[default]
    Booting,
    /// An operator holds its boot, so kubeadm has not run.
    Held,
    /// Its kubeadm lacks something, and keeps trying.
    Waiting,
    /// Its user data cannot be used.
    Failed,
    /// Its user data does not run kubeadm.
    Plain,
    Ready,
    /// It has joined, but its kubelet is not running.
    NotReady,
    /// It has joined, and a client has deleted its Node.
    Deleted,
    /// The instance is terminated.
    Ended,
    /// A state that is newer than this SDK.
    #[serde(other)]
    Unknown,
}

impl Client {
    pub async fn instance_node(&self, id: &str) -> Result<NodeReport, Error> {
        self.send(self.request(Method::GET, &["instances", id, "node"]))
            .await
    }

    /// Keeps kubeadm from running on an instance that has not joined yet. To catch an instance before it can join,
    /// set [`Effect::HoldBoot`](crate::Effect::HoldBoot). Safe to repeat.
    pub async fn hold_boot(&self, id: &str) -> Result<NodeReport, Error> {
        self.send(self.request(Method::POST, &["instances", id, "hold"]))
            .await
    }

    /// Lets a held instance run kubeadm. Safe to repeat.
    pub async fn release_boot(&self, id: &str) -> Result<NodeReport, Error> {
        self.send(self.request(Method::POST, &["instances", id, "release"]))
            .await
    }

    /// Answers for as long as the instance is listed.
    pub async fn user_data_digest(&self, id: &str) -> Result<UserDataDigest, Error> {
        self.send(self.request(Method::GET, &["instances", id, "user-data-digest"]))
            .await
    }
}
