//! A machine's kubelet, as a real API server sees it: its Node, its Lease and its mirror Pods.

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use kube::api::DynamicObject;
use kube::runtime::reflector::Store;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::api::Api;
use super::{Started, pods};
use crate::cluster::kinds::{LEASE, NODE, POD};
use crate::cluster::kubelet::{Kubelet, is_ready, node_conditions};
use crate::cluster::{Member, lease};
use crate::world::{NODE_DELETED, Stage, World};

/// Also how soon what has failed is tried again.
pub const HEARTBEAT: Duration = Duration::from_secs(10);

pub async fn run(
    member: Arc<Member>,
    mut started: watch::Receiver<Started>,
    world: Weak<Mutex<World>>,
) {
    let kubelet = &member.kubelet;
    let report = |stage, problem: Option<&str>| {
        if let Some(world) = world.upgrade() {
            world.lock().report(&kubelet.instance.id, stage, problem);
        }
    };
    report(Stage::Waiting, Some("waiting for the cluster's API server"));
    let outcome = started
        .wait_for(Option::is_some)
        .await
        .ok()
        .and_then(|outcome| outcome.clone());
    let api = match outcome {
        Some(Ok(api)) => api,
        Some(Err(problem)) => return report(Stage::Failed, Some(&problem)),
        None => return,
    };
    while let Err(error) = register(&api, kubelet).await {
        report(
            Stage::Waiting,
            Some(&format!("cannot register the Node: {error:#}")),
        );
        tokio::time::sleep(HEARTBEAT).await;
    }
    let (cache, events) = api.watch(POD, &format!("spec.nodeName={}", kubelet.name));
    let heartbeats = async {
        loop {
            match heartbeat(&api, kubelet, &cache).await {
                Ok(Some(())) => report(Stage::Ready, None),
                Ok(None) => report(Stage::Deleted, Some(NODE_DELETED)),
                Err(error) => report(
                    Stage::NotReady,
                    Some(&format!("cannot report the Node: {error:#}")),
                ),
            }
            tokio::time::sleep(HEARTBEAT).await;
        }
    };
    tokio::join!(heartbeats, pods::run(&api, kubelet, &cache, events));
}

async fn register(api: &Api, kubelet: &Kubelet) -> Result<()> {
    match api.get(NODE, "", &kubelet.name).await? {
        Some(node) if kubelet.owns(&node) => return Ok(()),
        // A dead machine has left its Node under this name.
        Some(node) => api.delete(NODE, &node).await?,
        None => {}
    }
    api.create(NODE, &kubelet.new_node()).await
}

/// `None` if the Node is gone. A real kubelet does not register it again either.
async fn heartbeat(
    api: &Api,
    kubelet: &Kubelet,
    pods: &Store<DynamicObject>,
) -> Result<Option<()>> {
    let Some(node) = api
        .get(NODE, "", &kubelet.name)
        .await?
        .filter(|node| kubelet.owns(node))
    else {
        return Ok(None);
    };
    api.apply(LEASE, &lease::renewal(&node)).await?;
    if !is_ready(&node) {
        // Whatever others have changed meanwhile, as they do to a new Node.
        let latest = json!({"metadata": {"name": kubelet.name}});
        api.patch_status(NODE, &latest, json!({"conditions": node_conditions(true)}))
            .await?;
    }
    for mut pod in kubelet.mirror_pods() {
        if pods
            .find(|known| pod["metadata"]["name"] == json!(known.metadata.name))
            .is_none()
        {
            // The garbage collector removes it with its Node, and no taint evicts it.
            let spec = json!({"tolerations": [{"operator": "Exists"}], "priorityClassName": "system-node-critical"});
            json_patch::merge(
                &mut pod,
                &json!({"metadata": {"ownerReferences": [owner(&node)]}, "spec": spec}),
            );
            api.create(POD, &pod).await?;
        }
    }
    Ok(Some(()))
}

fn owner(node: &Value) -> Value {
    let mut owner = lease::owner(node);
    owner["controller"] = true.into();
    owner
}
