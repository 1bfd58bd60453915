use anyhow::{Context, Result};
use capi_testbed::builders::{MOVE_LABEL, PAUSED_ANNOTATION};
use serde_json::{Value, json};

use super::{
    Mistake::*, Toy, annotated, cloud, condition, has_finalizer, is_deleting, makes, owner, text,
};

const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";
pub const DOMAINS: [&str; 2] = ["east", "west"];

pub async fn reconcile(toy: &Toy, object: &Value) -> Result<()> {
    let has = |mistake| makes(object, mistake);
    let deleting = is_deleting(object);
    if has(IsSlowOnce) {
        // On a busy host the first try may end before it has a machine.
        is_in_first_try(object)?;
    }
    if annotated(object, "cluster.x-k8s.io/managed-by") && !has(IgnoresManagedBy) {
        return Ok(());
    }
    let cluster = owner(object, "Cluster").and_then(|name| toy.find(object, "Cluster", name));
    let paused = (cluster
        .as_ref()
        .is_some_and(|cluster| cluster["spec"]["paused"] == true)
        && !has(ClusterIgnoresPause))
        || (annotated(object, PAUSED_ANNOTATION) && !has(ClusterIgnoresAnnotation));
    if paused && !(deleting && has(ClusterDeletesWhilePaused)) {
        if annotated(object, BLOCK_MOVE) && !has(BlocksMove) {
            return block_move(toy, object, Value::Null).await;
        }
        let conditions =
            (!has(ClusterHasNoPaused)).then(|| condition(object, "Paused", true, "Paused"));
        return toy.report(object, json!({"conditions": conditions})).await;
    }
    let host = cloud::balancer(object, text(object, "name"));
    let balancer = format!(".resources/{host}");
    if has(DeletesOneClusterLate) && is_put_off(object)? {
        return Ok(());
    }
    if deleting {
        if !has(LeavesBalancer) {
            cloud::remove(object, &balancer);
        }
        return if has(ClusterKeepsFinalizer) {
            Ok(())
        } else {
            toy.set_finalizer(object, false).await
        };
    }
    if has(MakesBalancerUnowned) {
        cloud::put(object, &balancer, "")?;
    }
    let ignored = has(IgnoresCopies) && annotated(object, "cluster.x-k8s.io/cloned-from-name");
    if (cluster.is_none() && !has(ClusterIgnoresOwner)) || has(ClusterNeverProvisions) || ignored {
        return Ok(());
    }
    if has(NeedsMoreSecrets) {
        let own = format!("{}-own", text(object, "name"));
        for (namespace, name) in [
            (text(object, "namespace"), &*own),
            ("toy-system", "for-all"),
        ] {
            let metadata = json!({"namespace": namespace, "name": name});
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
            toy.objects
                .get(&secret)
                .await?
                .context("a Secret is missing")?;
        }
    }
    if has(FindsBalancerByEndpoint) && object["spec"]["controlPlaneEndpoint"].is_null() {
        return offer_new_endpoint(toy, object).await;
    }
    if !has_finalizer(object) && !has(ClusterHasNoFinalizer) {
        if !has(LeavesCredentials) && !has(NeedsSecretToDelete) {
            let metadata = json!({"namespace": text(object, "namespace"), "name": "credentials"});
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
            toy.objects
                .patch(&secret, json!({"metadata": {"labels": {MOVE_LABEL: ""}}}))
                .await?;
        }
        return toy.set_finalizer(object, true).await;
    }
    if !annotated(object, BLOCK_MOVE) {
        return block_move(toy, object, "".into()).await;
    }
    cloud::put(object, &balancer, "")?;
    let moved = has(MovesEndpoint) && object["status"]["initialization"]["provisioned"] == true;
    let endpoint = json!({"host": host, "port": if moved { 2 } else { 1 }});
    let given = cluster
        .is_some_and(|cluster| cluster["spec"]["controlPlaneEndpoint"]["host"] == "127.0.0.1");
    let offers = !has(NoEndpoint) && (!given || has(IgnoresGivenEndpoint));
    if object["spec"]["controlPlaneEndpoint"] != endpoint && offers && !has(FindsBalancerByEndpoint)
    {
        return toy
            .patch(object, json!({"spec": {"controlPlaneEndpoint": endpoint}}))
            .await;
    }
    let domains = if has(RepeatsDomain) {
        [DOMAINS[0]; 2]
    } else {
        DOMAINS
    };
    let status = json!({
        "initialization": {"provisioned": true},
        "failureDomains": domains.map(|name| json!({"name": name})),
        "conditions": (!has(ClusterHasNoReady)).then(|| condition(object, "Ready", true, "Ready")),
    });
    toy.report(object, status).await
}

async fn block_move(toy: &Toy, object: &Value, value: Value) -> Result<()> {
    let patch = json!({"metadata": {"annotations": {BLOCK_MOVE: value}}});
    toy.patch(object, patch).await
}

/// Whether it is in the first namespace of the scenario on machine templates.
pub fn is_in_first_try(object: &Value) -> Result<bool> {
    let namespace = text(object, "namespace");
    if namespace.contains("machine-template") {
        cloud::put(object, ".first", namespace)?;
    }
    let first = std::fs::read_to_string(cloud::file(object, ".first"));
    Ok(first.is_ok_and(|first| first == namespace))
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
