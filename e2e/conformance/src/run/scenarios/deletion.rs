//! Deletion in the wrong order. The clean-up puts back what these remove, in case the provider is stuck without it.

use futures::future::join_all;

use crate::{
    rules::robust::*,
    run::{Step, lab::Lab},
};

scenarios! {
    "lost-machine" 1 [] lost_machine => DELETE_WITHOUT_MACHINE;
    "lost-cluster" 1 [] lost_cluster => DELETE_WITHOUT_CLUSTER;
    "infra-cluster-first" 1 [] infra_cluster_first => DELETE_INFRA_CLUSTER_FIRST;
    "all-at-once" 1 [] all_at_once => DELETE_EVERYTHING_AT_ONCE;
}

async fn lost_machine(lab: &Lab) -> Step {
    let (_, machine) = lab.running().await?;
    let instance = lab.instance(&machine.infra).await?;
    lab.force_remove(&machine.core).await?;
    lab.hold().await?;
    lab.delete(&machine.infra).await?;
    lab.expect_all_gone(DELETE_WITHOUT_MACHINE, &machine.infra, instance.as_deref())
        .await
}

async fn lost_cluster(lab: &Lab) -> Step {
    let (cluster, machine) = lab.running().await?;
    let instance = lab.instance(&machine.infra).await?;
    lab.force_remove(&cluster.core).await?;
    lab.hold().await?;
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
    // The provider may hold it for as long as there are machines.
    lab.wait_gone(&cluster.infra, lab.timeouts.quiet).await?;
    lab.hold().await?;
    lab.delete(&machine.core).await?;
    lab.expect_all_gone(
        DELETE_INFRA_CLUSTER_FIRST,
        &machine.infra,
        instance.as_deref(),
    )
    .await?;
    lab.require_gone(DELETE_INFRA_CLUSTER_FIRST, &cluster.infra)
        .await
}

/// What deleting the namespace does. The namespace itself stays, or credentials could not be put back.
async fn all_at_once(lab: &Lab) -> Step {
    let (cluster, machine) = lab.running().await?;
    let instance = lab.instance(&machine.infra).await?;
    lab.broken.set(true);
    let (secrets, rest): (Vec<_>, Vec<_>) = lab
        .made
        .borrow()
        .iter()
        .cloned()
        .partition(|object| object["kind"] == "Secret");
    for batch in [secrets, rest] {
        join_all(batch.iter().map(|object| lab.delete(object)))
            .await
            .into_iter()
            .collect::<Step>()?;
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
