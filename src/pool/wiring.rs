//! What the manager watches for pools, and which changes wake one.

use capi_provider_runtime::capi::{Cluster, Machine, MachinePool, Object};
use capi_provider_runtime::manager::Manager;
use capi_provider_runtime::store::Change;

use super::PoolReconciler;
use super::members::has_failed;
use super::observe::Inputs;
use crate::api::{InfraCluster, InfraMachine, InfraMachinePool};
use crate::cluster::Members;
use crate::membership;
use crate::session::Clouds;
use crate::wiring::Stores;

/// Gives the kinds that a deleted cluster must wait for.
pub fn register(manager: &mut Manager<Clouds>, stores: &Stores) -> Vec<Box<dyn Members>> {
    // Machines and clusters work without either kind of pool, so the manager must run without them.
    let inputs = Inputs {
        infra_pools: manager.watch_optional(),
        pools: manager.watch_optional(),
        infra_machines: stores.infra_machines.clone(),
        machines: stores.machines.clone(),
        infra_clusters: stores.infra_clusters.clone(),
        clusters: stores.clusters.clone(),
        secrets: manager.secrets(),
        accounts: manager.accounts(),
    };
    manager.reconcile(PoolReconciler(inputs.clone()));

    let all = inputs.clone();
    manager.on_change(&inputs.infra_pools, move |change| {
        all.infra_pool_changed(change)
    });
    let all = inputs.clone();
    manager.on_change(&inputs.pools, move |change| all.pool_changed(change));
    let all = inputs.clone();
    manager.on_change(&inputs.infra_machines, move |change| {
        all.infra_machine_changed(change)
    });
    let all = inputs.clone();
    manager.on_change(&inputs.machines, move |change| all.machine_changed(change));
    let all = inputs.clone();
    manager.on_change(&inputs.infra_clusters, move |change| {
        all.infra_cluster_changed(change)
    });
    let all = inputs.clone();
    manager.on_change(&inputs.clusters, move |change| all.cluster_changed(change));

    vec![Box::new(inputs.infra_pools)]
}

impl Inputs {
    /// A deleted cluster may have been waiting for it to go.
    fn infra_pool_changed(&self, change: &Change<InfraMachinePool>) {
        if let Change::Removed(gone) = change {
            self.infra_clusters
                .wake_where(gone.ns(), Object::is_deleting);
        }
    }

    fn pool_changed(&self, change: &Change<MachinePool>) {
        if change.touches(|it| &it.spec)
            || change.touches(|it| &it.metadata.uid)
            || change.touches(|it| it.is_autoscaled())
        {
            // The pool that it named before must hear of it too.
            let pool = change.object();
            self.infra_pools.wake_where(pool.ns(), |it| {
                it.owner_name("MachinePool") == Some(pool.name())
            });
        }
    }

    fn infra_machine_changed(&self, change: &Change<InfraMachine>) {
        let machine = change.object();
        if let Some(pool) = membership::pool_of(machine)
            && (change.touches(|it| it.is_deleting()) || change.touches(|it| has_failed(it)))
        {
            self.infra_pools.wake(machine.ns(), pool);
        }
    }

    fn machine_changed(&self, change: &Change<Machine>) {
        let machine = change.object();
        if let Some(name) = machine.owner_name("MachinePool")
            && (change.touches(|it| it.is_deleting()) || change.touches(|it| it.status))
            && let Some(pool) = self.pools.cached(machine.ns(), name)
        {
            self.wake_infra_pool(&pool);
        }
    }

    fn infra_cluster_changed(&self, change: &Change<InfraCluster>) {
        if let Some(cluster) = change.object().cluster_name() {
            self.wake_pools_of(change.object().ns(), cluster);
        }
    }

    fn cluster_changed(&self, change: &Change<Cluster>) {
        if change.touches(|it| &it.spec)
            || change.touches(|it| &it.metadata.uid)
            || change.touches(|it| it.infrastructure_provisioned())
        {
            self.wake_pools_of(change.object().ns(), change.object().name());
        }
    }

    fn wake_pools_of(&self, namespace: &str, cluster: &str) {
        // A pool that core has not labelled yet may belong to any cluster.
        self.infra_pools.wake_where(namespace, |it| {
            it.cluster_name().is_none_or(|name| name == cluster)
        });
    }

    fn wake_infra_pool(&self, pool: &MachinePool) {
        let reference = &pool.spec.template.spec.infrastructure_ref;
        if let Some(name) = reference.to::<InfraMachinePool>() {
            self.infra_pools.wake(pool.ns(), name);
        }
    }
}
