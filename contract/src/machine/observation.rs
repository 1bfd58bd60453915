//! What the plan may know about one machine. It is plain data.

use std::mem::discriminant;
use std::sync::Arc;

use capi_provider_runtime::capi::{Initialization, Machine, Object};
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::reconcile::{self, History, Report};
use capi_provider_runtime::store::Stored;
use kube::core::object::HasStatus;

use super::step::Step;
use crate::api::InfraMachine;
use crate::cloud::{Balancer, BootstrapData, Cloud, Group, Id, Instance, Mark, ProviderId};
use crate::lifecycle::{self, Claim, Life};
use crate::membership;
use crate::stores::Home;

type Fact<T> = reconcile::Fact<T, Need>;

/// One for each fact of an `Observation`.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Life(lifecycle::Need),
    IsWanted,
    BootstrapData,
    Named,
    IsIdTaken,
    Launched,
    Balancer,
    HasSuccessor,
    Group,
}

impl From<lifecycle::Need> for Need {
    fn from(need: lifecycle::Need) -> Self {
        Self::Life(need)
    }
}

pub struct Observation<C: Cloud> {
    pub life: Life<C::Machine>,
    pub owner: Option<Arc<Stored<Machine>>>,
    pub infra_cluster: Option<Arc<Stored<C::Cluster>>>,
    pub history: History<Step>,
    pub has_own_steps: bool,

    /// False if the API server itself shows the Machine as deleted, or another of its name.
    pub is_wanted: Fact<bool>,
    pub bootstrap_data: Fact<Result<BootstrapData, Report>>,

    /// The instance that the providerID names. It may be anyone's.
    pub named: Fact<Option<Instance>>,
    /// True if another machine has launched an instance with the same id.
    pub is_id_taken: Fact<bool>,
    /// The instances that the machine's token has made.
    pub launched: Fact<Vec<Instance>>,

    /// The load balancer of the machine's own cluster.
    pub balancer: Fact<Option<Balancer>>,
    /// True if another of its targets runs, and that one's Machine is not being deleted.
    pub has_successor: Fact<bool>,

    /// For a member of a pool: the pool's group, if that holds the instance.
    pub group: Fact<Option<Id<Group>>>,
}

impl<C: Cloud> Observation<C> {
    pub fn new(
        machine: Arc<Stored<C::Machine>>,
        owner: Option<Arc<Stored<Machine>>>,
        home: Home<C>,
        address: &str,
        history: History<Step>,
    ) -> Self {
        let named_account = provider_id::<C>(&machine).and_then(|named| named.account);
        let mut life = Life::new(machine.clone(), &home, named_account, address, &history);
        for (index, pool) in machine.address_pools().iter().enumerate() {
            life.claims
                .push(Claim::of(&*machine, &index.to_string(), pool));
        }
        Self {
            life,
            owner,
            infra_cluster: home.infra_cluster,
            history,
            has_own_steps: false,
            is_wanted: Fact::unknown(Need::IsWanted),
            bootstrap_data: Fact::unknown(Need::BootstrapData),
            named: Fact::unknown(Need::Named),
            is_id_taken: Fact::unknown(Need::IsIdTaken),
            launched: Fact::unknown(Need::Launched),
            balancer: Fact::unknown(Need::Balancer),
            has_successor: Fact::unknown(Need::HasSuccessor),
            group: Fact::unknown(Need::Group),
        }
    }

    pub fn provider_id(&self) -> Option<ProviderId> {
        provider_id::<C>(&self.life.object)
    }

    /// As `Life::owns`. A member's mark is its pool's, since the pool's group launched it.
    pub fn owns(&self, mark: &Mark) -> bool {
        if !self.is_member() {
            return self.life.owns(mark);
        }
        let name = |named: ProviderId| membership::machine_name(&mark.name, &named.instance);
        self.pool_token().is_none_or(|token| token == mark.token)
            && self.life.is_named_in(mark, &mark.name)
            && self.provider_id().map(name).as_deref() == Some(self.life.object.name())
    }

    pub fn is_member(&self) -> bool {
        membership::is_member::<C::Machine>(&self.life.object, self.life.record())
    }

    pub fn pool_token(&self) -> Option<&str> {
        self.life.record()?.pool_token.as_deref()
    }

    /// A member's Machine has the member's name, and may not own it yet, or any more.
    pub fn machine_name(&self) -> Option<&str> {
        let object = &self.life.object;
        let namesake = self.is_member().then(|| object.name());
        object.owner_name("Machine").or(namesake)
    }

    pub fn is_control_plane(&self) -> bool {
        self.owner.as_ref().is_some_and(|it| it.is_control_plane())
    }

    /// True once its Machine is deleted.
    pub fn is_draining(&self) -> bool {
        self.owner.as_deref().is_some_and(Object::is_deleting)
    }

    /// True once it has been ready, in this management cluster.
    pub fn was_provisioned(&self) -> bool {
        let status = self.life.object.status();
        status.is_some_and(|status| status.initialization == Initialization::DONE)
    }

    pub fn has_just_launched(&self) -> bool {
        self.history.has_taken(|it| matches!(it, Step::Launch(_)))
    }

    /// True if the provider has steps of its own, and this reconcile has not taken this one.
    pub fn is_due(&self, own_step: &Step) -> bool {
        let is_it = |step: &Step| discriminant(step) == discriminant(own_step);
        self.has_own_steps && !self.history.has_taken(is_it)
    }
}

/// The providerID, unless it points outside the account that the machine was launched in.
pub fn provider_id<C: Cloud>(machine: &Stored<C::Machine>) -> Option<ProviderId> {
    let named = C::parse_provider_id(machine.provider_id()?)?;
    match (&named.account, Record::of(&C::NAMES, machine)) {
        (Some(account), Ok(Some(record))) if *account != record.account => None,
        _ => Some(named),
    }
}
