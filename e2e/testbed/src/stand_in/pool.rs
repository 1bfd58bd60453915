//! MachinePools, and the Machines that core makes for the members that a provider reports.

use std::{collections::HashSet, sync::Arc};

use anyhow::Result;
use kube::{Api, ResourceExt, api::DynamicObject, runtime::controller::Action};
use serde_json::{Value, json};

use super::{
    Context, RETRY, cluster,
    conditions::Conditions,
    core_kind,
    infra::{Infra, adopt},
    is_deleting, is_paused, key, namespace, of_cluster,
    write::Target,
};
use crate::{
    builders::{API_VERSION, CLUSTER_NAME_LABEL, POOL_NAME_LABEL, pool_label},
    objects::{items, text},
};

const FINALIZER: &str = "machinepool.cluster.x-k8s.io";

/// Whether a Machine or an InfraMachine has this pool's two labels.
pub(super) fn has_member(pool: &DynamicObject, object: &DynamicObject) -> bool {
    let label = |name: &str| object.labels().get(name).map(String::as_str);
    namespace(pool) == namespace(object)
        && label(CLUSTER_NAME_LABEL) == Some(text(&pool.data, "/spec/clusterName"))
        && label(POOL_NAME_LABEL) == Some(&pool_label(&pool.name_any()))
}

pub(super) async fn reconcile(object: DynamicObject, context: Arc<Context>) -> Result<Action> {
    let namespace = namespace(&object).to_owned();
    let cluster_name = text(&object.data, "/spec/clusterName").to_owned();
    let kind = core_kind("MachinePool");
    let api = Api::namespaced_with(context.client.clone(), &namespace, &kind);
    let mut pool = Target { api, object };
    if !is_deleting(&pool.object) {
        pool.set_finalizer(FINALIZER, true).await?;
    }
    let cluster = key("Cluster", &namespace, &cluster_name);
    let cluster = context.clusters.store.get(&cluster);
    if is_paused(&pool.object) || cluster.as_deref().is_some_and(cluster::pauses_all) {
        return Ok(Action::await_change());
    }
    if is_deleting(&pool.object) {
        return delete(&context, pool).await;
    }
    let Some(cluster) = cluster else {
        return Ok(Action::await_change());
    };
    adopt(&mut pool, "Cluster", &cluster, &cluster_name).await?;

    let mut status = json!({});
    if pool.object.data["spec"]["template"]["spec"]["bootstrap"]["dataSecretName"].is_string() {
        status["initialization"]["bootstrapDataSecretCreated"] = true.into();
    }
    let mut infra = Infra::of(&context, "MachinePool", &pool.object).await?;
    if let Some(infra) = &mut infra {
        let owned = &mut infra.target;
        adopt(owned, "MachinePool", &pool.object, &cluster_name).await?;
        if !is_deleting(&infra.target.object) {
            create_machines(&context, &pool.object, infra).await?;
            follow(&mut pool, &infra.target.object.data, &mut status).await?;
        }
    }
    let mut after = pool.object.data["status"].clone();
    for field in ["initialization", "replicas"] {
        if let Some(value) = status.get(field) {
            after[field] = value.clone();
        }
    }
    status["phase"] = phase(&pool.object.data["spec"], &after).into();
    let has_machines = |infra: &Infra| {
        !text(
            &infra.target.object.data,
            "/status/infrastructureMachineKind",
        )
        .is_empty()
    };
    if !infra.as_ref().is_some_and(has_machines) {
        status["readyReplicas"] = after["replicas"].clone();
        status["availableReplicas"] = after["replicas"].clone();
        status["upToDateReplicas"] = pool.object.data["spec"]["replicas"].clone();
    }
    let mut conditions = Conditions::of(&pool.object);
    conditions.flag("Paused", false);
    let has_data = after["initialization"]["bootstrapDataSecretCreated"] == true;
    conditions.set_deprecated("BootstrapReady", has_data, "WaitingForDataSecret");
    if let Some(infra) = &infra {
        conditions.mirror_deprecated(infra);
    }
    conditions.write(&mut status, infra.as_ref());
    pool.patch(json!({"status": status})).await?;
    Ok(Action::await_change())
}

/// Core reads `status.ready` under either contract, and it is no latch.
async fn follow(pool: &mut Target, reported: &Value, status: &mut Value) -> Result<()> {
    let ready = reported["status"]["ready"] == true;
    status["initialization"]["infrastructureProvisioned"] = ready.into();
    if !ready {
        return Ok(());
    }
    let replicas = reported["status"]["replicas"]
        .as_i64()
        .or(pool.object.data["status"]["replicas"].as_i64());
    if let Some(replicas) = replicas {
        status["replicas"] = replicas.into();
    }
    let list = match items(reported, "/spec/providerIDList") {
        [] if replicas.is_some_and(|replicas| replicas != 0) => return Ok(()),
        [] => Value::Null,
        ids => ids.into(),
    };
    pool.patch(json!({"spec": {"providerIDList": list}})).await
}

/// Core counts ready Nodes here. The stand-in counts what the provider reports.
fn phase(spec: &Value, status: &Value) -> &'static str {
    let done = |step: &str| status["initialization"][step] == true;
    let wanted = spec["replicas"].as_i64().unwrap_or(1);
    let replicas = status["replicas"].as_i64().unwrap_or(0);
    match () {
        () if !done("infrastructureProvisioned") && done("bootstrapDataSecretCreated") => {
            "Provisioning"
        }
        () if !done("infrastructureProvisioned") => "Pending",
        () if replicas < wanted => "ScalingUp",
        () if replicas > wanted => "ScalingDown",
        () => "Running",
    }
}

/// Like core, it never deletes one, and makes one even for an InfraMachine that is being deleted.
async fn create_machines(context: &Context, pool: &DynamicObject, infra: &Infra) -> Result<()> {
    let kind = text(
        &infra.target.object.data,
        "/status/infrastructureMachineKind",
    );
    if kind.is_empty() {
        return Ok(());
    }
    let members = infra.sibling_kind(context, kind).await?;
    // Machines are read first. One goes only after its InfraMachine has left the cache, so it is not made again.
    let cluster = text(&pool.data, "/spec/clusterName");
    let machines = of_cluster(&context.machines.store, namespace(pool), cluster);
    let served: HashSet<&str> = machines
        .iter()
        .filter(|machine| has_member(pool, machine))
        .map(|machine| text(&machine.data, "/spec/infrastructureRef/name"))
        .collect();
    let api = Api::<DynamicObject>::namespaced_with(
        context.client.clone(),
        namespace(pool),
        &core_kind("Machine"),
    );
    for member in members.state() {
        let name = member.name_any();
        if !has_member(pool, &member) || served.contains(name.as_str()) {
            continue;
        }
        let machine = serde_json::from_value(machine(pool, kind, &name))?;
        match api.create(&Default::default(), &machine).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            other => _ = other?,
        }
    }
    Ok(())
}

fn machine(pool: &DynamicObject, kind: &str, name: &str) -> Value {
    let spec = &pool.data["spec"];
    let template = &spec["template"];
    let mut labels = template["metadata"]["labels"].clone();
    labels[POOL_NAME_LABEL] = pool_label(&pool.name_any()).into();
    labels[CLUSTER_NAME_LABEL] = spec["clusterName"].clone();
    let owner = json!({
        "apiVersion": API_VERSION, "kind": "MachinePool", "name": pool.name_any(), "uid": pool.uid(),
        "controller": true, "blockOwnerDeletion": true,
    });
    let group = &template["spec"]["infrastructureRef"]["apiGroup"];
    json!({
        "apiVersion": API_VERSION, "kind": "Machine",
        "metadata": {
            "name": name, "labels": labels, "annotations": template["metadata"]["annotations"],
            "ownerReferences": [owner],
        },
        "spec": {
            "clusterName": spec["clusterName"], "bootstrap": {"dataSecretName": ""},
            "infrastructureRef": {"apiGroup": group, "kind": kind, "name": name},
        },
    })
}

/// The InfraMachinePool, then the finalizer. Machines are left to the provider, and then to the garbage collector.
async fn delete(context: &Context, mut pool: Target) -> Result<Action> {
    if !pool.object.finalizers().contains(&FINALIZER.to_owned()) {
        return Ok(Action::await_change());
    }
    pool.patch(json!({"status": {"phase": "Deleting"}})).await?;
    if let Some(infra) = Infra::of(context, "MachinePool", &pool.object).await? {
        infra.target.delete().await?;
        return Ok(Action::requeue(RETRY * 4));
    }
    pool.set_finalizer(FINALIZER, false).await?;
    Ok(Action::await_change())
}
