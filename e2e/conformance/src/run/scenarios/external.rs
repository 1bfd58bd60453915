//! Clusters of which some part is not the provider's to make.

use capi_testbed::{builders::PAUSED_ANNOTATION, free_port};
use serde_json::json;

use crate::{
    rules::{Rule, contract::*},
    run::{
        lab::Lab,
        listing::some_of,
        scenario::{MANAGED_BY_ANNOTATION, Need},
        step::{Step, Stop},
    },
};

scenarios! {
    "given-endpoint" 0 [] given_endpoint => CLUSTER_KEEPS_GIVEN_ENDPOINT;
    "external-machine" 1 [] external_machine => MACHINE_IN_EXTERNAL_CLUSTER;
    "cluster-resources" 0 [Need::Alone] held_clusters =>
        CLUSTER_WAITS_FOR_OWNER, CLUSTER_EXTERNALLY_MANAGED, CLUSTER_PAUSE, CLUSTER_PAUSE_ANNOTATION;
}

async fn given_endpoint(lab: &Lab) -> Step {
    let rule = CLUSTER_KEEPS_GIVEN_ENDPOINT;
    // A provider may call it, so it is a port that nothing else has.
    let port = free_port()?;
    let mut cluster = lab.cluster("cluster");
    if cluster.infra["spec"]["controlPlaneEndpoint"]["host"].is_string() {
        return Err(Stop::NotApplicable(
            "the sample InfraCluster brings its own endpoint".into(),
        ));
    }
    cluster.core["spec"]["controlPlaneEndpoint"] = json!({"host": "127.0.0.1", "port": port});
    let infra = lab.create(&cluster).await?.infra;
    lab.control(&lab.cluster("control")).await?;
    lab.require(
        rule,
        &infra,
        "provisioned",
        lab.timeouts.provision,
        |seen| seen.provisioned,
    )
    .await?;
    let now = lab.now(&infra)?;
    let is_other = |&(host, offered): &(&str, i64)| {
        !host.is_empty() && (host != "127.0.0.1" || offered != i64::from(port))
    };
    match now.endpoint().filter(is_other) {
        Some((host, offered)) => lab.check(
            rule,
            false,
            &infra,
            format!("its Cluster has 127.0.0.1:{port}, and it offers {host}:{offered}"),
        ),
        None => lab.check(rule, true, &infra, "it offers no other"),
    }
    Ok(())
}

/// The provider makes the infrastructure and then hands it over, since only it knows what its machines need there.
async fn external_machine(lab: &Lab) -> Step {
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    lab.note("hand the InfraCluster over to another manager");
    lab.annotate(
        &cluster.infra,
        MANAGED_BY_ANNOTATION,
        Some("capi-conformance"),
    )
    .await?;
    lab.provision(&lab.cluster("control")).await?;
    let machine = lab.create(&lab.machine("machine", &cluster)).await?;
    let rule = MACHINE_IN_EXTERNAL_CLUSTER;
    lab.require(
        rule,
        &machine.infra,
        "provisioned",
        lab.timeouts.provision,
        |seen| seen.provisioned,
    )
    .await?;
    lab.delete(&machine.core).await?;
    lab.require_gone(rule, &machine.infra).await?;
    // A provider rightly leaves the resources of a cluster that is deleted while another manages it.
    lab.annotate(&cluster.infra, MANAGED_BY_ANNOTATION, None)
        .await?;
    Ok(())
}

/// Other scenarios see that a cluster which must wait is not reported provisioned. This sees that nothing is made for it.
///
/// No field says whose a resource is, so it counts: beside held clusters, a control must bring no more than it does alone.
async fn held_clusters(lab: &Lab) -> Step {
    if lab.run.resources.is_none() {
        return Ok(());
    }
    let usual = resources_beside(lab, &[], "alone").await?.len();
    let rules = [
        CLUSTER_WAITS_FOR_OWNER,
        CLUSTER_EXTERNALLY_MANAGED,
        CLUSTER_PAUSE,
        CLUSTER_PAUSE_ANNOTATION,
    ];
    let rules = Vec::from_iter(rules.into_iter().filter(|rule| lab.wants(rule)));
    if resources_beside(lab, &rules, "all").await?.len() <= usual {
        return Ok(());
    }
    for (index, rule) in rules.into_iter().enumerate() {
        let made = resources_beside(lab, &[rule], &index.to_string()).await?;
        if made.len() > usual {
            let seen = format!(
                "a cluster brings {usual} resources, but with this one held beside it came {}",
                some_of(&made)
            );
            lab.check(
                rule,
                false,
                &lab.cluster(&format!("held-{index}-0")).infra,
                seen,
            );
        }
    }
    Ok(())
}

/// Holds a cluster back in the way of each rule, provisions a control, and gives the resources that appeared.
async fn resources_beside(lab: &Lab, rules: &[&Rule], round: &str) -> Step<Vec<String>> {
    let before = lab.resources().await?;
    for (index, &rule) in rules.iter().enumerate() {
        let mut held = lab.cluster(&format!("held-{round}-{index}"));
        if rule == CLUSTER_WAITS_FOR_OWNER {
            lab.send(&held.infra).await?;
            continue;
        }
        if rule == CLUSTER_PAUSE {
            held.core["spec"]["paused"] = true.into();
        } else {
            let key = if rule == CLUSTER_PAUSE_ANNOTATION {
                PAUSED_ANNOTATION
            } else {
                MANAGED_BY_ANNOTATION
            };
            held.infra["metadata"]["annotations"][key] = "capi-conformance".into();
        }
        lab.create_owned(&held).await?;
    }
    lab.control(&lab.cluster(&format!("control-{round}")))
        .await?;
    Ok(lab
        .resources()
        .await?
        .since(&before)
        .ids()
        .cloned()
        .collect())
}
