//! What goes into the model, and what comes out.

use std::time::Duration;

use fakecloud_sdk::{
    Account, ApiError, Catalogue, Code, CreateGroup, CreateInstance, CreateLoadBalancer,
    CreateNetwork, Group, Instance, LaunchTemplate, LoadBalancer, Logs, LongOperation, Network,
    Operation, Page, UpdateTags,
};
use serde::Serialize;

use super::catalogue::{self, Region};

#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    /// The account that the token belongs to.
    pub account: &'a str,
    pub expected_account: Option<&'a str>,
    /// Sees the truth, and meets no fault.
    pub operator: bool,
}

#[derive(Clone, Debug)]
pub enum Call {
    GetAccount,
    GetCatalogue,
    CreateInstance {
        key: Option<String>,
        request: CreateInstance,
    },
    GetInstance(String),
    ListInstances(Query),
    StopInstance(String),
    StartInstance(String),
    TerminateInstance(String),
    UpdateTags(String, UpdateTags),
    GetLogs(String),
    CreateLoadBalancer {
        key: Option<String>,
        request: CreateLoadBalancer,
    },
    GetLoadBalancer(String),
    ListLoadBalancers(Query),
    DeleteLoadBalancer(String),
    Register {
        balancer: String,
        instance: String,
    },
    Deregister {
        balancer: String,
        instance: String,
    },
    CreateNetwork {
        key: Option<String>,
        request: CreateNetwork,
    },
    ListNetworks(Query),
    DeleteNetwork(String),
    GetOperation(String),
    CreateGroup {
        key: Option<String>,
        request: CreateGroup,
    },
    GetGroup(String),
    ListGroups(Query),
    ResizeGroup(String, u32),
    SetGroupTemplate(String, LaunchTemplate),
    PruneGroupVersions(String),
    UpdateGroupTags(String, UpdateTags),
    RemoveMember {
        group: String,
        instance: String,
    },
    DeleteGroup(String),
    /// A call that names a region.
    InRegion(String, Box<Call>),
    /// A request that could not be parsed. It is still limited, faulted and journaled.
    Malformed(Operation, Refusal),
}

impl Call {
    pub fn in_region(self, region: impl Into<String>) -> Self {
        Self::InRegion(region.into(), Box::new(self))
    }

    /// The call itself, wherever it is made.
    pub(super) fn unplaced(&self) -> &Self {
        match self {
            Self::InRegion(_, call) => call.unplaced(),
            call => call,
        }
    }

    pub(super) fn region(&self) -> Result<&'static Region, Refusal> {
        match self {
            Self::InRegion(name, _) => catalogue::region(name),
            _ => Ok(catalogue::DEFAULT_REGION),
        }
    }

    /// The operation, and the resource that the call names.
    pub fn subject(&self) -> (Operation, Option<&String>) {
        match self {
            Self::GetAccount => (Operation::GetAccount, None),
            Self::GetCatalogue => (Operation::GetCatalogue, None),
            Self::CreateInstance { .. } => (Operation::CreateInstance, None),
            Self::GetInstance(id) => (Operation::GetInstance, Some(id)),
            Self::ListInstances(_) => (Operation::ListInstances, None),
            Self::StopInstance(id) => (Operation::StopInstance, Some(id)),
            Self::StartInstance(id) => (Operation::StartInstance, Some(id)),
            Self::TerminateInstance(id) => (Operation::TerminateInstance, Some(id)),
            Self::UpdateTags(id, _) => (Operation::UpdateTags, Some(id)),
            Self::GetLogs(id) => (Operation::GetLogs, Some(id)),
            Self::CreateLoadBalancer { .. } => (Operation::CreateLoadBalancer, None),
            Self::GetLoadBalancer(id) => (Operation::GetLoadBalancer, Some(id)),
            Self::ListLoadBalancers(_) => (Operation::ListLoadBalancers, None),
            Self::DeleteLoadBalancer(id) => (Operation::DeleteLoadBalancer, Some(id)),
            Self::Register { instance, .. } => (Operation::Register, Some(instance)),
            Self::Deregister { instance, .. } => (Operation::Deregister, Some(instance)),
            Self::CreateNetwork { .. } => (Operation::CreateNetwork, None),
            Self::ListNetworks(_) => (Operation::ListNetworks, None),
            Self::DeleteNetwork(id) => (Operation::DeleteNetwork, Some(id)),
            Self::GetOperation(id) => (Operation::GetOperation, Some(id)),
            Self::CreateGroup { .. } => (Operation::CreateGroup, None),
            Self::GetGroup(id) => (Operation::GetGroup, Some(id)),
            Self::ListGroups(_) => (Operation::ListGroups, None),
            Self::ResizeGroup(id, _) => (Operation::ResizeGroup, Some(id)),
            Self::SetGroupTemplate(id, _) => (Operation::SetGroupTemplate, Some(id)),
            Self::PruneGroupVersions(id) => (Operation::PruneGroupVersions, Some(id)),
            Self::UpdateGroupTags(id, _) => (Operation::UpdateTags, Some(id)),
            Self::RemoveMember { instance, .. } => (Operation::RemoveMember, Some(instance)),
            Self::DeleteGroup(id) => (Operation::DeleteGroup, Some(id)),
            Self::InRegion(_, call) => call.subject(),
            Self::Malformed(operation, _) => (*operation, None),
        }
    }
}

/// Which part of a list to return.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// A resource must have all of them.
    pub tags: Vec<(String, String)>,
    /// Leaves out what is terminated.
    pub live: bool,
    pub page_token: Option<String>,
    pub page_size: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Reply {
    Account(Account),
    Catalogue(Catalogue),
    Group(Group),
    Groups(Page<Group>),
    Instance(Instance),
    Instances(Page<Instance>),
    LoadBalancer(LoadBalancer),
    LoadBalancers(Page<LoadBalancer>),
    Logs(Logs),
    Network(Network),
    Networks(Page<Network>),
    Operation(LongOperation),
    /// A create will end later.
    Begun {
        operation: LongOperation,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub result: Result<Reply, Refusal>,
    pub delivery: Delivery,
    /// Whether the call changed anything. The caller is not told.
    pub changed: bool,
}

/// What becomes of a call's result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    After(Duration),
    /// The connection stays open, and silent.
    Hang,
    /// The connection is closed.
    Drop,
}

/// An error that has no request id yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub code: Code,
    pub message: String,
    pub field: Option<&'static str>,
    pub retry_after: Option<Duration>,
}

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            field: None,
            retry_after: None,
        }
    }

    pub fn invalid(field: &'static str, message: impl Into<String>) -> Self {
        Self {
            field: Some(field),
            ..Self::new(Code::InvalidParameter, message)
        }
    }

    pub fn unless_account(account: &str, expected: Option<&str>) -> Result<(), Self> {
        expected
            .filter(|expected| *expected != account)
            .map_or(Ok(()), |expected| {
                let message = format!(
                    "the token is for the account \"{account}\", not \"{}\"",
                    excerpt(expected)
                );
                Err(Self::new(Code::WrongAccount, message))
            })
    }

    pub fn into_error(self, request_id: String) -> ApiError {
        let Self {
            code,
            message,
            field,
            retry_after,
        } = self;
        ApiError {
            code,
            message,
            field: field.map(str::to_owned),
            request_id,
            retry_after,
        }
    }
}

/// A caller's text, fit to repeat in a message or the journal: short, and on one line.
pub(super) fn excerpt(text: &str) -> String {
    let mut characters = text.chars();
    let start: String = characters
        .by_ref()
        .take(64)
        .flat_map(char::escape_debug)
        .collect();
    if characters.next().is_some() {
        start + "…"
    } else {
        start
    }
}
