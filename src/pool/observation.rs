//! What the plan may know about one pool. It is plain data.

use std::sync::Arc;

use capi_provider_runtime::capi::{Cluster, MachinePool, Object};
use capi_provider_runtime::launch::{Operation, Record};
use capi_provider_runtime::reconcile::{self, Report};
use capi_provider_runtime::store::Stored;

use super::members::Objects;
use crate::api::{InfraCluster, InfraMachinePool, NAMES, NetworkPart};
use crate::cloud::{Adapter, BootstrapData, Conventions, Group};
use crate::credentials::{self, Choice};
use crate::reasons;

pub type Fact<T> = reconcile::Fact<T, Need>;

/// One for each fact of an `Observation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Relatives,
    Confirmation,
    UnheldSecret,
    Account,
    OfferedAccount,
    BootstrapData,
    Group,
    Objects,
    Operation,
    NextAttemptIsDue,
    AbsenceIsFinal,
}

#[derive(Debug)]
pub struct Observation {
    pub pool: Arc<Stored<InfraMachinePool>>,
    /// False if `--watch-filter` leaves it to another manager.
    pub is_selected: bool,

    pub relatives: Fact<Relatives>,
    /// Known once the API server itself has shown the pool as we have it. Fetching it also reads
    /// the MachinePool, the Cluster, the group and the members' objects anew, past every cache.
    pub read_past_caches: Fact<()>,

    /// A Secret that the pool depends on, and that could still be deleted or left behind.
    pub unheld_secret: Fact<Option<String>>,
    /// The account that the pool's credentials are for.
    pub account: Fact<Result<String, Report>>,
    /// The account that the credentials in a changed `identityRef` are for.
    pub offered_account: Fact<Result<String, Report>>,
    pub bootstrap_data: Fact<Result<BootstrapData, Report>>,

    /// The group that was made for this pool.
    pub group: Fact<Option<Group>>,
    pub objects: Fact<Objects>,
    /// How the operation in the launch record is going.
    pub operation: Fact<Operation>,
    pub next_attempt_is_due: Fact<bool>,
    /// True if we have waited so long that "not found" means gone.
    pub absence_is_final: Fact<bool>,

    /// Why the cloud has just refused the template, if it has.
    pub refusal: Option<Report>,
    pub has_warned: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Relatives {
    pub owner: Option<Arc<Stored<MachinePool>>>,
    pub cluster: Option<Arc<Stored<Cluster>>>,
    pub infra_cluster: Option<Arc<Stored<InfraCluster>>>,
}

impl Observation {
    pub fn new(pool: Arc<Stored<InfraMachinePool>>, is_selected: bool) -> Self {
        Self {
            pool,
            is_selected,
            relatives: Fact::unknown(Need::Relatives),
            read_past_caches: Fact::unknown(Need::Confirmation),
            unheld_secret: Fact::unknown(Need::UnheldSecret),
            account: Fact::unknown(Need::Account),
            offered_account: Fact::unknown(Need::OfferedAccount),
            bootstrap_data: Fact::unknown(Need::BootstrapData),
            group: Fact::unknown(Need::Group),
            objects: Fact::unknown(Need::Objects),
            operation: Fact::unknown(Need::Operation),
            next_attempt_is_due: Fact::unknown(Need::NextAttemptIsDue),
            absence_is_final: Fact::unknown(Need::AbsenceIsFinal),
            refusal: None,
            has_warned: false,
        }
    }

    pub fn record(&self) -> Option<Record> {
        record(&self.pool)
    }

    pub fn credentials(&self) -> Choice {
        credentials(&self.pool, self.infra_cluster())
    }

    /// Our token leads to the group. So does our providerID, which serves if the record is lost,
    /// but anyone who may edit the pool can write that: the group's mark must name this pool too.
    pub fn is_ours(&self, group: &Group) -> bool {
        let Some(mark) = &group.mark else {
            return false;
        };
        match self.record() {
            Some(record) => record.made(&*self.pool, Some(mark)),
            None => {
                self.pool.spec.provider_id.as_deref() == Some(&group.id)
                    && mark.names(self.pool.ns(), self.pool.name())
                    && Record::can_adopt(mark)
            }
        }
    }

    pub fn owner(&self) -> Option<&Stored<MachinePool>> {
        self.relatives.known()?.owner.as_deref()
    }

    pub fn infra_cluster(&self) -> Option<&Stored<InfraCluster>> {
        self.relatives.known()?.infra_cluster.as_deref()
    }

    pub fn network(&self) -> &[NetworkPart] {
        self.infra_cluster()
            .map_or(&[], |cluster| cluster.network())
    }

    pub fn cluster_name(&self) -> Option<&str> {
        cluster_name(&self.pool, self.owner())
    }

    /// True if an earlier reconcile has found the group gone.
    pub fn shows_that_group_is_gone(&self) -> bool {
        let status = self.pool.status.as_ref();
        let conditions = status.and_then(|status| status.conditions.as_ref());
        conditions.is_some_and(|it| it.ready_reason() == Some(reasons::GONE.name()))
    }
}

/// The launch record, unless it is missing or damaged.
pub fn record(pool: &Stored<InfraMachinePool>) -> Option<Record> {
    Record::of(&NAMES, pool).unwrap_or(None)
}

pub fn credentials(
    pool: &Stored<InfraMachinePool>,
    infra_cluster: Option<&Stored<InfraCluster>>,
) -> Choice {
    // A group's id holds no account, but a member's providerID may.
    let first = pool
        .spec
        .provider_id_list
        .as_ref()
        .and_then(|list| list.first());
    let named_account = first.and_then(|id| Adapter::parse_provider_id(id)?.account);
    credentials::choose(pool, record(pool).as_ref(), infra_cluster, named_account)
}

/// The pool's own label comes first, so that a pause is seen even when the MachinePool is gone.
pub fn cluster_name<'a>(
    pool: &'a Stored<InfraMachinePool>,
    owner: Option<&'a Stored<MachinePool>>,
) -> Option<&'a str> {
    pool.cluster_name()
        .or(owner.map(|owner| owner.spec.cluster_name.as_str()))
}
