//! What the manager watches for pools, and which changes wake one.

use std::sync::Arc;

use capi_provider_runtime::capi::{
    Cluster, DELETE_MACHINE_ANNOTATION, Machine, MachinePool, Object,
};
use capi_provider_runtime::manager::Manager;
use capi_provider_runtime::store::{Change, Store};

use super::members::has_failed;
use super::{Inputs, PoolReconciler};
use crate::cloud::Pools;
use crate::wiring::listen;
use crate::{Clouds, Stores, membership};

/// Gives the pools, which a deleted cluster must wait for.
pub fn register<C: Pools>(
    manager: &mut Manager<Clouds<C>>,
    stores: &Arc<Stores<C>>,
) -> Store<C::Pool> {
    // Machines and clusters work without either kind of pool, so the manager must run without them.
    let inputs = Arc::new(Inputs {
        infra_pools: manager.watch_optional(),
        pools: manager.watch_optional(),
        configs: manager.unwatched(),
        stores: stores.clone(),
        are_on: manager.feature_gate("MachinePool") != Some(false),
    });
    manager.reconcile(PoolReconciler(inputs.clone()));
    listen(
        manager,
        &inputs.infra_pools,
        &inputs,
        Inputs::infra_pool_changed,
    );
    listen(manager, &inputs.pools, &inputs, Inputs::pool_changed);
    listen(
        manager,
        &stores.infra_machines,
        &inputs,
        Inputs::infra_machine_changed,
    );
    listen(manager, &stores.machines, &inputs, Inputs::machine_changed);
    listen(
        manager,
        &stores.infra_clusters,
        &inputs,
        Inputs::infra_cluster_changed,
    );
    listen(manager, &stores.clusters, &inputs, Inputs::cluster_changed);
    inputs.infra_pools.clone()
}

impl<C: Pools> Inputs<C> {
    /// A deleted cluster may have been waiting for it to go.
    fn infra_pool_changed(&self, change: &Change<C::Pool>) {
        if let Change::Removed(gone) = change {
            self.stores
                .infra_clusters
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

    fn infra_machine_changed(&self, change: &Change<C::Machine>) {
        if change.touches(|it| it.is_deleting()) || change.touches(|it| has_failed(&**it)) {
            self.wake_pool_of(change.object());
        }
    }

    fn machine_changed(&self, change: &Change<Machine>) {
        if change.touches(|it| it.is_deleting())
            || change.touches(|it| (it.status.is_available, it.status.needs_replacing))
            || change.touches(|it| it.annotation(DELETE_MACHINE_ANNOTATION))
        {
            self.wake_pool_of(change.object());
        }
    }

    /// By the member's name, since its owners may be gone.
    fn wake_pool_of(&self, member: &impl Object) {
        let Some((stem, _)) = member.name().rsplit_once('-') else {
            return;
        };
        for pool in self.infra_pools.cached_starting_with(member.ns(), stem) {
            if membership::stem(pool.name()) == stem {
                self.infra_pools.wake(pool.ns(), pool.name());
            }
        }
    }

    fn infra_cluster_changed(&self, change: &Change<C::Cluster>) {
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
}
