//! The InfraMachine: one instance at the cloud, for one Machine.
//!
//! `plan.rs` decides. It reads an `Observation`, whose facts `observe.rs` fetches, and names the
//! steps that `act.rs` takes. `status.rs` turns the result into the object's status.

mod act;
mod observation;
mod observe;
mod plan;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use capi_provider_runtime::account::{Claim, Usage, User};
use capi_provider_runtime::capi::Object;
use capi_provider_runtime::reconcile::{Failure, Memory, Outcome, Reconciler};
use capi_provider_runtime::store::{Store, Stored};

use self::observation::{Need, Observation};
pub use self::observe::Inputs;
use self::plan::{Plan, Step};
use crate::api::{InfraMachine, InfraMachineStatus};
use crate::credentials::cached_infra_cluster;

pub struct MachineReconciler(pub Inputs);

impl Reconciler for MachineReconciler {
    type Kind = InfraMachine;
    type Observation = Observation;
    type Need = Need;
    type Step = Step;

    fn store(&self) -> &Store<InfraMachine> {
        &self.0.infra_machines
    }

    fn begin(&self, machine: Arc<Stored<InfraMachine>>) -> Observation {
        let is_selected = self.store().selects(&machine);
        Observation::new(machine, is_selected)
    }

    fn object(seen: &Observation) -> &Stored<InfraMachine> {
        &seen.machine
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

    fn status(seen: &Observation, outcome: &Outcome) -> InfraMachineStatus {
        status::derive(seen, outcome)
    }
}

impl User for MachineReconciler {
    fn usage(&self, machine: &Stored<InfraMachine>) -> Usage {
        let Inputs {
            clusters,
            infra_clusters,
            ..
        } = &self.0;
        let infra_cluster = cached_infra_cluster(
            clusters,
            infra_clusters,
            machine.ns(),
            machine.cluster_name(),
        );
        let record = observation::record(machine);
        let named = observation::provider_id(machine);
        let credentials = observation::credentials(machine, infra_cluster.as_deref());
        Usage {
            claim: Claim::new(
                machine,
                record.as_ref(),
                named.as_ref().map(|it| &*it.instance),
            ),
            secrets: credentials.secrets(),
            access: credentials.current,
        }
    }
}
