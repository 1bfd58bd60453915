//! Deletion in the wrong order. The clean-up puts back what these remove, in case the provider is stuck without it.
//!
//! Each waits until the provider has seen what is missing. Until then its cache still has it, and deletion works by luck.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    rules::robust::*,
    run::{lab::Lab, snapshot::items, step::Step},
};

scenarios! {
    "lost-machine" 2 [] lost_machine => DELETE_WITHOUT_MACHINE;
    "lost-cluster" 2 [] lost_cluster => DELETE_WITHOUT_CLUSTER;
    "infra-cluster-first" 2 [] infra_cluster_first => DELETE_INFRA_CLUSTER_FIRST;
    "all-at-once" 2 [] all_at_once => DELETE_EVERYTHING_AT_ONCE;
}

/// Removes an owner by force, and leaves its dependents with a reference to nothing.
///
/// The garbage collector would delete them at once, in a race with the provider's cache. So the namespace owns them too,
/// until the provider has caught up.
async fn lose_owner(lab: &Lab, owner: &Value, dependents: &[&Value]) -> Step {
    let mut originals = Vec::new();
    for dependent in dependents {
        let original = lab.now(dependent)?["metadata"]["ownerReferences"].clone();
        let keeper = json!({"apiVersion": "v1", "kind": "Namespace", "name": lab.namespace, "uid": lab.namespace_uid});
        let owners = [items(&original), &[keeper]].concat();
        lab.patch(dependent, json!({"metadata": {"ownerReferences": owners}}))
            .await?;
        originals.push(original);
    }
    lab.force_remove(owner).await?;
    lab.catch_up().await?;
    for (dependent, original) in dependents.iter().zip(originals) {
        lab.patch(
            dependent,
            json!({"metadata": {"ownerReferences": original}}),
        )
        .await?;
    }
    Ok(())
}

async fn lost_machine(lab: &Lab) -> Step {
    let (_, machine) = lab.running().await?;
    let instance = lab.instance(&machine.infra).await?;
    lose_owner(lab, &machine.core, &[&machine.infra]).await?;
    lab.delete(&machine.infra).await?;
    lab.expect_all_gone(DELETE_WITHOUT_MACHINE, &machine.infra, instance.as_deref())
        .await
}

async fn lost_cluster(lab: &Lab) -> Step {
    let (cluster, machine) = lab.running().await?;
    let instance = lab.instance(&machine.infra).await?;
    lose_owner(lab, &cluster.core, &[&machine.core, &cluster.infra]).await?;
    lab.delete(&machine.infra).await?;
    lab.expect_all_gone(DELETE_WITHOUT_CLUSTER, &machine.infra, instance.as_deref())
        .await?;
    // Core cannot finish this one, and a provider may wait for a cluster's Machines.
    if !lab.journal.read(|history| history.is_gone(&machine.core)) {
        lab.force_remove(&machine.core).await?;
    }
    lab.delete(&cluster.infra).await?;
    lab.require_gone(DELETE_WITHOUT_CLUSTER, &cluster.infra)
        .await
}

async fn infra_cluster_first(lab: &Lab) -> Step {
    let (cluster, machine) = lab.running().await?;
    let instance = lab.instance(&machine.infra).await?;
    lab.broken.set(true);
    lab.delete(&cluster.infra).await?;
    // By then it is gone, or the provider holds it for as long as there are machines.
    lab.catch_up().await?;
    lab.delete(&machine.core).await?;
    lab.expect_all_gone(
        DELETE_INFRA_CLUSTER_FIRST,
        &machine.infra,
        instance.as_deref(),
    )
    .await?;
    // It may also be held for as long as its Cluster lives.
    lab.delete(&cluster.core).await?;
    let gone = lab.require_gone(DELETE_INFRA_CLUSTER_FIRST, &cluster.infra);
    lab.nudging(&[&cluster.infra], gone).await
}

/// What deleting the namespace does, in the worst of the orders that it may take. The namespace itself stays, or
/// credentials could not be put back.
async fn all_at_once(lab: &Lab) -> Step {
    let (cluster, machine) = lab.running().await?;
    let instance = lab.instance(&machine.infra).await?;
    let elsewhere = lab.neighbour().await?;
    lab.broken.set(true);
    let made = lab.made.borrow().clone();
    for secret in made.iter().filter(|object| object["kind"] == "Secret") {
        lab.delete(secret).await?;
    }
    lab.delete(&cluster.infra).await?;
    elsewhere.catch_up().await?;
    for deleted in join_all(made.iter().map(|object| lab.delete(object))).await {
        deleted?;
    }
    lab.expect_all_gone(
        DELETE_EVERYTHING_AT_ONCE,
        &machine.infra,
        instance.as_deref(),
    )
    .await?;
    lab.require_gone(DELETE_EVERYTHING_AT_ONCE, &cluster.infra)
        .await
}
