use std::{collections::BTreeMap, fmt, time::Duration};

use secrecy::SecretSlice;

use crate::api::AcmeMachineSpec;
use crate::capi::{Address, Endpoint};

#[derive(Clone, Debug)]
pub struct Identity {
    pub account: String,
    /// The longest that a read may lag a write.
    pub consistency_window: Duration,
}

/// Says which object a cloud resource was made for. It holds no UID, because a move changes UIDs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub namespace: String,
    pub name: String,
    pub cluster: String,
    /// From the object's launch record.
    pub token: String,
}

impl Mark {
    pub fn names(&self, namespace: &str, name: &str) -> bool {
        self.namespace == namespace && self.name == name
    }

    /// The idempotency key. The names are in it so that copied YAML, with a copied token, gets its own resource.
    pub fn key(&self) -> String {
        format!("{}/{}/{}", self.namespace, self.name, self.token)
    }
}

/// Narrows a list. Callers check marks again, so a cloud that cannot filter may return more.
#[derive(Clone, Copy, Debug)]
pub enum Filter<'a> {
    All,
    Namespace(&'a str),
    Cluster {
        namespace: &'a str,
        cluster: &'a str,
    },
    Token(&'a str),
}

pub struct Launch<'a> {
    pub mark: Mark,
    pub spec: &'a AcmeMachineSpec,
    pub zone: Option<&'a str>,
    pub kubernetes_version: Option<&'a str>,
    pub bootstrap_data: &'a SecretSlice<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Pending,
    Running,
    Stopped,
    Terminating,
    /// Gone for good, though still listed.
    Terminated,
    /// Clouds add states. One that we do not know is neither ready nor gone.
    Other(String),
}

impl State {
    /// True unless it has ended, or is ending.
    pub fn is_live(&self) -> bool {
        !matches!(self, Self::Terminating | Self::Terminated)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    pub id: String,
    pub zone: String,
    pub state: State,
    /// The cloud's own word on why the instance stopped or ended.
    pub state_reason: Option<String>,
    pub addresses: Vec<Address>,
    pub interruptible: bool,
    pub mark: Option<Mark>,
    /// The spec's mutable fields as the cloud has them now, for `needs_update`.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Balancer {
    pub id: String,
    pub state: State,
    pub endpoint: Endpoint,
    /// Instance ids.
    pub targets: Vec<String>,
    pub mark: Option<Mark>,
}

#[derive(Clone, Debug)]
pub struct Capacity {
    pub cpus: u32,
    pub memory_mib: u32,
    pub disk_gib: u32,
    pub architecture: String,
}

/// It must equal the Node's `spec.providerID`, byte for byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProviderId<'a> {
    pub account: &'a str,
    pub zone: &'a str,
    pub id: &'a str,
}

impl<'a> ProviderId<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.strip_prefix("acme://")?.splitn(3, '/');
        Some(Self {
            account: parts.next()?,
            zone: parts.next()?,
            id: parts.next()?,
        })
    }
}

impl fmt::Display for ProviderId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "acme://{}/{}/{}", self.account, self.zone, self.id)
    }
}
