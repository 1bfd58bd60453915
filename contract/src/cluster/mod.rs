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

use capi_provider_runtime::account::{Usage, User};
use capi_provider_runtime::capi::Object;
use capi_provider_runtime::reconcile::{Done, History, Memory, Outcome, Reconciler, Report};
use capi_provider_runtime::store::{Store, Stored};

pub use self::balancer::{has_balancer, is_externally_managed, serves};
pub use self::members::{Members, has_been_ready, wait_for_infrastructure};
use self::observation::{Need, Observation};
use self::plan::{Plan, Step};
use crate::api::ClusterStatus;
use crate::cloud::Cloud;
use crate::{Stores, credentials};

pub struct ClusterReconciler<C: Cloud> {
    pub stores: Arc<Stores<C>>,
    pub members: Vec<Box<dyn Members>>,
}

impl<C: Cloud> Reconciler for ClusterReconciler<C> {
    type Kind = C::Cluster;
    type Observation = Observation<C>;
    type Need = Need;
    type Step = Step<C::Change>;

    fn store(&self) -> &Store<C::Cluster> {
        &self.stores.infra_clusters
    }

    async fn begin(
        &self,
        cluster: Arc<Stored<C::Cluster>>,
        history: History<Self::Step>,
    ) -> Result<Observation<C>, Report> {
        let stores = &self.stores;
        let owner = stores
            .clusters
            .find(cluster.ns(), cluster.cluster_name())
            .await?;
        let address = stores.cloud_address(&cluster, Some(&cluster)).await?;
        Ok(Observation::new(cluster, owner, &address, history))
    }

    fn plan(seen: &Observation<C>) -> Plan<C> {
        plan::plan(seen)
    }

    async fn observe(
        &self,
        need: Need,
        seen: &mut Observation<C>,
        memory: &mut Memory,
    ) -> Result<(), Report> {
        observe::observe(self, need, seen, memory).await
    }

    async fn act(
        &self,
        step: &Self::Step,
        seen: &Observation<C>,
    ) -> Result<Done<C::Cluster>, Report> {
        act::act(&self.stores, step, &seen.life).await
    }

    fn status(seen: &Observation<C>, outcome: &Outcome) -> ClusterStatus {
        status::derive(seen, outcome)
    }
}

impl<C: Cloud> User for ClusterReconciler<C> {
    fn usage(&self, cluster: &Stored<C::Cluster>) -> Usage {
        credentials::usage::<C>(cluster, Some(cluster), None, None)
    }
}
