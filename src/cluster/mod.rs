//! The InfraCluster: what a cluster's machines share. It has the same shape as `machine`.

mod act;
mod balancer;
mod members;
mod observation;
mod observe;
mod plan;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use capi_provider_runtime::account::{Claim, Usage, User};
use capi_provider_runtime::reconcile::{Failure, Memory, Outcome, Reconciler};
use capi_provider_runtime::store::{Store, Stored};

pub use self::balancer::{has_balancer, is_externally_managed, loss, serves};
pub use self::members::{Members, wait_for_infrastructure};
use self::observation::{Need, Observation};
pub use self::observe::Inputs;
use self::plan::{Plan, Step};
use crate::api::{InfraCluster, InfraClusterStatus};

pub struct ClusterReconciler(pub Inputs);

impl Reconciler for ClusterReconciler {
    type Kind = InfraCluster;
    type Observation = Observation;
    type Need = Need;
    type Step = Step;

    fn store(&self) -> &Store<InfraCluster> {
        &self.0.infra_clusters
    }

    fn begin(&self, cluster: Arc<Stored<InfraCluster>>) -> Observation {
        let is_selected = self.store().selects(&cluster);
        Observation::new(cluster, is_selected)
    }

    fn object(seen: &Observation) -> &Stored<InfraCluster> {
        &seen.cluster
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

    fn status(seen: &Observation, outcome: &Outcome) -> InfraClusterStatus {
        status::derive(seen, outcome)
    }
}

impl User for ClusterReconciler {
    fn usage(&self, cluster: &Stored<InfraCluster>) -> Usage {
        let credentials = observation::credentials(cluster);
        Usage {
            claim: Claim::new(cluster, observation::record(cluster).as_ref(), None),
            secrets: credentials.secrets(),
            access: credentials.current,
        }
    }
}
