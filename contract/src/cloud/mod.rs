//! The seam: what the plans ask of a cloud. Whatever has a default here, an adapter may leave out.

mod types;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;

use async_trait::async_trait;
use capi_provider_runtime::Names;
pub use capi_provider_runtime::account::{CloudAddress, Error, ErrorKind, Identity, Limits, Page};
pub use capi_provider_runtime::capi::StaticAddress;
pub use capi_provider_runtime::launch::{Created, Mark, Operation};
use k8s_openapi::ByteString;
use kube::core::object::HasSpec;

pub(crate) use self::types::Owned;
pub use self::types::{
    Balancer, BootstrapData, Capacity, Filter, Group, GroupTemplate, Id, Instance, Launch, Member,
    NetworkChange, NewBalancer, Part, ProviderId, State, Zone,
};
use crate::api::{InfraCluster, InfraMachine, InfraMachinePool, InfraMachineTemplate, NetworkPart};

pub type Result<T> = std::result::Result<T, Error>;

/// The spec of the provider's InfraMachine.
pub type MachineSpec<C> = <<C as Conventions>::Machine as HasSpec>::Spec;
/// The spec of the provider's InfraCluster.
pub type ClusterSpec<C> = <<C as Conventions>::Cluster as HasSpec>::Spec;

/// What is true of the cloud without asking it. These are pure functions, and the plans call them.
pub trait Conventions: Sized + Send + Sync + 'static {
    type Machine: InfraMachine;
    type Cluster: InfraCluster;
    type MachineTemplate: InfraMachineTemplate<MachineSpec<Self>>;
    type Connector: Connect<Cloud = Self>;

    /// One change to a cluster's network. A cloud with no networks says `Infallible`.
    type Change: Clone + Debug + PartialEq + Send + Sync;

    const NAMES: Names;

    /// How hard one account may be driven. Flags can change it.
    const LIMITS: Limits;

    /// The scope that a cluster is in if `scope` gives none, if that has a name too.
    const DEFAULT_SCOPE: Option<&str> = None;

    /// If false, a cluster waits for its user to give an endpoint.
    const HAS_LOAD_BALANCERS: bool = false;

    /// If true, [`Cloud::choose`] is called before a machine is launched.
    const CHOOSES: bool = false;

    /// The providerID. It must equal the Node's `spec.providerID`, byte for byte.
    fn provider_id(account: &str, scope: Option<&str>, instance: &Instance) -> String;

    /// Reads back what `provider_id` wrote. `None` if the text has another form.
    fn parse_provider_id(text: &str) -> Option<ProviderId>;

    /// The region or project that a cluster and its machines are in.
    fn scope(_cluster: &ClusterSpec<Self>) -> Option<String> {
        None
    }

    /// Says why the cloud cannot take this data, if it cannot. Give sizes and limits, and never the data.
    fn check_bootstrap_data(_data: &BootstrapData) -> std::result::Result<(), String> {
        Ok(())
    }

    /// The spec's mutable fields, in the form of `Instance::settings`. If the two differ, the
    /// instance is updated.
    fn settings(_spec: &MachineSpec<Self>) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// True if this cluster gets a network of its own.
    fn has_network(_cluster: &ClusterSpec<Self>) -> bool {
        false
    }

    /// The next change that the network needs, or `None` once it is complete.
    ///
    /// `parts` are those that run. An error says which field of the spec can never work, and why.
    fn next_change(
        _cluster: &ClusterSpec<Self>,
        _zones: &[Zone],
        _parts: &[Part],
    ) -> std::result::Result<Option<Self::Change>, String> {
        Ok(None)
    }

    /// Which of a deleted cluster's live parts goes next: one that no other depends on.
    fn next_removal(parts: &[Part]) -> Option<&Part> {
        parts.first()
    }
}

/// Holds the cloud's address and the connections to it.
pub trait Connect: Send + Sync + 'static {
    type Cloud;
    type Credentials: Clone + PartialEq + Send + Sync;

    /// Reads the data of a cluster's Secret. The error must not quote it.
    fn from_secret(data: &BTreeMap<String, ByteString>) -> anyhow::Result<Self::Credentials>;

    /// Reads the manager's own credentials. The error must not quote them.
    fn from_file(path: &Path) -> anyhow::Result<Self::Credentials>;

    /// Where the calls go. Only the cloud at this address can say that a resource is gone.
    fn address(&self) -> CloudAddress<Self::Credentials>;

    /// Given an account, every call must fail with `WrongAccount` unless the credentials are for
    /// that account. In any other, "not found" would leak an instance.
    fn connect(
        &self,
        credentials: &Self::Credentials,
        scope: Option<&str>,
        account: Option<&str>,
    ) -> Self::Cloud;
}

/// One account at the cloud.
///
/// Callers add deadlines, rate limits, retries and metrics, so an adapter adds none. Reads may lag
/// writes, and a call that fails may still have taken effect, so every write must be safe to repeat.
#[async_trait]
pub trait Cloud: Conventions {
    /// The account that the credentials belong to.
    async fn identity(&self) -> Result<Identity>;

    /// The failure domains.
    async fn zones(&self) -> Result<Vec<Zone>> {
        Ok(Vec::new())
    }

    /// What a Node made from this spec would offer.
    async fn capacity(&self, spec: &MachineSpec<Self>) -> Result<Capacity>;

    /// Makes a choice that every call of one launch must agree on, such as a VM's id or a host, in at
    /// most 256 bytes. It is stored before `launch` is called, and comes back as `launch.choice`.
    ///
    /// It must change nothing. If someone else takes what was chosen, fail `launch` with `ChoiceTaken`.
    async fn choose(&self, _launch: &Launch<'_, Self>) -> Result<String> {
        Err(lacks("choice to make"))
    }

    /// Makes at most one instance for a key, however often it is called, and puts the mark on it in
    /// the same call. A repeat answers as the first call did, or fails with `AlreadyExists`.
    ///
    /// If that takes several calls, show the instance as `State::Unfinished` until the last. This is
    /// then called again, with `launch.unfinished`, until it is not.
    async fn launch(&self, launch: &Launch<'_, Self>) -> Result<Created<Instance>>;

    /// How an operation is going that one of this adapter's creates or updates returned.
    async fn operation(&self, _id: &str) -> Result<Operation> {
        Ok(Operation::Unknown)
    }

    /// `None` only if the cloud itself says that there is no such instance.
    async fn instance(&self, id: &Id<Instance>) -> Result<Option<Instance>>;

    /// One page of the marked instances that match, in any state.
    async fn instances(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Instance>>;

    /// Applies the spec's mutable fields. It is called only when the instance's `settings` differ.
    ///
    /// It answers as a create does. If that is with an operation, it is not called again until that has ended.
    async fn update(
        &self,
        _instance: &Instance,
        _spec: &MachineSpec<Self>,
    ) -> Result<Created<Instance>> {
        Err(lacks("way to change an instance"))
    }

    /// Starts to end the instance, and gives its state.
    async fn terminate(&self, id: &Id<Instance>) -> Result<State>;

    /// Removes whatever else `launch` made with this mark, such as a public address. It is called
    /// once the instance is gone, however it went, and before the machine's finalizer goes.
    async fn clean_up(&self, _mark: &Mark) -> Result<()> {
        Ok(())
    }

    /// As `instances`, for load balancers.
    async fn balancers(
        &self,
        _filter: Filter<'_>,
        _page: Option<String>,
    ) -> Result<Page<Balancer>> {
        Ok(Page::last(Vec::new()))
    }

    /// As `launch`, for a load balancer.
    async fn create_balancer(&self, _new: &NewBalancer<'_>) -> Result<Created<Balancer>> {
        Err(lacks("load balancers"))
    }

    async fn delete_balancer(&self, _balancer: &Balancer) -> Result<()> {
        Err(lacks("load balancers"))
    }

    async fn register(&self, _balancer: &Balancer, _instance: &Id<Instance>) -> Result<()> {
        Err(lacks("load balancers"))
    }

    /// It succeeds too if the instance is not registered, or is gone.
    async fn deregister(&self, _balancer: &Balancer, _instance: &Id<Instance>) -> Result<()> {
        Err(lacks("load balancers"))
    }

    /// As `instances`, for the parts of networks.
    async fn network(&self, _filter: Filter<'_>, _page: Option<String>) -> Result<Page<Part>> {
        Ok(Page::last(Vec::new()))
    }

    /// As `instance`, for a part that a cluster's status names. It may have lost its mark.
    async fn part(&self, _named: &NetworkPart) -> Result<Option<Part>> {
        Err(lacks("networks"))
    }

    /// Makes the change that `next_change` named. A new part gets its mark in the same call.
    async fn change_network(
        &self,
        _change: &NetworkChange<'_, Self::Change>,
    ) -> Result<Created<Part>> {
        Err(lacks("networks"))
    }

    /// It succeeds too if the part is gone.
    async fn remove_part(&self, _part: &Part) -> Result<()> {
        Err(lacks("networks"))
    }
}

/// A cloud that keeps groups of instances at a size by itself. With it, a provider can have machine pools.
#[async_trait]
pub trait Pools: Cloud {
    type Pool: InfraMachinePool<MachineSpec<Self>>;

    /// The fields of the spec, by their names in JSON, that `Cloud::update` changes on a running
    /// instance. A pool passes a change to them on to its members.
    const MUTABLE_FIELDS: &[&str] = &[];

    /// What the cloud would be asked for, of all that cannot change on a running instance, with
    /// every default written out. A pool replaces its members when this changes.
    fn shape(spec: &MachineSpec<Self>) -> serde_json::Value {
        serde_json::json!(spec)
    }

    /// As `Cloud::instance`.
    async fn group(&self, id: &Id<Group>) -> Result<Option<Group>>;

    /// As `Cloud::instances`.
    async fn groups(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Group>>;

    /// As `Cloud::launch`, for a group that keeps `size` members, and replaces any that ends.
    async fn create_group(
        &self,
        template: &GroupTemplate<'_, Self>,
        size: u32,
    ) -> Result<Created<Group>>;

    /// Gives the group the template for new members. It must leave those that run as they are.
    async fn set_template(&self, group: &Group, template: &GroupTemplate<'_, Self>) -> Result<()>;

    /// Deletes the group's older templates that no member uses. It is called before each
    /// `set_template`, since each join token needs a new one, and clouds limit their number.
    async fn prune_templates(&self, _group: &Group) -> Result<()> {
        Ok(())
    }

    /// It must never end a member, since nothing would have drained its Node. Most clouds call
    /// that protection from scale-in, and have it turned on when the group is made.
    async fn resize_group(&self, group: &Group, size: u32) -> Result<()>;

    /// Starts to end one member, and leaves the group's size as it is.
    async fn remove_member(&self, group: &Id<Group>, member: &Id<Instance>) -> Result<()>;

    /// Starts to end the group, with any members that it still has.
    async fn delete_group(&self, group: &Group) -> Result<()>;
}

/// For an adapter's own test. Fails unless the providerID of this instance reads back as its id.
pub fn check_provider_id<C: Conventions>(instance: &Instance) -> anyhow::Result<()> {
    let text = C::provider_id("account", Some("scope"), instance);
    let is_same = C::parse_provider_id(&text).is_some_and(|read| {
        read.instance == instance.id && read.account.is_none_or(|account| account == "account")
    });
    anyhow::ensure!(
        is_same,
        "the adapter writes the providerID {text}, and cannot read it back: `parse_provider_id` \
         must read what `provider_id` writes, or every machine is NotOurs"
    );
    Ok(())
}

fn lacks(what: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("this cloud has no {what}"))
}
