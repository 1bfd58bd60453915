use anyhow::Result;
use capi_testbed::builders::{MOVE_LABEL, PAUSED_ANNOTATION};
use serde_json::{Value, json};

use super::{
    Mistake::*, Toy, annotated, cloud, condition, has_finalizer, is_deleting, mistake, owner, text,
};

const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";
pub const DOMAINS: [&str; 2] = ["east", "west"];

pub async fn reconcile(toy: &Toy, object: &Value) -> Result<()> {
    let (mistake, deleting) = (mistake(object), is_deleting(object));
    if annotated(object, "cluster.x-k8s.io/managed-by") && mistake != IgnoresManagedBy {
        return Ok(());
    }
    let cluster = owner(object, "Cluster").and_then(|name| toy.find(object, "Cluster", name));
    let paused = (cluster
        .as_ref()
        .is_some_and(|cluster| cluster["spec"]["paused"] == true)
        && mistake != ClusterIgnoresPause)
        || (annotated(object, PAUSED_ANNOTATION) && mistake != ClusterIgnoresAnnotation);
    if paused && !(deleting && mistake == ClusterDeletesWhilePaused) {
        let conditions =
            (mistake != ClusterHasNoPaused).then(|| condition(object, "Paused", true, "Paused"));
        return toy.report(object, json!({"conditions": conditions})).await;
    }
    let host = cloud::balancer(object, text(object, "name"));
    let balancer = format!(".resources/{host}");
    if mistake == DeletesOneClusterLate && is_put_off(object)? {
        return Ok(());
    }
    if deleting {
        if mistake != LeavesBalancer {
            cloud::remove(object, &balancer);
        }
        return if mistake == ClusterKeepsFinalizer {
            Ok(())
        } else {
            toy.set_finalizer(object, false).await
        };
    }
    if mistake == MakesBalancerUnowned {
        cloud::put(object, &balancer, "")?;
    }
    let ignored =
        mistake == IgnoresCopies && annotated(object, "cluster.x-k8s.io/cloned-from-name");
    if (cluster.is_none() && mistake != ClusterIgnoresOwner)
        || mistake == ClusterNeverProvisions
        || ignored
    {
        return Ok(());
    }
    if mistake == FindsBalancerByEndpoint && object["spec"]["controlPlaneEndpoint"].is_null() {
        return offer_new_endpoint(toy, object).await;
    }
    if !has_finalizer(object) && mistake != ClusterHasNoFinalizer {
        if mistake != LeavesCredentials && mistake != NeedsSecretToDelete {
            let metadata = json!({"namespace": text(object, "namespace"), "name": "credentials"});
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
            toy.objects
                .patch(&secret, json!({"metadata": {"labels": {MOVE_LABEL: ""}}}))
                .await?;
        }
        return toy.set_finalizer(object, true).await;
    }
    if mistake == BlocksMove && !annotated(object, BLOCK_MOVE) {
        return toy
            .patch(
                object,
                json!({"metadata": {"annotations": {BLOCK_MOVE: ""}}}),
            )
            .await;
    }
    cloud::put(object, &balancer, "")?;
    let moved =
        mistake == MovesEndpoint && object["status"]["initialization"]["provisioned"] == true;
    let endpoint = json!({"host": host, "port": if moved { 2 } else { 1 }});
    let given = cluster
        .is_some_and(|cluster| cluster["spec"]["controlPlaneEndpoint"]["host"] == "127.0.0.1");
    let offers = mistake != NoEndpoint && (!given || mistake == IgnoresGivenEndpoint);
    if object["spec"]["controlPlaneEndpoint"] != endpoint
        && offers
        && mistake != FindsBalancerByEndpoint
    {
        return toy
            .patch(object, json!({"spec": {"controlPlaneEndpoint": endpoint}}))
            .await;
    }
    let domains = if mistake == RepeatsDomain {
        [DOMAINS[0]; 2]
    } else {
        DOMAINS
    };
    let status = json!({
        "initialization": {"provisioned": true},
        "failureDomains": domains.map(|name| json!({"name": name})),
        "conditions": (mistake != ClusterHasNoReady).then(|| condition(object, "Ready", true, "Ready")),
    });
    toy.report(object, status).await
}

/// One scenario's cluster goes only once a later scenario has begun, and so after its own clean-up has given up.
fn is_put_off(object: &Value) -> Result<bool> {
    let scenario = text(object, "namespace");
    if scenario.contains("cluster-resources") {
        cloud::put(object, ".later", "")?;
    }
    let is_later = cloud::file(object, ".later").exists();
    Ok(scenario.contains("control-plane") && is_deleting(object) && !is_later)
}

/// All in one reconcile, with no check that the cached object is the latest.
async fn offer_new_endpoint(toy: &Toy, object: &Value) -> Result<()> {
    let endpoint = json!({"host": "balancer.localhost", "port": rand::random_range(1..=u16::MAX)});
    let spec = json!({"spec": {"controlPlaneEndpoint": endpoint}});
    toy.objects.patch(object, spec).await?;
    let status = json!({"initialization": {"provisioned": true}});
    toy.report(object, status).await
}
