//! What the plan may know about one pool. It is plain data.

use std::mem::discriminant;
use std::sync::Arc;

use capi_provider_runtime::capi::{KubeadmConfig, MachinePool};
use capi_provider_runtime::reconcile::{self, History, Report};
use capi_provider_runtime::store::Stored;

use super::members::Objects;
use super::step::Step;
use crate::api::{InfraCluster, InfraMachinePool, NetworkPart};
use crate::cloud::{BootstrapData, Capacity, Group, Pools};
use crate::lifecycle::{self, Life, Search};
use crate::stores::Home;

type Fact<T> = reconcile::Fact<T, Need>;

/// One for each fact of an `Observation`.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Life(lifecycle::Need),
    BootstrapData,
    Named,
    Made,
    Objects,
    Recount,
    Capacity,
}

impl From<lifecycle::Need> for Need {
    fn from(need: lifecycle::Need) -> Self {
        Self::Life(need)
    }
}

pub struct Observation<C: Pools> {
    pub life: Life<C::Pool>,
    pub owner: Option<Arc<Stored<MachinePool>>>,
    pub infra_cluster: Option<Arc<Stored<C::Cluster>>>,
    pub history: History<Step>,
    pub are_pools_on: bool,

    /// With the KubeadmConfig that it comes from, if it comes from one.
    pub bootstrap_data: Fact<Result<(BootstrapData, Option<KubeadmConfig>), Report>>,
    /// The group that the providerID names. It may be anyone's.
    pub named: Fact<Option<Group>>,
    /// The groups that the pool's token has made.
    pub made: Fact<Vec<Group>>,
    pub objects: Fact<Objects<C>>,
    /// Known once the API server itself has shown the objects of the members that stay as we have them.
    pub recount: Fact<()>,
    pub capacity: Fact<Result<Capacity, Report>>,
}

impl<C: Pools> Observation<C> {
    pub fn new(
        pool: Arc<Stored<C::Pool>>,
        owner: Option<Arc<Stored<MachinePool>>>,
        home: Home<C>,
        address: &str,
        history: History<Step>,
    ) -> Self {
        let named_account = named_account::<C>(&pool);
        Self {
            life: Life::new(pool, &home, named_account, address, &history),
            owner,
            infra_cluster: home.infra_cluster,
            history,
            are_pools_on: true,
            bootstrap_data: Fact::unknown(Need::BootstrapData),
            named: Fact::unknown(Need::Named),
            made: Fact::unknown(Need::Made),
            objects: Fact::unknown(Need::Objects),
            recount: Fact::unknown(Need::Recount),
            capacity: Fact::unknown(Need::Capacity),
        }
    }

    /// Looks for the group that the providerID names.
    pub fn search(&self) -> Result<Search<'_, Group>, Need> {
        Ok(Search::of(self.named.need()?.as_ref(), |mark| {
            self.life.owns(mark)
        }))
    }

    /// False if a step of this kind has been taken that was refused, or was no full batch.
    ///
    /// In a large pool something has always changed by the next plan, and a step for every few
    /// members would cost a plan of them all. So that is left to the next reconcile, which the
    /// step's own changes wake.
    pub fn may_take(&self, step: &Step) -> bool {
        let was_short = |it: &Step| discriminant(it) == discriminant(step) && !it.is_full();
        !self.is_refused(step) && !self.history.has_taken(was_short)
    }

    /// True if a step of this kind has failed in this reconcile.
    pub fn is_refused(&self, step: &Step) -> bool {
        let is_alike = |it: &Step| discriminant(it) == discriminant(step);
        self.history.refusal(is_alike).is_some()
    }

    pub fn network(&self) -> &[NetworkPart] {
        self.infra_cluster.as_ref().map_or(&[], |it| it.network())
    }
}

/// A group's id holds no account, but a member's providerID may.
pub fn named_account<C: Pools>(pool: &C::Pool) -> Option<String> {
    C::parse_provider_id(pool.provider_id_list().first()?)?.account
}
