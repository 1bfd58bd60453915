//! What the plans ask of a cloud. Whatever has a default here, an adapter may leave out.

use std::collections::BTreeMap;
use std::fmt::Debug;

use async_trait::async_trait;
use capi_provider_runtime::account::{Error, ErrorKind, Identity, Page};
use capi_provider_runtime::launch::{Created, Mark, Operation};

use super::types::{
    Balancer, BootstrapData, Capacity, Filter, Group, GroupTemplate, Id, Instance, Launch,
    NewBalancer, Part, ProviderId, State, Zone,
};
use super::{Credentials, NetworkChange};
use crate::api::{InfraClusterSpec, InfraMachineSpec};

pub type Result<T> = std::result::Result<T, Error>;

/// What is true of the cloud without asking it. These are pure functions, and the plans call them.
pub trait Conventions {
    /// One change to a cluster's network. A cloud with no networks says `Infallible`.
    type Change: Clone + Debug + PartialEq;

    /// If false, a cluster waits for its user to give an endpoint.
    const HAS_LOAD_BALANCERS: bool = false;

    /// The providerID. It must equal the Node's `spec.providerID`, byte for byte.
    fn provider_id(account: &str, scope: Option<&str>, instance: &Instance) -> String;

    /// Reads back what `provider_id` wrote. `None` if the text has another form.
    fn parse_provider_id(text: &str) -> Option<ProviderId>;

    /// The region or project that a cluster and its machines are in.
    fn scope(_cluster: &InfraClusterSpec) -> Option<String> {
        None
    }

    /// Says why the cloud cannot take this data, if it cannot. Give sizes and limits, and never the data.
    fn check_bootstrap_data(_data: &BootstrapData) -> std::result::Result<(), String> {
        Ok(())
    }

    /// The spec's mutable fields, in the form of `Instance::settings`. If the two differ, the
    /// instance is updated.
    fn settings(_spec: &InfraMachineSpec) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// True if this cluster gets a network of its own.
    fn has_network(_cluster: &InfraClusterSpec) -> bool {
        false
    }

    /// The next change that the network needs, or `None` once it is complete.
    ///
    /// `parts` are those that run. An error says which field of the spec can never work, and why.
    fn next_change(
        _cluster: &InfraClusterSpec,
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
pub trait Connect: Send + Sync {
    /// Given an account, every call must fail with `WrongAccount` unless the credentials are for
    /// that account. In any other, "not found" would leak an instance.
    fn connect(
        &self,
        credentials: &Credentials,
        scope: Option<&str>,
        account: Option<&str>,
    ) -> Box<dyn Cloud>;
}

/// One account at the cloud.
///
/// Callers add deadlines, rate limits, retries and metrics, so an adapter adds none. Reads may lag
/// writes, and a call that fails may still have taken effect, so every write must be safe to repeat.
#[async_trait]
pub trait Cloud: Send + Sync {
    /// The account that the credentials belong to.
    async fn identity(&self) -> Result<Identity>;

    /// The failure domains.
    async fn zones(&self) -> Result<Vec<Zone>> {
        Ok(Vec::new())
    }

    /// What a Node made from this spec would offer.
    async fn capacity(&self, spec: &InfraMachineSpec) -> Result<Capacity>;

    /// Makes at most one instance for a key, however often it is called, and puts the mark on it in
    /// the same call. A repeat answers as the first call did, or fails with `AlreadyExists`.
    async fn launch(&self, launch: &Launch<'_>) -> Result<Created<Instance>>;

    /// How an operation is going that one of this adapter's creates returned.
    async fn operation(&self, _id: &str) -> Result<Operation> {
        Ok(Operation::Unknown)
    }

    /// `None` only if the cloud itself says that there is no such instance.
    async fn instance(&self, id: &Id<Instance>) -> Result<Option<Instance>>;

    /// One page of the marked instances that match, in any state.
    async fn instances(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Instance>>;

    /// Applies the spec's mutable fields. It is called only when the instance's `settings` differ.
    async fn update(&self, _instance: &Instance, _spec: &InfraMachineSpec) -> Result<Instance> {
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

    /// Makes the change that `next_change` named. A new part gets its mark in the same call.
    async fn change_network(&self, _change: &NetworkChange<'_>) -> Result<Created<Part>> {
        Err(lacks("networks"))
    }

    /// It succeeds too if the part is gone.
    async fn remove_part(&self, _part: &Part) -> Result<()> {
        Err(lacks("networks"))
    }

    /// As `instances`, for groups. Only pools use this and the calls below.
    async fn groups(&self, _filter: Filter<'_>, _page: Option<String>) -> Result<Page<Group>> {
        Ok(Page::last(Vec::new()))
    }

    /// As `launch`, for a group that keeps `size` members, and replaces any that ends.
    async fn create_group(
        &self,
        _template: &GroupTemplate<'_>,
        _size: u32,
    ) -> Result<Created<Group>> {
        Err(lacks("groups"))
    }

    /// Gives the group the template for new members. It must leave those that run as they are.
    async fn set_template(&self, _group: &Group, _template: &GroupTemplate<'_>) -> Result<()> {
        Err(lacks("groups"))
    }

    /// It must never end a member, since nothing would have drained its Node. Most clouds call
    /// that protection from scale-in, and have it turned on when the group is made.
    async fn resize_group(&self, _group: &Group, _size: u32) -> Result<()> {
        Err(lacks("groups"))
    }

    /// Starts to end one member, and leaves the group's size as it is.
    async fn remove_member(&self, _group: &Id<Group>, _member: &Id<Instance>) -> Result<()> {
        Err(lacks("groups"))
    }

    /// Starts to end the group, with any members that it still has.
    async fn delete_group(&self, _group: &Group) -> Result<()> {
        Err(lacks("groups"))
    }
}

fn lacks(what: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("this cloud has no {what}"))
}
