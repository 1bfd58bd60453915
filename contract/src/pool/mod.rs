//! The InfraMachinePool: one group at the cloud, for one MachinePool. It has the same shape as `machine`.
//!
//! For a machine, core makes the objects and we make the instance. Here it is the other way round:
//!
//! 1. We tell the cloud how many members the group should have, and the cloud launches them.
//! 2. We make an InfraMachine for each member, and core makes a Machine for each InfraMachine.
//!
//! A member goes as any machine does. We delete its Machine, core drains the Node and deletes the
//! InfraMachine, and the machine's plan removes the instance from the group. `plan.rs` is about
//! the group, `roster.rs` about its members, and `roll.rs` chooses which of them go.

mod act;
mod members;
mod observation;
mod observe;
mod plan;
mod roll;
mod roster;
mod stamp;
mod status;
mod step;
#[cfg(test)]
mod tests;
mod wiring;

use std::sync::Arc;
use std::time::Duration;

use capi_provider_runtime::account::{Usage, User};
use capi_provider_runtime::capi::{KubeadmConfig, MachinePool, Object};
use capi_provider_runtime::reconcile::{Done, History, Memory, Outcome, Reconciler, Report};
use capi_provider_runtime::store::{Store, Stored};

use self::observation::{Need, Observation};
use self::plan::Plan;
use self::step::Step;
pub use self::wiring::register;
use crate::api::{InfraMachinePool, PoolStatus};
use crate::cloud::Pools;
use crate::{Stores, credentials};

/// What a pool's reconcile reads and writes.
struct Inputs<C: Pools> {
    stores: Arc<Stores<C>>,
    infra_pools: Store<C::Pool>,
    pools: Store<MachinePool>,
    configs: Store<KubeadmConfig>,
    /// False if the feature gate turns pools off.
    are_on: bool,
}

struct PoolReconciler<C: Pools>(Arc<Inputs<C>>);

impl<C: Pools> Reconciler for PoolReconciler<C> {
    type Kind = C::Pool;
    type Observation = Observation<C>;
    type Need = Need;
    type Step = Step;

    fn store(&self) -> &Store<C::Pool> {
        &self.0.infra_pools
    }

    async fn begin(
        &self,
        pool: Arc<Stored<C::Pool>>,
        history: History<Step>,
    ) -> Result<Observation<C>, Report> {
        let stores = &self.0.stores;
        let owner = self
            .0
            .pools
            .find(pool.ns(), pool.owner_name("MachinePool"))
            .await?;
        let cluster_name = owner.as_ref().map(|it| it.spec.cluster_name.as_str());
        let home = stores.home(&*pool, cluster_name).await?;
        let address = stores
            .cloud_address(&pool, home.infra_cluster.as_deref())
            .await?;
        Ok(Observation {
            are_pools_on: self.0.are_on,
            ..Observation::new(pool, owner, home, &address, history)
        })
    }

    fn plan(seen: &Observation<C>) -> Plan {
        plan::plan(seen)
    }

    async fn observe(
        &self,
        need: Need,
        seen: &mut Observation<C>,
        memory: &mut Memory,
    ) -> Result<(), Report> {
        observe::observe(&self.0, need, seen, memory).await
    }

    async fn act(&self, step: &Step, seen: &Observation<C>) -> Result<Done<C::Pool>, Report> {
        act::act(&self.0, step, seen).await
    }

    fn status(seen: &Observation<C>, outcome: &Outcome) -> PoolStatus {
        status::derive(seen, outcome)
    }

    /// Each member that comes or goes wakes the pool several times, and a reconcile looks at all
    /// members. So the more are on their way, the more of their news one reconcile waits for.
    fn pace(seen: &Observation<C>) -> Duration {
        let pairs = seen.objects.known().into_iter().flat_map(|it| it.values());
        let moving = pairs.filter(|it| it.is_leaving() || !it.is_available());
        Duration::from_millis(5 * moving.count() as u64).min(Duration::from_secs(3))
    }
}

impl<C: Pools> User for PoolReconciler<C> {
    /// The members bear the pool's mark, so its claim covers them too.
    fn usage(&self, pool: &Stored<C::Pool>) -> Usage {
        let infra_cluster = self.0.stores.cached_infra_cluster(pool);
        let account = observation::named_account::<C>(pool);
        credentials::usage::<C>(pool, infra_cluster.as_deref(), account, pool.provider_id())
    }
}
