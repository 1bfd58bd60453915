use anyhow::Result;
use capi_testbed::builders::PAUSED_ANNOTATION;
use serde_json::{Value, json};

use super::{Mistake::*, Toy, annotated, condition, has_finalizer, is_deleting, mistake, owner};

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
    if deleting {
        return if mistake == ClusterKeepsFinalizer {
            Ok(())
        } else {
            toy.set_finalizer(object, false).await
        };
    }
    let ignored =
        mistake == IgnoresCopies && annotated(object, "cluster.x-k8s.io/cloned-from-name");
    if (cluster.is_none() && mistake != ClusterIgnoresOwner)
        || mistake == ClusterNeverProvisions
        || ignored
    {
        return Ok(());
    }
    if !has_finalizer(object) && mistake != ClusterHasNoFinalizer {
        return toy.set_finalizer(object, true).await;
    }
    let moved =
        mistake == MovesEndpoint && object["status"]["initialization"]["provisioned"] == true;
    let endpoint = json!({"host": "127.0.0.1", "port": if moved { 2 } else { 1 }});
    if object["spec"]["controlPlaneEndpoint"] != endpoint && mistake != NoEndpoint {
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
