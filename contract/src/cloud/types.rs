//! What the plans know of a cloud's resources, and what they ask it to make.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use capi_provider_runtime::account::Resource;
use capi_provider_runtime::capi::{Address, Endpoint, NodeInfo, StaticAddress};
use capi_provider_runtime::launch::Mark;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use secrecy::{ExposeSecret, SecretSlice};

use super::{ClusterSpec, Conventions, MachineSpec};
use crate::api::NetworkPart;

/// The cloud's id for a `T`. An instance's cannot be passed for a balancer's.
#[derive(Clone, Default, PartialEq)]
pub struct Id<T>(String, PhantomData<T>);

impl<T> Id<T> {
    pub fn new(id: impl Into<String>) -> Self {
        Self(id.into(), PhantomData)
    }
}

impl<T> Deref for Id<T> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<T> fmt::Display for Id<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<T> fmt::Debug for Id<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// What a providerID tells us.
#[derive(Clone, Debug, PartialEq)]
pub struct ProviderId {
    pub instance: Id<Instance>,
    /// Only if the cloud's form has one.
    pub account: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Pending,
    /// Its create takes several calls, and has not had them all. It comes no further by itself.
    Unfinished,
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

    /// False while it is on its way to another state.
    pub fn is_settled(&self) -> bool {
        !matches!(self, Self::Pending | Self::Unfinished | Self::Terminating)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    pub id: Id<Instance>,
    /// Empty if the cloud has no zones.
    pub zone: String,
    pub state: State,
    /// The cloud's own word on why the instance stopped or ended.
    pub state_reason: Option<String>,
    pub addresses: Vec<Address>,
    pub interruptible: bool,
    pub mark: Option<Mark>,
    /// The spec's mutable fields, as the cloud has them now. Empty if none is mutable.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Balancer {
    pub id: Id<Balancer>,
    pub state: State,
    /// It has no host until the cloud has given it an address.
    pub endpoint: Endpoint,
    pub targets: Vec<Id<Instance>>,
    pub mark: Option<Mark>,
}

/// One part of a cluster's network: the network itself, a subnet, a firewall.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    /// The adapter's word for it. It shows in the status, and in the gauge of orphans.
    pub kind: &'static str,
    pub id: Id<Part>,
    pub zone: Option<String>,
    pub state: State,
    pub mark: Option<Mark>,
    /// Whatever else `next_change` needs to know of it.
    pub details: BTreeMap<&'static str, String>,
}

/// Instances that the cloud keeps alike, and at a given number, by itself. A pool has one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub id: Id<Group>,
    pub state: State,
    /// How many members the cloud keeps.
    pub size: u32,
    /// The stamp of the template that new members get.
    pub stamp: String,
    pub members: Vec<Member>,
    /// The cloud's own word on why it runs fewer than `size`, if it has one.
    pub shortfall: Option<String>,
    pub mark: Option<Mark>,
}

/// An instance, as its group shows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub id: Id<Instance>,
    /// Empty if the cloud has no zones.
    pub zone: String,
    pub state: State,
    /// The stamp of the template that it was launched from.
    pub stamp: String,
}

/// A failure domain's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Zone(pub String);

#[derive(Clone, Debug)]
pub struct Capacity {
    pub cpus: u32,
    pub memory_mib: u32,
    pub disk_gib: u32,
    pub architecture: String,
}

/// Narrows a list. Callers check the marks again, so a cloud that cannot filter may return more.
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

/// What a machine boots from. It holds the cluster's keys, so it goes to the cloud and nowhere else.
#[derive(Clone, Debug)]
pub struct BootstrapData {
    /// As the bootstrap provider names it: `cloud-config` or `ignition`.
    pub format: String,
    pub bytes: SecretSlice<u8>,
}

impl PartialEq for BootstrapData {
    fn eq(&self, other: &Self) -> bool {
        self.format == other.format && self.bytes.expose_secret() == other.bytes.expose_secret()
    }
}

/// A request for an instance.
pub struct Launch<'a, C: Conventions> {
    pub mark: Mark,
    /// The idempotency key. If the cloud's must be short, send a hash of it.
    pub key: String,
    pub spec: &'a MachineSpec<C>,
    pub zone: Option<&'a str>,
    pub kubernetes_version: Option<&'a str>,
    pub is_control_plane: bool,
    pub bootstrap_data: &'a BootstrapData,
    /// `None` if the Cluster's infrastructure is another provider's.
    pub cluster: Option<&'a ClusterSpec<C>>,
    /// The cluster's own network. It is empty if the cluster has none.
    pub network: &'a [NetworkPart],
    /// Where the cluster's API server is reached, once that is known.
    pub endpoint: Option<&'a Endpoint>,
    /// One from each of the machine's `address_pools`, in their order.
    pub addresses: &'a [StaticAddress],
    /// What `Cloud::choose` gave. It is empty in an adapter that does not choose.
    pub choice: &'a str,
    /// What earlier calls with this key have made, if they did not finish it.
    pub unfinished: Option<&'a Instance>,
}

/// What a group launches its members from.
pub struct GroupTemplate<'a, C: Conventions> {
    /// A short text that tells this template from others. Store it with the template.
    pub stamp: &'a str,
    /// The zones to spread members over. Empty means all.
    pub zones: &'a [String],
    /// Each member. Its mark goes on the group too, and its key is for the group's create.
    pub member: Launch<'a, C>,
    /// As [`Launch::unfinished`].
    pub unfinished: Option<&'a Group>,
}

/// A request for a load balancer.
pub struct NewBalancer<'a> {
    pub mark: Mark,
    pub key: String,
    /// The port that it listens on, if the user has chosen one.
    pub port: Option<u16>,
    /// The port that the API servers behind it listen on, if the Cluster says.
    pub api_server_port: Option<u16>,
    pub network: &'a [Part],
    /// As [`Launch::unfinished`].
    pub unfinished: Option<&'a Balancer>,
}

/// A request for one change to a cluster's network.
pub struct NetworkChange<'a, Change> {
    pub mark: Mark,
    /// It is the same for every part of the cluster, so add to it what tells them apart.
    pub key: String,
    pub change: &'a Change,
    /// As [`Launch::unfinished`].
    pub unfinished: Option<&'a Part>,
}

impl Instance {
    pub const KIND: &str = "instance";
}

impl Balancer {
    pub const KIND: &str = "load balancer";
}

impl Group {
    pub const KIND: &str = "group";

    pub fn live_members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.state.is_live())
    }

    /// False while the cloud is still launching, or ending, something.
    pub fn is_settled(&self) -> bool {
        let is_full = self.live_members().count() >= self.size as usize;
        self.state.is_settled()
            && self.members.iter().all(|member| member.state.is_settled())
            && (is_full || self.shortfall.is_some() || !self.state.is_live())
    }
}

impl Capacity {
    /// As `status.capacity` and `status.nodeInfo` show it.
    pub(crate) fn in_status(&self) -> (Option<BTreeMap<String, Quantity>>, Option<NodeInfo>) {
        let resources = [
            ("cpu", self.cpus.to_string()),
            ("memory", format!("{}Mi", self.memory_mib)),
            ("ephemeral-storage", format!("{}Gi", self.disk_gib)),
        ];
        let resources = resources.map(|(name, amount)| (name.into(), Quantity(amount)));
        let node_info = NodeInfo {
            architecture: Some(self.architecture.clone()),
            operating_system: Some("linux".into()),
        };
        (Some(resources.into()), Some(node_info))
    }
}

impl Part {
    /// As the cluster's status shows it.
    pub fn in_status(&self) -> NetworkPart {
        NetworkPart {
            kind: self.kind.into(),
            zone: self.zone.clone(),
            id: self.id.to_string(),
        }
    }
}

/// Something that is made for an object, bears its mark, and is ended with it.
pub trait Owned: Resource + Clone {
    fn state(&self) -> &State;

    fn mark(&self) -> Option<&Mark>;
}

/// The four have these fields alike, and differ only in what they are called.
macro_rules! owned {
    ($resource:ty, $kind:expr) => {
        impl Owned for $resource {
            fn state(&self) -> &State {
                &self.state
            }

            fn mark(&self) -> Option<&Mark> {
                self.mark.as_ref()
            }
        }

        impl Resource for $resource {
            fn kind(&self) -> &'static str {
                $kind(self)
            }

            fn id(&self) -> &str {
                &self.id
            }

            fn live_mark(&self) -> Option<&Mark> {
                self.mark.as_ref().filter(|_| self.state.is_live())
            }
        }
    };
}

owned!(Instance, |_| Instance::KIND);
owned!(Balancer, |_| Balancer::KIND);
owned!(Group, |_| Group::KIND);
owned!(Part, |part: &Part| part.kind);

impl Resource for Zone {
    fn kind(&self) -> &'static str {
        "zone"
    }

    fn id(&self) -> &str {
        &self.0
    }
}
