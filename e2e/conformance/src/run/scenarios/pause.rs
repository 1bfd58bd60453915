//! Pause, and the move that depends on it.

use std::time::Duration;

use capi_testbed::{Move, builders::PAUSED_ANNOTATION};
use serde_json::Value;

use crate::{
    config::Pair,
    rules::{Rule, contract::*, robust::*},
    run::{
        Step, Stop,
        lab::{Lab, both},
        snapshot::{Snapshot, uid},
    },
};

scenarios! {
    "cluster-pause" 0 [] cluster_pause => CLUSTER_PAUSE, CLUSTER_PAUSED_CONDITION, RESUMES_AFTER_PAUSE;
    "cluster-annotation" 0 [] cluster_annotation => CLUSTER_PAUSE_ANNOTATION, RESUMES_AFTER_PAUSE;
    "cluster-pause-delete" 0 [] cluster_pause_delete => CLUSTER_PAUSE_HOLDS_DELETION;
    "machine-pause" 2 [] machine_pause => MACHINE_PAUSE, MACHINE_PAUSED_CONDITION, RESUMES_AFTER_PAUSE;
    "machine-annotation" 2 [] machine_annotation => MACHINE_PAUSE_ANNOTATION, RESUMES_AFTER_PAUSE;
    "machine-pause-delete" 2 [] machine_pause_delete => MACHINE_PAUSE_HOLDS_DELETION;
    "move" 2 [] move_in_place => MOVE_SPARES_INSTANCE, MOVE_REBUILDS_STATUS, MOVE_KEEPS_IDENTITY, MOVE_THEN_DELETE;
}

/// Checks the `Paused` condition on both sides of the end of a Cluster's pause.
async fn unpause(
    lab: &Lab,
    cluster: &Pair,
    infra: &Value,
    condition: &'static Rule,
    within: Duration,
) -> Step {
    lab.expect(condition, infra, "Paused", lab.timeouts.react, |seen| {
        seen.is("Paused")
    })
    .await?;
    lab.set_paused(cluster, false).await?;
    lab.expect(RESUMES_AFTER_PAUSE, infra, "provisioned", within, |seen| {
        seen.provisioned
    })
    .await?;
    lab.expect(condition, infra, "unpaused", lab.timeouts.react, |seen| {
        !seen.is("Paused")
    })
    .await
}

async fn cluster_pause(lab: &Lab) -> Step {
    let mut cluster = lab.cluster("paused");
    cluster.core["spec"]["paused"] = true.into();
    let cluster = lab.create_owned(&cluster).await?;
    let within = lab.control(&lab.cluster("control")).await?;
    lab.check_held_back(
        CLUSTER_PAUSE,
        &cluster.infra,
        "while its Cluster was paused",
    );
    unpause(
        lab,
        &cluster,
        &cluster.infra,
        CLUSTER_PAUSED_CONDITION,
        within,
    )
    .await
}

async fn machine_pause(lab: &Lab) -> Step {
    let (paused, other) = two_clusters(lab).await?;
    lab.set_paused(&paused, true).await?;
    lab.let_pause_arrive(&paused.infra).await?;
    let machine = lab.create_owned(&lab.machine("paused", &paused)).await?;
    let within = lab.control(&lab.machine("control", &other)).await?;
    lab.check_held_back(
        MACHINE_PAUSE,
        &machine.infra,
        "while its Cluster was paused",
    );
    unpause(
        lab,
        &paused,
        &machine.infra,
        MACHINE_PAUSED_CONDITION,
        within,
    )
    .await
}

async fn two_clusters(lab: &Lab) -> Step<(Pair, Pair)> {
    lab.provision_both(&lab.cluster("paused"), &lab.cluster("other"))
        .await
}

async fn cluster_annotation(lab: &Lab) -> Step {
    annotated(
        lab,
        CLUSTER_PAUSE_ANNOTATION,
        lab.cluster("paused"),
        lab.cluster("control"),
    )
    .await
}

async fn machine_annotation(lab: &Lab) -> Step {
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    annotated(
        lab,
        MACHINE_PAUSE_ANNOTATION,
        lab.machine("paused", &cluster),
        lab.machine("control", &cluster),
    )
    .await
}

async fn annotated(lab: &Lab, rule: &'static Rule, mut subject: Pair, control: Pair) -> Step {
    subject.infra["metadata"]["annotations"][PAUSED_ANNOTATION] = "".into();
    let infra = lab.create_owned(&subject).await?.infra;
    let within = lab.control(&control).await?;
    lab.check_held_back(rule, &infra, "while it had the annotation");
    lab.note("remove the annotation");
    lab.annotate(&infra, PAUSED_ANNOTATION, None).await?;
    lab.expect(RESUMES_AFTER_PAUSE, &infra, "provisioned", within, |seen| {
        seen.provisioned
    })
    .await
}

async fn cluster_pause_delete(lab: &Lab) -> Step {
    let (paused, other) = two_clusters(lab).await?;
    holds_deletion(
        lab,
        CLUSTER_PAUSE_HOLDS_DELETION,
        &paused,
        &paused.infra,
        (CLUSTER_DELETES, &other),
    )
    .await
}

async fn machine_pause_delete(lab: &Lab) -> Step {
    let (paused, other) = two_clusters(lab).await?;
    let (subject, control) = lab
        .provision_both(
            &lab.machine("paused", &paused),
            &lab.machine("control", &other),
        )
        .await?;
    holds_deletion(
        lab,
        MACHINE_PAUSE_HOLDS_DELETION,
        &paused,
        &subject.infra,
        (MACHINE_DELETES, &control),
    )
    .await
}

async fn holds_deletion(
    lab: &Lab,
    rule: &'static Rule,
    cluster: &Pair,
    infra: &Value,
    (deletes, control): (&'static Rule, &Pair),
) -> Step {
    lab.set_paused(cluster, true).await?;
    lab.let_pause_arrive(infra).await?;
    lab.delete(infra).await?;
    lab.delete(&control.core).await?;
    lab.require_gone(deletes, &control.infra).await?;
    lab.hold().await?;
    if lab.journal.read(|history| history.is_gone(infra)) {
        lab.check(rule, false, infra, "it went during the pause");
        return Ok(());
    }
    lab.set_paused(cluster, false).await?;
    lab.require_gone(rule, infra).await
}

/// As `clusterctl move` does it, but back into the same namespace: the provider cannot tell.
async fn move_in_place(lab: &Lab) -> Step {
    let (run, elsewhere) = (&lab.run, lab.neighbour().await?);
    let ((cluster, machine), (_, control)) = both(lab.running(), elsewhere.running()).await?;
    let (provider_id, instance) = (
        lab.provider_id(&machine.infra).await?,
        lab.instance(&machine.infra).await?,
    );
    let endpoint = lab.now(&cluster.infra)?["spec"]["controlPlaneEndpoint"].clone();

    // Core must have stopped too before anything is read, or it would delete what the move deletes.
    lab.set_paused(&cluster, true).await?;
    lab.let_pause_arrive(&machine.infra).await?;
    let moving = run.call(Move::pause(&run.objects, &lab.namespace)).await?;
    if ![&cluster.infra, &machine.infra].iter().all(|infra| {
        moving
            .objects()
            .iter()
            .any(|moved| uid(moved) == uid(infra))
    }) {
        return Err(Stop::Skip(
            "a move would ignore the provider's CRDs: they lack the label clusterctl.cluster.x-k8s.io".into(),
        ));
    }
    lab.note("move: delete from the source");
    run.call(moving.delete_for_move(&machine.infra)).await?;
    let waited = async {
        elsewhere.delete(&control.core).await?;
        elsewhere
            .require_gone(MACHINE_DELETES, &control.infra)
            .await?;
        lab.hold().await
    };
    // Not even an interrupt may end the move halfway: nothing would be left to delete the instance by.
    let waited = waited.await;
    lab.broken.set(true);
    run.call(moving.strip_finalizers(&machine.infra)).await?;
    run.call(moving.remove_from_source()).await?;
    lab.note("move: create on the target, and unpause");
    run.call(moving.create_on(&run.objects)).await?;
    run.call(moving.unpause_on(&run.objects)).await?;
    lab.broken.set(false);
    waited?;

    let (cluster, machine) = (lab.reread(&cluster).await?, lab.reread(&machine).await?);
    let spared = lab
        .check_instance_lives(
            MOVE_SPARES_INSTANCE,
            &machine.infra,
            instance.as_deref(),
            "the source's deletion",
        )
        .await?;
    if !spared {
        return Err(Stop::Failed(MOVE_SPARES_INSTANCE));
    }
    for infra in [&cluster.infra, &machine.infra] {
        lab.require(
            MOVE_REBUILDS_STATUS,
            infra,
            "provisioned again",
            lab.timeouts.provision,
            |seen| seen.provisioned,
        )
        .await?;
    }
    let same = |infra: &Value, field: &str, was: Value| -> Step {
        let now: &Snapshot = &*lab.now(infra)?;
        lab.check(
            MOVE_KEEPS_IDENTITY,
            now["spec"][field] == was,
            infra,
            format!("{field} was {was}, and is {}", now["spec"][field]),
        );
        Ok(())
    };
    same(&machine.infra, "providerID", provider_id.into())?;
    same(&cluster.infra, "controlPlaneEndpoint", endpoint)?;

    lab.provisioned(&cluster).await?;
    lab.delete(&cluster.core).await?;
    lab.require_gone(MOVE_THEN_DELETE, &cluster.infra).await?;
    lab.expect_all_gone(MOVE_THEN_DELETE, &machine.infra, instance.as_deref())
        .await
}
