//! What the cloud really did for the caller's account. Reading it is never faulted or journaled.

use std::collections::BTreeMap;
use std::fmt;

use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::pages::Trail;
use crate::reply::Reply;
use crate::{Client, Code, Error};

/// A kind of call.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Operation {
    GetAccount,
    GetCatalogue,
    CreateInstance,
    GetInstance,
    ListInstances,
    StopInstance,
    StartInstance,
    TerminateInstance,
    UpdateTags,
    GetLogs,
    CreateLoadBalancer,
    GetLoadBalancer,
    ListLoadBalancers,
    DeleteLoadBalancer,
    Register,
    Deregister,
    CreateNetwork,
    ListNetworks,
    DeleteNetwork,
    GetOperation,
    CreateGroup,
    GetGroup,
    ListGroups,
    ResizeGroup,
    SetGroupTemplate,
    PruneGroupVersions,
    RemoveMember,
    DeleteGroup,
}

impl Operation {
    pub const ALL: &[Self] = &[
        Self::GetAccount,
        Self::GetCatalogue,
        Self::CreateInstance,
        Self::GetInstance,
        Self::ListInstances,
        Self::StopInstance,
        Self::StartInstance,
        Self::TerminateInstance,
        Self::UpdateTags,
        Self::GetLogs,
        Self::CreateLoadBalancer,
        Self::GetLoadBalancer,
        Self::ListLoadBalancers,
        Self::DeleteLoadBalancer,
        Self::Register,
        Self::Deregister,
        Self::CreateNetwork,
        Self::ListNetworks,
        Self::DeleteNetwork,
        Self::GetOperation,
        Self::CreateGroup,
        Self::GetGroup,
        Self::ListGroups,
        Self::ResizeGroup,
        Self::SetGroupTemplate,
        Self::PruneGroupVersions,
        Self::RemoveMember,
        Self::DeleteGroup,
    ];

    /// Whether it can change anything.
    pub fn is_write(self) -> bool {
        !matches!(
            self,
            Self::GetAccount
                | Self::GetCatalogue
                | Self::GetInstance
                | Self::ListInstances
                | Self::GetLogs
                | Self::GetLoadBalancer
                | Self::ListLoadBalancers
                | Self::ListNetworks
                | Self::GetOperation
                | Self::GetGroup
                | Self::ListGroups
        )
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Journal {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// The sequence number of the newest entry that the cloud has, or 0.
    pub last_sequence: u64,
    /// How many old entries the cloud has dropped.
    pub dropped: u64,
    /// Clients' calls since the cloud started. Exact, whatever was dropped.
    pub counters: BTreeMap<Operation, Counter>,
}

impl Journal {
    pub fn counter(&self, operation: Operation) -> Counter {
        self.counters.get(&operation).copied().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counter {
    pub calls: u64,
    /// Calls that changed something. For `create-instance`, the instances ever launched, apart from groups' members.
    pub changes: u64,
    /// Calls that got an error or no reply, and creates whose operation failed.
    pub failures: u64,
}

/// One call. It never holds a body or a token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// From 1, with no gaps.
    pub sequence: u64,
    /// Milliseconds since the Unix epoch.
    pub time_ms: u64,
    pub actor: Actor,
    pub operation: Operation,
    /// The id that the call named or made. For `register`, `deregister` and `remove-member`, the instance's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// The resource's name. A create has it even if it was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The ids of what else a write is about: the group, load balancer, subnet, network or operation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related: Vec<String>,
    pub outcome: Outcome,
    /// The error, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    /// The error's message, or why the cloud ended an instance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Whether the call changed anything, whatever its caller was told.
    pub changed: bool,
    /// The names of the effects that fired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
}

impl Entry {
    /// A call that got an error or no reply, an operation that failed, or an instance that a fault ended.
    pub fn is_failure(&self) -> bool {
        self.cause.is_some() || matches!(self.outcome, Outcome::Hung | Outcome::Lost)
    }

    /// Whether it is part of what happened to the resource or operation with this id.
    pub fn is_about(&self, id: &str) -> bool {
        self.resource.iter().chain(&self.related).any(|it| it == id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Actor {
    Client,
    /// See [`Client::as_operator`].
    Operator,
    /// The cloud itself: a failed boot, a spot reclaim, a group that launches or ends a member.
    Cloud,
}

/// What the caller saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    Ok,
    Error,
    Hung,
    Lost,
    /// Nothing: an earlier call has landed late, or its operation has ended. It has a code if that failed. It is
    /// not counted as a call again.
    Landed,
}

impl Client {
    /// Every entry that the cloud still has, and the counters.
    pub async fn journal(&self) -> Result<Journal, Error> {
        self.journal_after(0).await
    }

    /// The entries after this sequence number, and the counters. `u64::MAX` asks for the counters alone.
    pub async fn journal_after(&self, mut sequence: u64) -> Result<Journal, Error> {
        let mut entries = Vec::new();
        let mut trail = Trail::default();
        loop {
            let request = self
                .request(Method::GET, &["journal"])
                .query(&[("after", sequence)]);
            let Reply {
                value: mut page,
                bytes,
            } = self.exchange::<Journal>(request).await?;
            sequence = page.entries.last().map_or(u64::MAX, |entry| entry.sequence);
            entries.append(&mut page.entries);
            if sequence >= page.last_sequence {
                return Ok(Journal { entries, ..page });
            }
            trail
                .follow(bytes, &sequence.to_string())
                .map_err(|cause| self.unusable(cause))?;
        }
    }
}
