//! The InfraMachinePool: one group at the cloud, for one MachinePool. It has the same shape as `machine`.
//!
//! For a machine, core makes the objects and we make the instance. Here it is the other way round:
//!
//! 1. We tell the cloud how many members the group should have, and the cloud launches them.
//! 2. We make an InfraMachine for each member, and core makes a Machine for each InfraMachine.
//!
//! A member goes as any machine does. We delete its Machine, core drains the Node and deletes the
//! InfraMachine, and the machine's plan removes the instance from the group. `members.rs` joins the
//! three views of each member, and `roll.rs` chooses which ones go.

mod act;
mod members;
mod observation;
mod observe;
mod plan;
mod roll;
mod stamp;
mod status;
#[cfg(test)]
mod tests;
mod wiring;

use std::sync::Arc;

use capi_provider_runtime::account::{Claim, Usage, User};
use capi_provider_runtime::capi::Object;
use capi_provider_runtime::reconcile::{Failure, Memory, Outcome, Reconciler};
use capi_provider_runtime::store::{Store, Stored};

use self::observation::{Need, Observation};
use self::observe::Inputs;
use self::plan::{Plan, Step};
pub use self::wiring::register;
use crate::api::{InfraMachinePool, InfraMachinePoolStatus};
use crate::credentials::cached_infra_cluster;

struct PoolReconciler(Inputs);

impl Reconciler for PoolReconciler {
    type Kind = InfraMachinePool;
    type Observation = Observation;
    type Need = Need;
    type Step = Step;

    fn store(&self) -> &Store<InfraMachinePool> {
        &self.0.infra_pools
    }

    fn begin(&self, pool: Arc<Stored<InfraMachinePool>>) -> Observation {
        let is_selected = self.store().selects(&pool);
        Observation::new(pool, is_selected)
    }

    fn object(seen: &Observation) -> &Stored<InfraMachinePool> {
        &seen.pool
    }

    fn plan(seen: &Observation) -> Plan {
        plan::plan(seen)
    }

    async fn observe(
        &self,
        need: Need,
        seen: &mut Observation,
        memory: &mut Memory,
    ) -> Result<(), Failure> {
        observe::observe(&self.0, need, seen, memory).await
    }

    async fn act(
        &self,
        step: Step,
        seen: &mut Observation,
        memory: &mut Memory,
    ) -> Result<(), Failure> {
        act::act(&self.0, step, seen, memory).await
    }

    fn status(seen: &Observation, outcome: &Outcome) -> InfraMachinePoolStatus {
        status::derive(seen, outcome)
    }
}

impl User for PoolReconciler {
    /// The members bear the pool's mark, so its claim covers them too.
    fn usage(&self, pool: &Stored<InfraMachinePool>) -> Usage {
        let inputs = &self.0;
        let infra_cluster = cached_infra_cluster(
            &inputs.clusters,
            &inputs.infra_clusters,
            pool.ns(),
            pool.cluster_name(),
        );
        let credentials = observation::credentials(pool, infra_cluster.as_deref());
        Usage {
            claim: Claim::new(
                pool,
                observation::record(pool).as_ref(),
                pool.spec.provider_id.as_deref(),
            ),
            secrets: credentials.secrets(),
            access: credentials.current,
        }
    }
}
