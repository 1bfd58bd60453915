//! Pause.

use std::time::{Duration, Instant};

use capi_testbed::builders::PAUSED_ANNOTATION;
use serde_json::Value;

use crate::{
    config::Pair,
    rules::{Rule, contract::*, robust::*},
    run::{lab::Lab, step::Step},
};

scenarios! {
    "cluster-pause" 0 [] cluster_pause => CLUSTER_PAUSE, CLUSTER_PAUSED_CONDITION, RESUMES_AFTER_PAUSE;
    "cluster-annotation" 0 [] cluster_annotation => CLUSTER_PAUSE_ANNOTATION, RESUMES_AFTER_PAUSE;
    "cluster-pause-delete" 0 [] cluster_pause_delete => CLUSTER_PAUSE_HOLDS_DELETION, RESUMES_AFTER_PAUSE;
    "machine-pause" 2 [] machine_pause => MACHINE_PAUSE, MACHINE_PAUSED_CONDITION, RESUMES_AFTER_PAUSE;
    "machine-annotation" 2 [] machine_annotation => MACHINE_PAUSE_ANNOTATION, RESUMES_AFTER_PAUSE;
    "machine-pause-delete" 2 [] machine_pause_delete => MACHINE_PAUSE_HOLDS_DELETION, RESUMES_AFTER_PAUSE;
}

/// Checks the `Paused` condition on both sides of the end of a Cluster's pause.
async fn unpause(
    lab: &Lab,
    cluster: &Pair,
    infra: &Value,
    condition: &'static Rule,
    within: Duration,
) -> Step {
    lab.expect_condition(condition, infra, "Paused", |seen| seen.is("Paused"))
        .await?;
    let open = lab.set_paused(cluster, false);
    lab.expect_to_resume(RESUMES_AFTER_PAUSE, infra, within, open)
        .await?;
    let cleared = lab.expect_condition(condition, infra, "unpaused", |seen| !seen.is("Paused"));
    lab.nudging(&[infra], cleared).await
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
    )
    .await?;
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
    )
    .await?;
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
    lab.check_held_back(rule, &infra, "while it had the annotation")
        .await?;
    let open = lab.annotate(&infra, PAUSED_ANNOTATION, None);
    lab.expect_to_resume(RESUMES_AFTER_PAUSE, &infra, within, open)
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
    let is_machine = lab.run.infra_machine.is(infra);
    let instance = if is_machine {
        lab.instance(infra).await?
    } else {
        None
    };
    lab.set_paused(cluster, true).await?;
    lab.let_pause_arrive(infra).await?;
    if !is_machine {
        // Some providers let an InfraCluster go only with its Cluster.
        lab.delete(&cluster.core).await?;
    }
    lab.delete(infra).await?;
    let started = Instant::now();
    lab.delete(&control.core).await?;
    lab.require_gone(deletes, &control.infra).await?;
    let within = lab.allowance(started).min(lab.timeouts.delete);
    lab.hold().await?;
    if lab.journal.read(|history| history.is_gone(infra)) {
        lab.check(rule, false, infra, "it went during the pause");
        return Ok(());
    }
    lab.check(rule, true, infra, "it stayed during the pause");
    if instance.is_some() {
        lab.check_instance_lives(
            rule,
            infra,
            instance.as_deref(),
            "its deletion in the pause",
        )
        .await?;
    }
    if lab.wants(RESUMES_AFTER_PAUSE) {
        lab.set_paused(cluster, false).await?;
        lab.timed(
            RESUMES_AFTER_PAUSE,
            infra,
            "gone",
            lab.wait_gone(infra, within),
        )
        .await?;
    }
    Ok(())
}
