use std::{sync::Arc, time::SystemTime};

use anyhow::Result;
use kube::{Api, ResourceExt, api::DynamicObject, runtime::controller::Action};
use serde_json::{Value, json};

use super::{
    Context, RETRY, cluster, core_kind,
    infra::{Infra, adopt},
    is_deleting, is_paused, key, namespace,
    nodes::Nodes,
    write::Target,
};
use crate::{builders::POOL_NAME_LABEL, objects::text};

const FINALIZER: &str = "machine.cluster.x-k8s.io";

pub(super) async fn reconcile(object: DynamicObject, context: Arc<Context>) -> Result<Action> {
    let (namespace, cluster_name) = (
        namespace(&object).to_owned(),
        text(&object.data, "/spec/clusterName").to_owned(),
    );
    let api = Api::namespaced_with(context.client.clone(), &namespace, &core_kind("Machine"));
    let mut machine = Target { api, object };
    if !is_deleting(&machine.object) {
        machine.set_finalizer(FINALIZER, true).await?;
    }
    let cluster = context
        .clusters
        .store
        .get(&key("Cluster", &namespace, &cluster_name));
    if is_paused(&machine.object) || cluster.as_deref().is_some_and(cluster::pauses_all) {
        return Ok(Action::await_change());
    }
    let nodes = Nodes::of(&context, &namespace, &cluster_name);
    if is_deleting(&machine.object) {
        return delete(&context, machine, nodes).await;
    }
    let Some(cluster) = cluster else {
        return Ok(Action::await_change());
    };
    let in_pool = machine.object.labels().contains_key(POOL_NAME_LABEL);
    if machine.object.owner_references().is_empty() && !in_pool {
        adopt(&mut machine, "Cluster", &cluster, &cluster_name).await?;
    }

    let mut provisioned =
        machine.object.data["status"]["initialization"]["infrastructureProvisioned"] == true;
    let mut status = json!({});
    if !text(&machine.object.data, "/spec/bootstrap/dataSecretName").is_empty() {
        status["initialization"]["bootstrapDataSecretCreated"] = true.into();
    }
    if let Some(mut infra) = Infra::of(&context, "Machine", &machine.object).await? {
        adopt(&mut infra.target, "Machine", &machine.object, &cluster_name).await?;
        let reported = &infra.target.object.data;
        if (provisioned || infra.is_provisioned()) && !text(reported, "/spec/providerID").is_empty()
        {
            let mut spec = json!({"providerID": reported["spec"]["providerID"]});
            if !text(reported, "/spec/failureDomain").is_empty() {
                spec["failureDomain"] = reported["spec"]["failureDomain"].clone();
            }
            machine.patch(json!({"spec": spec})).await?;
            for field in ["addresses", "failureDomain"] {
                if let Some(value) = reported["status"].get(field).filter(|value| *value != "") {
                    status[field] = value.clone();
                }
            }
            status["initialization"]["infrastructureProvisioned"] = true.into();
            provisioned = true;
        }
    }
    let provider_id = text(&machine.object.data, "/spec/providerID").to_owned();
    let has_node = machine.object.data["status"]["nodeRef"].is_object();
    status["phase"] = match () {
        () if has_node && provisioned => "Running".into(),
        () if !provider_id.is_empty() => "Provisioned".into(),
        () => "Pending".into(),
    };
    machine.patch(json!({"status": status})).await?;

    if !provisioned || has_node {
        return Ok(Action::await_change());
    }
    let node = match nodes {
        Some(nodes) => nodes.find(&provider_id).await?,
        // A provider's roll waits for each new member's Node, and most tests have no workload cluster.
        None if in_pool => Some(machine.object.name_any()),
        None => return Ok(Action::await_change()),
    };
    let Some(node) = node else {
        return Ok(Action::requeue(RETRY));
    };
    let mut status = json!({"nodeRef": {"name": node}, "phase": "Running"});
    if in_pool {
        status["conditions"] = json!(["Available", "Ready"].map(holds));
    }
    machine.patch(json!({"status": status})).await?;
    Ok(Action::await_change())
}

fn holds(condition: &str) -> Value {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    json!({"type": condition, "status": "True", "reason": condition, "message": "", "lastTransitionTime": now})
}

/// The InfraMachine, then the Node, then the finalizer. Unlike real core, it drains nothing and needs no Cluster.
async fn delete(context: &Context, mut machine: Target, nodes: Option<Nodes>) -> Result<Action> {
    if !machine
        .object
        .finalizers()
        .iter()
        .any(|name| name == FINALIZER)
    {
        return Ok(Action::await_change());
    }
    machine
        .patch(json!({"status": {"phase": "Deleting"}}))
        .await?;
    if let Some(infra) = Infra::of(context, "Machine", &machine.object).await? {
        infra.target.delete().await?;
        return Ok(Action::requeue(RETRY * 4));
    }
    if let (Some(nodes), Some(node)) = (
        nodes,
        machine.object.data["status"]["nodeRef"]["name"].as_str(),
    ) {
        // The workload cluster may have gone with this machine.
        _ = nodes.delete(node).await;
    }
    machine.set_finalizer(FINALIZER, false).await?;
    Ok(Action::await_change())
}
