//! The InfraMachine: one instance at the cloud, for one Machine.
//!
//! `plan.rs` decides. It reads an `Observation`, whose facts `observe.rs` fetches, and names the
//! steps that `act.rs` takes. `status.rs` turns the result into the object's status.

mod act;
mod observation;
mod observe;
mod plan;
mod status;
mod step;
#[cfg(test)]
mod tests;
mod update;

use std::sync::Arc;

use capi_provider_runtime::account::{Usage, User};
use capi_provider_runtime::capi::Object;
use capi_provider_runtime::reconcile::{Done, History, Memory, Outcome, Reconciler, Report};
use capi_provider_runtime::store::{Store, Stored};

use self::observation::{Need, Observation};
use self::plan::Plan;
use self::step::Step;
use crate::api::MachineStatus;
use crate::cloud::Cloud;
use crate::{OwnSteps, Stores};

pub struct MachineReconciler<C: Cloud> {
    pub stores: Arc<Stores<C>>,
    pub own: Option<Own<C>>,
}

/// The provider's own steps, and the client that they get.
pub struct Own<C: Cloud> {
    pub steps: Box<dyn OwnSteps<C>>,
    pub kube: kube::Client,
}

impl<C: Cloud> Reconciler for MachineReconciler<C> {
    type Kind = C::Machine;
    type Observation = Observation<C>;
    type Need = Need;
    type Step = Step;

    fn store(&self) -> &Store<C::Machine> {
        &self.stores.infra_machines
    }

    async fn begin(
        &self,
        machine: Arc<Stored<C::Machine>>,
        history: History<Step>,
    ) -> Result<Observation<C>, Report> {
        let stores = &self.stores;
        let owner = stores
            .machines
            .find(machine.ns(), machine.owner_name("Machine"))
            .await?;
        let cluster_name = owner.as_ref().map(|it| it.spec.cluster_name.as_str());
        let home = stores.home(&*machine, cluster_name).await?;
        let address = stores
            .cloud_address(&machine, home.infra_cluster.as_deref())
            .await?;
        let mut seen = Observation::new(machine.clone(), owner, home, &address, history);
        seen.has_own_steps = self.own.is_some();
        if let (None, Some(name)) = (&seen.owner, seen.machine_name()) {
            seen.owner = stores.machines.cached(machine.ns(), name);
        }
        Ok(seen)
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
        observe::observe(&self.stores, need, seen, memory).await
    }

    async fn act(&self, step: &Step, seen: &Observation<C>) -> Result<Done<C::Machine>, Report> {
        act::act(self, step, seen).await
    }

    fn status(seen: &Observation<C>, outcome: &Outcome) -> MachineStatus {
        status::derive(seen, outcome)
    }
}

impl<C: Cloud> User for MachineReconciler<C> {
    fn usage(&self, machine: &Stored<C::Machine>) -> Usage {
        let infra_cluster = self.stores.cached_infra_cluster(machine);
        let (id, account) = observation::provider_id::<C>(machine)
            .map(|it| (it.instance, it.account))
            .unzip();
        crate::credentials::usage::<C>(
            machine,
            infra_cluster.as_deref(),
            account.flatten(),
            id.as_deref(),
        )
    }
}
