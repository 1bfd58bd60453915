//! Whom each change wakes.
//!
//! The runtime wakes an object when it changes, and when its credentials do. The rest is here.
//! Owner references are of no use for it: they lead from an object to its owner, and we need the
//! way back. So each change is followed by `infrastructureRef`, or by label.
//!
//! If you change this, avoid three common mistakes:
//! - Matching only controller references misses an InfraCluster's owner, which is a plain one.
//! - Filtering on `metadata.generation` misses new owners, finalizers and the pause annotation.
//! - Finding a machine's Cluster through its Machine misses a pause once the Machine is gone.

use std::sync::Arc;

use capi_provider_runtime::capi::{Cluster, Machine, Object};
use capi_provider_runtime::manager::Manager;
use capi_provider_runtime::store::{Change, Kind, Store};
use kube::Resource;
use kube::core::object::HasStatus;

use crate::api::InfraCluster;
use crate::cloud::Cloud;
use crate::{Clouds, Stores, cluster};

pub fn register<C: Cloud>(manager: &mut Manager<Clouds<C>>, stores: &Arc<Stores<C>>) {
    listen(
        manager,
        &stores.infra_machines,
        stores,
        Stores::infra_machine_changed,
    );
    listen(
        manager,
        &stores.infra_clusters,
        stores,
        Stores::infra_cluster_changed,
    );
    listen(manager, &stores.machines, stores, Stores::machine_changed);
    listen(manager, &stores.clusters, stores, Stores::cluster_changed);
}

/// Has `changed` hear of each change in the store.
pub fn listen<C: Cloud, K: Kind, T: Send + Sync + 'static>(
    manager: &mut Manager<Clouds<C>>,
    store: &Store<K>,
    listener: &Arc<T>,
    changed: fn(&T, &Change<K>),
) {
    let listener = listener.clone();
    manager.on_change(store, move |change| changed(&listener, change));
}

impl<C: Cloud> Stores<C> {
    fn infra_machine_changed(&self, change: &Change<C::Machine>) {
        let namespace = change.object().ns();
        // A deleted cluster may have been waiting for it to go.
        if let Change::Removed(_) = change {
            self.infra_clusters
                .wake_where(namespace, Object::is_deleting);
        }
        if change.touches(|it| it.status().map(|status| status.ready))
            && let Some(name) = change.object().owner_name("Machine")
            && let Some(owner) = self.machines.cached(namespace, name)
        {
            self.wake_draining_peers(&owner);
        }
    }

    fn infra_cluster_changed(&self, change: &Change<C::Cluster>) {
        let concerns_members = change.touches(|it| it.meta().generation)
            || change.touches(|it| it.cluster_name())
            || change.touches(|it| it.annotation(C::NAMES.launch_annotation))
            || change.touches(cluster::is_externally_managed)
            || change.touches(|it| it.was_provisioned())
            || change.touches(|it| it.network());
        if concerns_members && let Some(name) = change.object().cluster_name() {
            self.wake_members(change.object().ns(), name);
        }
    }

    fn machine_changed(&self, change: &Change<Machine>) {
        let machine = change.object();
        if change.touches(|it| it.is_deleting()) {
            self.wake_draining_peers(machine);
        }
        if change.touches(|it| &it.spec)
            || change.touches(|it| &it.metadata.labels)
            || change.touches(|it| &it.metadata.uid)
            || change.touches(|it| it.is_deleting().then(|| it.awaits_drain()))
        {
            self.wake_infra_machine(machine);
        }
    }

    /// A Cluster's conditions change all the time, but our view of it does not hold them.
    fn cluster_changed(&self, change: &Change<Cluster>) {
        let cluster = change.object();
        if change.touches(|it| &it.spec)
            || change.touches(|it| &it.metadata.uid)
            || change.touches(|it| it.infrastructure_provisioned())
        {
            self.wake_members(cluster.ns(), cluster.name());
            if let Some(name) = cluster.spec.infrastructure_ref.to::<C::Cluster>() {
                self.infra_clusters.wake(cluster.ns(), name);
            }
        }
    }

    fn wake_members(&self, namespace: &str, cluster: &str) {
        // A machine that core has not labelled yet may belong to any cluster.
        self.infra_machines.wake_where(namespace, |it| {
            it.cluster_name().is_none_or(|name| name == cluster)
        });
        self.templates
            .wake_where(namespace, |it| it.cluster_name() == Some(cluster));
    }

    /// Whether a control-plane machine that drains stays in the load balancer depends on the others.
    fn wake_draining_peers(&self, changed: &Machine) {
        if !changed.is_control_plane() {
            return;
        }
        for peer in self.machines.cached_in(changed.ns()) {
            if peer.is_deleting()
                && peer.is_control_plane()
                && peer.spec.cluster_name == changed.spec.cluster_name
                && peer.name() != changed.name()
            {
                self.wake_infra_machine(&peer);
            }
        }
    }

    fn wake_infra_machine(&self, machine: &Machine) {
        if let Some(name) = machine.spec.infrastructure_ref.to::<C::Machine>() {
            self.infra_machines.wake(machine.ns(), name);
        }
    }
}
