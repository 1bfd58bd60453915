//! Joins the simulated kubeadm, which works on the cluster's store, to the real API server.

use std::sync::Weak;

use anyhow::{Context, Result};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::json;

use super::api::{Api, Event};
use crate::boot::Endpoint;
use crate::cluster::kinds::{
    CLUSTER_ROLE_BINDING, CONFIG_MAP, DAEMON_SET, DEPLOYMENT, Kind, RBAC, SECRET, SERVICE,
};
use crate::cluster::kubeadm::{CONFIG_MAP_NAME, TOKEN_TYPE};
use crate::cluster::{ADMINS_GROUP, Cluster, SYSTEM_NAMESPACE};
use crate::world::World;

/// Copies what `kubeadm init` has left in the store to the API server.
pub async fn install(api: &Api, cluster: &Weak<Cluster>) -> Result<()> {
    let binding = json!({
        "metadata": {"name": ADMINS_GROUP},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "Group", "name": ADMINS_GROUP}],
    });
    api.create(CLUSTER_ROLE_BINDING, &binding).await?;
    for kind in [CONFIG_MAP, SECRET, SERVICE, DAEMON_SET, DEPLOYMENT] {
        let objects: Vec<_> = {
            let cluster = cluster.upgrade().context("the cluster has ended")?;
            cluster
                .lock()
                .store
                .objects(kind, SYSTEM_NAMESPACE)
                .collect()
        };
        for mut object in objects {
            json_patch::merge(&mut object, &json!({"metadata": {"resourceVersion": null}}));
            api.create(kind, &object).await?;
        }
    }
    Ok(())
}

/// Keeps what `kubeadm join` reads up to date in the store, and lets waiting machines try again when it changes.
pub async fn follow(
    api: &Api,
    cluster: &Weak<Cluster>,
    world: &Weak<Mutex<World>>,
    endpoint: &Endpoint,
) {
    let copy = async |kind: &Kind, fields: String| {
        let (cache, mut events) = api.watch(
            kind,
            &format!("metadata.namespace={SYSTEM_NAMESPACE},{fields}"),
        );
        while let Some(event) = events.next().await {
            // The cache is whole only once a list has ended.
            if matches!(event, Event::Init | Event::InitApply(_)) {
                continue;
            }
            let Some((cluster, world)) = cluster.upgrade().zip(world.upgrade()) else {
                return;
            };
            let mut state = cluster.lock();
            state.store.remove_all(|key| key.is_in(kind, ""));
            for object in cache.state() {
                state.store.put(kind, json!(*object));
            }
            drop(state);
            world.lock().retry(endpoint);
        }
    };
    tokio::join!(
        copy(CONFIG_MAP, format!("metadata.name={CONFIG_MAP_NAME}")),
        copy(SECRET, format!("type={TOKEN_TYPE}")),
    );
}
