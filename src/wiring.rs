//! What the manager watches and reconciles, and whom each change wakes.
//!
//! The runtime wakes an object when it changes, and when its credentials do. The rest is here.
//! Owner references are of no use for it: they lead from an object to its owner, and we need the
//! way back. So each change is followed by `infrastructureRef`, or by label.

use capi_provider_runtime::capi::{Cluster, Machine, Object};
use capi_provider_runtime::manager::Manager;
use capi_provider_runtime::store::{Change, Store};

use crate::api::{InfraCluster, InfraMachine, InfraMachineTemplate, NAMES};
use crate::session::Clouds;
use crate::{cluster, machine, pool, template};

#[derive(Clone)]
pub(crate) struct Stores {
    pub infra_machines: Store<InfraMachine>,
    pub infra_clusters: Store<InfraCluster>,
    pub templates: Store<InfraMachineTemplate>,
    pub machines: Store<Machine>,
    pub clusters: Store<Cluster>,
}

pub fn register(manager: &mut Manager<Clouds>) {
    let stores = Stores {
        infra_machines: manager.watch(),
        infra_clusters: manager.watch(),
        templates: manager.watch(),
        machines: manager.watch(),
        clusters: manager.watch(),
    };

    let mut members = pool::register(manager, &stores);
    members.push(Box::new(stores.infra_machines.clone()));
    manager.reconcile(cluster::ClusterReconciler(cluster::Inputs {
        infra_clusters: stores.infra_clusters.clone(),
        clusters: stores.clusters.clone(),
        members,
        accounts: manager.accounts(),
    }));
    manager.reconcile(machine::MachineReconciler(machine::Inputs {
        infra_machines: stores.infra_machines.clone(),
        infra_clusters: stores.infra_clusters.clone(),
        machines: stores.machines.clone(),
        clusters: stores.clusters.clone(),
        secrets: manager.secrets(),
        accounts: manager.accounts(),
    }));
    manager.reconcile(template::TemplateReconciler {
        templates: stores.templates.clone(),
        infra_clusters: stores.infra_clusters.clone(),
        clusters: stores.clusters.clone(),
        accounts: manager.accounts(),
    });

    let all = stores.clone();
    manager.on_change(&stores.infra_machines, move |change| {
        all.infra_machine_changed(change)
    });
    let all = stores.clone();
    manager.on_change(&stores.infra_clusters, move |change| {
        all.infra_cluster_changed(change)
    });
    let all = stores.clone();
    manager.on_change(&stores.machines, move |change| all.machine_changed(change));
    let all = stores.clone();
    manager.on_change(&stores.clusters, move |change| all.cluster_changed(change));
}

impl Stores {
    fn infra_machine_changed(&self, change: &Change<InfraMachine>) {
        let namespace = change.object().ns();
        // A deleted cluster may have been waiting for it to go.
        if let Change::Removed(_) = change {
            self.infra_clusters
                .wake_where(namespace, Object::is_deleting);
        }
        if change.touches(|it| it.status.as_ref().map(|status| status.ready))
            && let Some(name) = change.object().owner_name("Machine")
            && let Some(owner) = self.machines.cached(namespace, name)
        {
            self.wake_draining_peers(&owner);
        }
    }

    fn infra_cluster_changed(&self, change: &Change<InfraCluster>) {
        let concerns_members = change.touches(|it| &it.spec)
            || change.touches(|it| it.cluster_name())
            || change.touches(|it| it.annotation(NAMES.launch_annotation))
            || change.touches(cluster::is_externally_managed)
            || change.touches(|it| it.was_provisioned())
            || change.touches(|it| it.network())
            || change.touches(|it| cluster::loss(it));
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
            || change.touches(|it| it.is_deleting())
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
            if let Some(name) = cluster.spec.infrastructure_ref.to::<InfraCluster>() {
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
        if let Some(name) = machine.spec.infrastructure_ref.to::<InfraMachine>() {
            self.infra_machines.wake(machine.ns(), name);
        }
    }
}
