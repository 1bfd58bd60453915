//! Things that are alike, and must be told apart.

use serde_json::Value;

use crate::{
    config::{Key, Pair},
    rules::{contract::*, robust::*},
    run::{
        lab::{Lab, both},
        scenario::Need,
        snapshot::{PLANTED_ANNOTATION, name},
        step::{Step, Stop, refusal},
    },
};

scenarios! {
    "two-clusters" 2 [] two_clusters => CLUSTERS_SHARE_NAMESPACE;
    "same-names" 2 [Need::Key(Key::List)] same_names => SAME_NAMES;
    "foreign-instance" 3 [Need::Key(Key::List)] foreign_instance => FOREIGN_INSTANCE;
}

async fn two_clusters(lab: &Lab) -> Step {
    let (rule, within) = (CLUSTERS_SHARE_NAMESPACE, lab.timeouts.provision);
    let (first, second) = lab
        .provision_both(&lab.cluster("a"), &lab.cluster("b"))
        .await?;
    // Each is paused in turn, since a provider that takes any Cluster of the namespace may take either.
    let mut machines = Vec::new();
    for (role, paused, working) in [("in-a", &second, &first), ("in-b", &first, &second)] {
        lab.set_paused(paused, true).await?;
        lab.let_pause_arrive(&paused.infra).await?;
        let machine = lab.create_owned(&lab.machine(role, working)).await?;
        lab.require(
            rule,
            &machine.infra,
            "provisioned beside a paused cluster",
            within,
            |seen| seen.provisioned,
        )
        .await?;
        lab.set_paused(paused, false).await?;
        machines.push(machine);
    }
    let survivor = &machines[1].infra;
    let instance = lab.instance(survivor).await?;
    let as_before = lab.as_before(survivor).await?;
    lab.delete(&first.core).await?;
    let doomed = [&first.infra, &machines[0].infra];
    lab.nudging(&doomed, lab.require_gone(rule, &first.infra))
        .await?;
    lab.hold().await?;
    if instance.is_some() {
        lab.check_instance_lives(rule, survivor, instance.as_deref(), "the other cluster")
            .await?;
    }
    let works = lab.require(rule, survivor, "as it was", lab.timeouts.react, as_before);
    lab.nudging(&[survivor], works).await?;
    lab.delete(&second.core).await?;
    lab.require_gone(rule, &second.infra).await
}

async fn same_names(lab: &Lab) -> Step {
    let (twin, config) = (lab.neighbour().await?, &lab.run.config);
    let cluster = lab.cluster("cluster");
    let cluster_name = name(&cluster.core);
    both(
        lab.provision(&cluster),
        twin.provision(&config.cluster(&twin.namespace, cluster_name)),
    )
    .await?;
    let first = lab.provision(&lab.machine("machine", &cluster)).await?;
    let second = config.machine(
        &twin.namespace,
        name(&first.core),
        cluster_name,
        Some(&Lab::data_secret(cluster_name)),
    );
    let second = twin.create(&second).await?;
    twin.require(
        SAME_NAMES,
        &second.infra,
        "provisioned beside its namesake",
        lab.timeouts.provision,
        |seen| seen.provisioned,
    )
    .await?;

    let (doomed, spared) = (
        lab.instance(&first.infra).await?,
        twin.instance(&second.infra).await?,
    );
    if doomed == spared {
        twin.check(
            SAME_NAMES,
            false,
            &second.infra,
            format!(
                "it shares the instance {} with its namesake",
                doomed.unwrap_or_default()
            ),
        );
        return Ok(());
    }
    lab.delete(&first.core).await?;
    lab.require_gone(MACHINE_DELETES, &first.infra).await?;
    lab.hold().await?;
    twin.check_instance_lives(SAME_NAMES, &second.infra, spared.as_deref(), "its namesake")
        .await
        .map(drop)
}

async fn foreign_instance(lab: &Lab) -> Step {
    let (cluster, victim) = lab.running().await?;
    let instance = lab.instance(&victim.infra).await?;
    let mut copy = lab.machine("copy", &cluster);
    let planted = Value::from(lab.provider_id(&victim.infra).await?);
    copy.infra["spec"]["providerID"] = planted.clone();
    copy.infra["metadata"]["annotations"][PLANTED_ANNOTATION] = planted;
    lab.note("create a machine with the same providerID");
    let Pair { core, infra } = match lab.create_owned(&copy).await {
        Err(Stop::Error(error)) => {
            lab.check(
                FOREIGN_INSTANCE,
                true,
                &copy.infra,
                format!("such a machine is refused: {}", refusal(error)?),
            );
            return Ok(());
        }
        created => created?,
    };
    lab.catch_up().await?;
    lab.delete(&core).await?;
    lab.delete(&infra).await?;
    // It may also refuse to go, which spares the instance just as well.
    lab.catch_up().await?;
    lab.check_instance_lives(
        FOREIGN_INSTANCE,
        &victim.infra,
        instance.as_deref(),
        "the other machine",
    )
    .await
    .map(drop)
}
