//! What the provider must wait for. Each gate is closed, shown to hold beside a control, and opened.

use capi_testbed::builders::PAUSED_ANNOTATION;
use serde_json::json;

use crate::{
    config::Pair,
    rules::{contract::*, robust::*},
    run::{
        lab::Lab,
        scenario::MANAGED_BY_ANNOTATION,
        snapshot::{Snapshot, name, text},
        step::{Step, Stop},
    },
};

scenarios! {
    "cluster-gates" 0 [] cluster_gates => CLUSTER_WAITS_FOR_OWNER, CLUSTER_EXTERNALLY_MANAGED, RESUMES_WHEN_UNBLOCKED;
    "no-owner" 2 [] no_owner => MACHINE_WAITS_FOR_OWNER, RESUMES_WHEN_UNBLOCKED;
    "no-cluster" 2 [] no_cluster => MACHINE_WAITS_FOR_CLUSTER, RESUMES_WHEN_UNBLOCKED;
    "no-infrastructure" 2 [] no_infrastructure => MACHINE_WAITS_FOR_INFRASTRUCTURE, RESUMES_WHEN_UNBLOCKED;
    "no-bootstrap" 2 [] no_bootstrap => MACHINE_WAITS_FOR_BOOTSTRAP, MACHINE_EXPLAINS_WAIT, RESUMES_WHEN_UNBLOCKED;
    "delete-waiting" 2 [] delete_waiting => MACHINE_DELETES_WHILE_WAITING;
}

async fn cluster_gates(lab: &Lab) -> Step {
    let (unowned, mut external) = (lab.cluster("unowned"), lab.cluster("external"));
    external.infra["metadata"]["annotations"][MANAGED_BY_ANNOTATION] = "capi-conformance".into();
    let orphan = lab.send(&unowned.infra).await?;
    let external = lab.create_owned(&external).await?.infra;
    let within = lab.control(&lab.cluster("control")).await?;

    let touched = lab
        .versions(&external)
        .iter()
        .any(|seen| seen.touched_since(&external));
    lab.check(
        CLUSTER_EXTERNALLY_MANAGED,
        !touched,
        &external,
        if touched {
            "the provider wrote to it"
        } else {
            "it was left alone"
        },
    );
    lab.check_held_back(CLUSTER_WAITS_FOR_OWNER, &orphan, "with no owner")
        .await?;
    let open = lab.send(&unowned.core);
    lab.expect_to_resume(RESUMES_WHEN_UNBLOCKED, &orphan, within, open)
        .await
}

async fn no_owner(lab: &Lab) -> Step {
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let machine = lab.machine("unowned", &cluster);
    let infra = lab.send(&machine.infra).await?;
    let within = lab.control(&lab.machine("control", &cluster)).await?;
    lab.check_held_back(MACHINE_WAITS_FOR_OWNER, &infra, "with no owner")
        .await?;
    let open = lab.send(&machine.core);
    lab.expect_to_resume(RESUMES_WHEN_UNBLOCKED, &infra, within, open)
        .await
}

async fn no_cluster(lab: &Lab) -> Step {
    let (late, other) = (
        lab.cluster("late"),
        lab.provision(&lab.cluster("other")).await?,
    );
    let machine = lab.create_owned(&lab.machine("early", &late)).await?;
    let within = lab.control(&lab.machine("control", &other)).await?;
    lab.check_held_back(MACHINE_WAITS_FOR_CLUSTER, &machine.infra, "with no Cluster")
        .await?;
    let open = lab.provision(&late);
    lab.expect_to_resume(RESUMES_WHEN_UNBLOCKED, &machine.infra, within, open)
        .await
}

/// A cluster whose InfraCluster exists and is not provisioned. Either annotation is enough to keep it so.
async fn unready_cluster(lab: &Lab) -> Step<Pair> {
    let mut cluster = lab.cluster("unready");
    cluster.infra["metadata"]["annotations"][MANAGED_BY_ANNOTATION] = "capi-conformance".into();
    cluster.infra["metadata"]["annotations"][PAUSED_ANNOTATION] = "".into();
    lab.create_owned(&cluster).await
}

fn still_unready(lab: &Lab, cluster: &Pair) -> Step {
    match lab.versions(&cluster.infra).iter().any(|seen| seen.provisioned) {
        true => Err(Stop::Skip(
            "the InfraCluster cannot be held back: it is provisioned though paused and externally managed".into(),
        )),
        false => Ok(()),
    }
}

async fn no_infrastructure(lab: &Lab) -> Step {
    let (unready, other) = (
        unready_cluster(lab).await?,
        lab.provision(&lab.cluster("other")).await?,
    );
    let machine = lab.create_owned(&lab.machine("early", &unready)).await?;
    let within = lab.control(&lab.machine("control", &other)).await?;
    still_unready(lab, &unready)?;
    lab.check_held_back(
        MACHINE_WAITS_FOR_INFRASTRUCTURE,
        &machine.infra,
        "while its Cluster's infrastructure was not ready",
    )
    .await?;
    let open = async {
        lab.patch(
        &unready.infra,
        json!({"metadata": {"annotations": {MANAGED_BY_ANNOTATION: null, PAUSED_ANNOTATION: null}}}),
    )
    .await?;
        lab.require(
            RESUMES_WHEN_UNBLOCKED,
            &unready.infra,
            "provisioned",
            lab.timeouts.provision,
            |seen| seen.provisioned,
        )
        .await?;
        lab.provisioned(&unready).await
    };
    lab.expect_to_resume(RESUMES_WHEN_UNBLOCKED, &machine.infra, within, open)
        .await
}

async fn no_bootstrap(lab: &Lab) -> Step {
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let cluster_name = name(&cluster.core);
    let machine = lab
        .create_owned(&lab.run.config.machine(
            &lab.namespace,
            &lab.named("early"),
            cluster_name,
            None,
        ))
        .await?;
    let within = lab.control(&lab.machine("control", &cluster)).await?;
    lab.check_held_back(
        MACHINE_WAITS_FOR_BOOTSTRAP,
        &machine.infra,
        "with no bootstrap data",
    )
    .await?;
    let explains =
        |seen: &Snapshot| !seen.is("Ready") && !text(&seen.condition("Ready")["reason"]).is_empty();
    lab.expect_condition(
        MACHINE_EXPLAINS_WAIT,
        &machine.infra,
        "given a reason in Ready",
        explains,
    )
    .await?;
    // The control has made the Secret.
    let bootstrap = json!({"dataSecretName": Lab::data_secret(cluster_name), "configRef": null});
    let open = lab.patch(&machine.core, json!({"spec": {"bootstrap": bootstrap}}));
    lab.expect_to_resume(RESUMES_WHEN_UNBLOCKED, &machine.infra, within, open)
        .await
}

async fn delete_waiting(lab: &Lab) -> Step {
    let unready = unready_cluster(lab).await?;
    let unowned = lab.send(&lab.machine("unowned", &unready).infra).await?;
    let waiting = lab.create_owned(&lab.machine("waiting", &unready)).await?;
    // Deleted too soon, it would have no finalizer to be stuck on.
    lab.catch_up().await?;
    still_unready(lab, &unready)?;
    for object in [&unowned, &waiting.core, &waiting.infra] {
        lab.delete(object).await?;
    }
    lab.require_gone(MACHINE_DELETES_WHILE_WAITING, &unowned)
        .await?;
    lab.require_gone(MACHINE_DELETES_WHILE_WAITING, &waiting.infra)
        .await
}
