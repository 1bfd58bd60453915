//! What the plan may know about one machine. It is plain data.

use std::sync::Arc;

use capi_provider_runtime::capi::{Cluster, Initialization, Machine, Object};
use capi_provider_runtime::launch::{Operation, Record};
use capi_provider_runtime::reconcile::{self, Report};
use capi_provider_runtime::store::Stored;

use crate::api::{InfraCluster, InfraMachine, NAMES};
use crate::cloud::{
    Adapter, Balancer, BootstrapData, Conventions, Group, Id, Instance, ProviderId,
};
use crate::credentials::{self, Choice};
use crate::membership;

pub type Fact<T> = reconcile::Fact<T, Need>;

/// One for each fact of an `Observation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Relatives,
    Confirmation,
    IsWanted,
    UnheldSecret,
    Account,
    OfferedAccount,
    BootstrapData,
    Named,
    Launched,
    Operation,
    NextAttemptIsDue,
    AbsenceIsFinal,
    Balancer,
    HasSuccessor,
    Group,
}

#[derive(Debug)]
pub struct Observation {
    pub machine: Arc<Stored<InfraMachine>>,
    /// False if `--watch-filter` leaves it to another manager.
    pub is_selected: bool,

    pub relatives: Fact<Relatives>,
    /// Known once the API server itself has shown the machine as we have it. Fetching it also
    /// reads the Cluster anew, so a pause that the cache has not seen yet holds too.
    pub confirmed_by_api_server: Fact<()>,
    /// False if the API server itself shows the Machine as deleted, or another of its name.
    pub is_wanted: Fact<bool>,

    /// A Secret that the machine depends on, and that could still be deleted or left behind.
    pub unheld_secret: Fact<Option<String>>,
    /// The account that the machine's credentials are for.
    pub account: Fact<Result<String, Report>>,
    /// The account that the credentials in a changed `identityRef` are for.
    pub offered_account: Fact<Result<String, Report>>,
    pub bootstrap_data: Fact<Result<BootstrapData, Report>>,

    /// The instance that the providerID names. It may be anyone's.
    pub named: Fact<Option<Instance>>,
    /// The instance that the launch record's token made for this machine.
    pub launched: Fact<Option<Instance>>,
    /// How the operation in the launch record is going.
    pub operation: Fact<Operation>,
    pub next_attempt_is_due: Fact<bool>,
    /// True if we have waited so long that "not found" means gone.
    pub absence_is_final: Fact<bool>,

    /// The load balancer of the machine's own cluster.
    pub balancer: Fact<Option<Balancer>>,
    /// True if another of its targets runs, and that one's Machine is not being deleted.
    pub has_successor: Fact<bool>,

    /// For a member of a pool: the pool's group, if that holds the instance.
    pub group: Fact<Option<Id<Group>>>,

    /// Steps that leave nothing to observe say here that they have been taken.
    pub has_warned: bool,
    pub has_cleaned_up: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Relatives {
    pub owner: Option<Arc<Stored<Machine>>>,
    pub cluster: Option<Arc<Stored<Cluster>>>,
    pub infra_cluster: Option<Arc<Stored<InfraCluster>>>,
}

impl Observation {
    pub fn new(machine: Arc<Stored<InfraMachine>>, is_selected: bool) -> Self {
        Self {
            machine,
            is_selected,
            relatives: Fact::unknown(Need::Relatives),
            confirmed_by_api_server: Fact::unknown(Need::Confirmation),
            is_wanted: Fact::unknown(Need::IsWanted),
            unheld_secret: Fact::unknown(Need::UnheldSecret),
            account: Fact::unknown(Need::Account),
            offered_account: Fact::unknown(Need::OfferedAccount),
            bootstrap_data: Fact::unknown(Need::BootstrapData),
            named: Fact::unknown(Need::Named),
            launched: Fact::unknown(Need::Launched),
            operation: Fact::unknown(Need::Operation),
            next_attempt_is_due: Fact::unknown(Need::NextAttemptIsDue),
            absence_is_final: Fact::unknown(Need::AbsenceIsFinal),
            balancer: Fact::unknown(Need::Balancer),
            has_successor: Fact::unknown(Need::HasSuccessor),
            group: Fact::unknown(Need::Group),
            has_warned: false,
            has_cleaned_up: false,
        }
    }

    pub fn record(&self) -> Option<Record> {
        record(&self.machine)
    }

    pub fn provider_id(&self) -> Option<ProviderId> {
        provider_id(&self.machine)
    }

    pub fn credentials(&self) -> Choice {
        credentials(&self.machine, self.infra_cluster())
    }

    /// For an instance that our token or our providerID led to: its mark must name this machine too.
    /// A member's mark names its pool, since the pool's group launched it.
    pub fn is_ours(&self, instance: &Instance) -> bool {
        let Some(mark) = &instance.mark else {
            return false;
        };
        match self.pool() {
            Some(pool) => {
                mark.names(self.machine.ns(), pool)
                    && self.machine.name() == membership::machine_name(pool, &instance.id)
            }
            None => mark.names(self.machine.ns(), self.machine.name()),
        }
    }

    /// The name of its pool, if it is a member of one.
    pub fn pool(&self) -> Option<&str> {
        membership::pool_of(&*self.machine)
    }

    pub fn owner(&self) -> Option<&Stored<Machine>> {
        self.relatives.known()?.owner.as_deref()
    }

    pub fn infra_cluster(&self) -> Option<&Stored<InfraCluster>> {
        self.relatives.known()?.infra_cluster.as_deref()
    }

    pub fn cluster_name(&self) -> Option<&str> {
        cluster_name(&self.machine, self.owner())
    }

    pub fn is_control_plane(&self) -> bool {
        self.owner().is_some_and(|owner| owner.is_control_plane())
    }

    /// True once it has been ready, in this management cluster.
    pub fn was_provisioned(&self) -> bool {
        let status = self.machine.status.as_ref();
        status.is_some_and(|status| status.initialization == Initialization::DONE)
    }
}

/// The launch record, unless it is missing or damaged.
pub fn record(machine: &Stored<InfraMachine>) -> Option<Record> {
    Record::of(&NAMES, machine).unwrap_or(None)
}

/// The providerID, unless it points outside the account that the machine was launched in.
pub fn provider_id(machine: &Stored<InfraMachine>) -> Option<ProviderId> {
    let named = Adapter::parse_provider_id(machine.spec.provider_id.as_deref()?)?;
    match (&named.account, record(machine)) {
        (Some(account), Some(record)) if *account != record.account => None,
        _ => Some(named),
    }
}

pub fn credentials(
    machine: &Stored<InfraMachine>,
    infra_cluster: Option<&Stored<InfraCluster>>,
) -> Choice {
    let named_account = provider_id(machine).and_then(|named| named.account);
    credentials::choose(
        machine,
        record(machine).as_ref(),
        infra_cluster,
        named_account,
    )
}

/// The machine's own label comes first, so that a pause is seen even when the Machine is gone.
pub fn cluster_name<'a>(
    machine: &'a Stored<InfraMachine>,
    owner: Option<&'a Stored<Machine>>,
) -> Option<&'a str> {
    machine
        .cluster_name()
        .or(owner.map(|owner| owner.spec.cluster_name.as_str()))
}
